/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/http2.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "gateway/allowance.h"
#include "gateway/gateway.h"

/* How long a client has to see the first GOAWAY, if it answers no PING. */
#define NOTICE_US AKA_SECOND

/* Busy clients can keep the gateways of this many old generations running. */
#define GENERATIONS_MAX 16U

/* The kernel would take megabytes of an image, and a style sheet that is ready
 * a moment later could not get past them. */
#define UNSENT_BYTES (32 * 1024)

/* With TLS's framing, this still fits in the 64 kB that the kernel sends as one
 * packet. A few bytes more would double the packets. */
#define BATCH_BYTES 64800U

struct connection {
    struct aka_http2_streams streams;
    int64_t counted_bytes;
    aka_us notice_due_us; /* 0 until a close has been announced */
    bool is_timing_head;
};

static void go_away(struct connection *connection)
{
    if (connection->streams.session && connection->notice_due_us == 0) {
        connection->notice_due_us = aka_loop_now_us + NOTICE_US;
        aka_http2_announce_close(connection->streams.session);
        aka_loop_post(&connection->streams.held->source);
    }
}

/* Java 17's HttpClient fails its open requests at any GOAWAY, and even those
 * that have only just been answered. So a restart leaves all but browsers to
 * their idle timeout, unless the new children cannot serve them. */
static bool has_to_go_away(const struct aka_http2_streams *streams)
{
    const struct aka_slots_head *head = aka_gateways.slots.head;
    enum aka_phase phase;

    if (streams->must_close || !aka_gateway_is_draining()) {
        return streams->must_close;
    }
    phase = aka_generation_latest_phase(head);
    return streams->is_browser || phase == AKA_PHASE_DRAINING
           || aka_generation_age(head, aka_gateways.generation)
                  > GENERATIONS_MAX
           || (phase == AKA_PHASE_STOPPING
               && aka_list_is_empty(&streams->requests)
               && aka_loop_now_us - streams->sent_us >= NOTICE_US);
}

static void shut_down(void *data)
{
    struct connection *connection = data;
    const struct aka_http2_streams *streams = &connection->streams;

    if (streams->held->is_shutting_down || has_to_go_away(streams)) {
        go_away(connection);
    }
}

static void receive(struct connection *connection)
{
    struct aka_http2_streams *streams = &connection->streams;
    struct aka_held *held = streams->held;
    struct aka_str bytes;
    bool is_reading_head;

    while ((bytes = aka_wire_read(&held->wire, AKA_FRAME_DATA_MAX)).length
           > 0) {
        aka_http2_receive(streams->session, bytes, aka_loop_now_us);
    }
    is_reading_head = aka_http2_is_reading_head(streams->session);
    if (streams->has_opened
        || (is_reading_head && !connection->is_timing_head
            && streams->has_responded)) {
        aka_held_time(held, AKA_STAGE_HEAD, held->endpoint->vhost, 0);
    }
    if (streams->has_opened || is_reading_head) {
        aka_held_set_active(held);
    }
    connection->is_timing_head = is_reading_head;
    streams->has_opened = false;
}

/* Frames are gathered, so that many small responses take one system call. */
static void send_frames(struct aka_http2_streams *streams)
{
    static char frames[BATCH_BYTES + AKA_HTTP2_FRAME_MAX];
    struct aka_wire *wire = &streams->held->wire;
    size_t length = BATCH_BYTES;

    /* However much the client sends, it leaves a turn for what it is sent. */
    wire->turn_left = AKA_TURN_BYTES;
    while (length + AKA_HTTP2_FRAME_HEADER_BYTES >= BATCH_BYTES
           && aka_wire_flush(wire)) {
        size_t first;

        length = aka_http2_send(streams->session, frames, BATCH_BYTES);
        first = (size_t)aka_min((int64_t)length, AKA_FRAME_DATA_MAX);
        aka_wire_write(wire, (struct aka_str){frames, first});
        if (length > first) {
            aka_wire_write(wire,
                           (struct aka_str){frames + first, length - first});
        }
    }
}

static void end_session(struct connection *connection)
{
    struct aka_http2_streams *streams = &connection->streams;
    struct aka_http2_session *session = streams->session;
    const struct aka_held *held = streams->held;

    if (aka_http2_excess(session)) {
        char address[INET6_ADDRSTRLEN] = "";

        getnameinfo(&held->peer.any, sizeof held->peer, address, sizeof address,
                    NULL, 0, NI_NUMERICHOST);
        ap_log_error(APLOG_MARK, APLOG_INFO, 0, held->vhost->server,
                     "AKA0071: closing the HTTP/2 connection of %s, which has "
                     "too many %s",
                     address, aka_http2_excess(session));
    }
    streams->has_client_left = !aka_http2_is_over(session);
    streams->session = NULL;
    aka_http2_destroy(session);
}

/* A connection that has had no response yet has no idle timeout either. */
static bool awaits_head(const struct connection *connection)
{
    const struct aka_http2_streams *streams = &connection->streams;

    return connection->is_timing_head
           || (!streams->has_responded && connection->notice_due_us == 0
               && aka_list_is_empty(&streams->requests));
}

static aka_us head_due_us(const struct connection *connection)
{
    const struct aka_held *held = connection->streams.held;
    aka_us timeout_us = held->vhost->server->timeout;

    /* Control frames must not keep it open for ever. */
    return awaits_head(connection)
               ? aka_min(aka_held_read_due_us(held, timeout_us),
                         held->timer.started_us + timeout_us)
               : AKA_NEVER;
}

static aka_us own_due_us(const struct connection *connection)
{
    const struct aka_held *held = connection->streams.held;

    return aka_min(aka_min(head_due_us(connection),
                           aka_held_write_due_us(held, held->vhost)),
                   connection->notice_due_us ? connection->notice_due_us
                                             : AKA_NEVER);
}

static aka_us advance(void *data)
{
    struct connection *connection = data;
    struct aka_http2_streams *streams = &connection->streams;
    struct aka_held *held = streams->held;

    if (streams->session) {
        receive(connection);
        aka_http2_streams_prepare(streams);
        if (has_to_go_away(streams)) {
            go_away(connection);
        }
        send_frames(streams);
        if (aka_http2_is_over(streams->session) || held->wire.has_ended
            || held->wire.write_error) {
            end_session(connection);
        }
    }
    aka_http2_streams_advance(streams);
    aka_allowance_charge(
        &connection->counted_bytes,
        (int64_t)(sizeof *connection
                  + (streams->session ? aka_http2_memory_bytes(streams->session)
                                      : 0)));
    if (!streams->session) {
        aka_wire_flush(&held->wire);
        if (aka_list_is_empty(&streams->requests)) {
            aka_held_close(held, AKA_THEN_CLOSE);
        }
        return AKA_NEVER;
    }
    if (aka_list_is_empty(&streams->requests) && streams->has_responded
        && !connection->is_timing_head && !aka_wire_has_unsent(&held->wire)) {
        aka_held_set_idle(held);
    }
    return aka_min(aka_http2_stalls_review(streams), own_due_us(connection));
}

static void time_out(void *data)
{
    struct connection *connection = data;
    struct aka_http2_streams *streams = &connection->streams;
    struct aka_held *held = streams->held;

    if (aka_held_write_due_us(held, held->vhost) <= aka_loop_now_us) {
        aka_wire_fail(&held->wire, ETIMEDOUT);
    }
    if (connection->notice_due_us
        && connection->notice_due_us <= aka_loop_now_us) {
        connection->notice_due_us = AKA_NEVER;
        aka_http2_stop_accepting(streams->session);
    }
    if (head_due_us(connection) <= aka_loop_now_us) {
        if (connection->is_timing_head) {
            aka_http2_abort(streams->session, NULL);
        }
        go_away(connection);
    }
    aka_http2_stalls_time_out(streams);
}

static void *open_connection(struct aka_held *held)
{
    static uint32_t count;
    const char *name =
        SSL_get_servername(held->wire.ssl, TLSEXT_NAMETYPE_host_name);
    const struct aka_vhost_info *vhost =
        aka_endpoint_vhost(held->endpoint, aka_str_trimmed(name ? name : ""));
    const struct aka_http2_head model = {
        .gateway_id = (uint32_t)getpid(),
        .connection_id = ++count,
        .limits = {(uint32_t)vhost->server->limit_req_line,
                   (uint32_t)vhost->server->limit_req_fieldsize,
                   (uint32_t)vhost->server->limit_req_fields}};
    struct connection *connection = ap_malloc(sizeof *connection);
    struct aka_http2_streams *streams = &connection->streams;

    *connection = (struct connection){.streams.held = held};
    aka_list_init(&streams->requests);
    streams->session =
        aka_http2_create(&aka_http2_stream_calls, streams, &model);
    if (!streams->session) {
        ap_abort_on_oom();
    }
    held->vhost = vhost;
    setsockopt(held->wire.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
               &(int){UNSENT_BYTES}, sizeof(int));
    return connection;
}

static void free_connection(void *data)
{
    struct connection *connection = data;

    if (connection->streams.session) {
        end_session(connection);
    }
    aka_http2_streams_free(&connection->streams);
    aka_allowance_charge(&connection->counted_bytes, 0);
    free(connection);
}

const struct aka_protocol aka_http2 = {
    .name = "h2",
    .closes_safely = true,
    .open = open_connection,
    .advance = advance,
    .time_out = time_out,
    .shut_down = shut_down,
    .free = free_connection,
};
