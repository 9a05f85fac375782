/* SPDX-License-Identifier: Apache-2.0 */
/* A held connection's states. gateway.h draws them. */
#include "gateway/gateway.h"

#include <arpa/inet.h>
#include <errno.h>
#include <unistd.h>

#include <apr_lib.h>
#include <apr_strings.h>
#include <http_main.h>
#include <http_protocol.h>

#include "common/child.h"
#include "common/ssl.h"

/* httpd's own: for a client that is silent, and for one that goes on sending.
 */
#define LINGER_US (2 * AKA_SECOND)
#define LINGER_MAX_US (30 * AKA_SECOND)

#define EVENTS (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)

/* A child that reads an upload from the socket wakes us with each packet. */
#define STRAY_EVENTS_MAX 4

/* Unfinished requests that httpd may answer as they are, oldest first. */
static struct aka_link doubtful = AKA_EMPTY_LIST(doubtful);
static uint32_t early_count;

static void trace(const struct aka_held *held, enum aka_held_state state)
{
    static const char *const names[AKA_HELD_STATES] = {
        "opening", "handshake", "idle",    "reading",   "queued",
        "serving", "sending",   "closing", "lingering", "closed"};
    char address[INET6_ADDRSTRLEN] = "";
    bool is_v4 = held->peer.any.sa_family == AF_INET;

    inet_ntop(held->peer.any.sa_family,
              is_v4 ? (const void *)&held->peer.v4.sin_addr
                    : (const void *)&held->peer.v6.sin6_addr,
              address, sizeof address);
    ap_log_error(APLOG_MARK, APLOG_TRACE1, 0, held->entrance->site->server,
                 "AKA0057: %s connection from %s port %u: %s -> %s",
                 held->is_direct ? "direct" : "held", address,
                 ntohs(held->peer.v4.sin_port), names[held->state],
                 names[state]);
}

void aka_held_enter(struct aka_held *held, enum aka_held_state state)
{
    if (APLOGtrace1(held->entrance->site->server)) {
        trace(held, state);
    }
    aka_gateway.direct +=
        held->is_direct
        * ((state == AKA_HELD_SERVING) - (held->state == AKA_HELD_SERVING));
    aka_gateway.in_state[held->state]--;
    aka_gateway.in_state[state]++;
    held->state = state;
    held->since_us = aka_loop_now_us;
}

void aka_held_defer(struct aka_held *held)
{
    held->is_deferred = true;
}

static void end_early(struct aka_held *held)
{
    struct aka_held *next = aka_held_first(&doubtful);

    if (!held->is_early) {
        return;
    }
    held->is_early = false;
    early_count--;
    if (next) {
        aka_unlink(&next->link);
        aka_loop_wake_at(&next->source, 0);
    }
}

void aka_held_close(struct aka_held *held)
{
    aka_unlink(&held->link);
    end_early(held);
    aka_output_fail(held, ECONNABORTED);
    aka_input_clear(held);
    aka_loop_unwatch(held->fd);
    aka_close(&held->fd);
    aka_held_enter(held, AKA_HELD_CLOSED);
    aka_gateway.in_state[AKA_HELD_CLOSED]--;
    aka_gateway.held--;
    aka_loop_free(&held->source);
}

static void start_closing(struct aka_held *held)
{
    if (held->tls) {
        aka_ssl_shut_down(held->tls);
        aka_output_send_records(held);
    }
    aka_input_clear(held);
    aka_held_enter(held, AKA_HELD_CLOSING);
}

static void enqueue(struct aka_held *held)
{
    aka_unlink(&held->link);
    held->queued_us = aka_loop_now_us;
    aka_held_enter(held, AKA_HELD_QUEUED);
    aka_dispatch_add(held, false);
}

static void await_request(struct aka_held *held)
{
    held->in.head = (struct aka_head){0};
    held->in.began_us = 0;
    aka_input_time(held, AKA_STAGE_HEAD, held->entrance->site);
    aka_connection_wait(&held->core, aka_loop_now_us);
    aka_held_enter(held, AKA_HELD_IDLE);
}

/* Returns false while it needs more. mod_remoteip gets to judge the header. */
static bool take_proxy_header(struct aka_held *held)
{
    struct aka_word bytes = aka_buffer_bytes(&held->in.bytes);
    int length = aka_proxy_header_length(bytes);

    if (length > 0) {
        bytes.length = (size_t)length;
        aka_buffer_append(&held->in.proxy, bytes, &aka_gateway.input_bytes);
        aka_buffer_drop(&held->in.bytes, bytes.length,
                        &aka_gateway.input_bytes);
    }
    held->is_direct = length < 0;
    held->expects_proxy = length == 0;
    return length != 0;
}

static void step_opening(struct aka_held *held)
{
    const struct aka_input *in = &held->in;
    bool is_tls = held->entrance->site->is_tls;

    while (!held->is_direct
           && ((held->expects_proxy && !take_proxy_header(held))
               || (is_tls && !held->is_direct && in->bytes.length == 0))) {
        if (!aka_input_read(held)) {
            if (in->has_ended) {
                aka_held_close(held);
            }
            return;
        }
    }
    if (held->is_direct) {
        enqueue(held);
    }
    else if (!is_tls || apr_isupper(*aka_buffer_bytes(&in->bytes).text)) {
        /* mod_ssl has an error page for plain HTTP, and needs a child for it.
         */
        held->is_direct = is_tls;
        await_request(held);
    }
    else if (aka_input_start_tls(held)) {
        aka_held_enter(held, AKA_HELD_HANDSHAKE);
    }
    else {
        aka_held_close(held);
    }
}

static void step_handshake(struct aka_held *held)
{
    apr_status_t rv = aka_ssl_shake_hands(held->tls);

    aka_output_send_records(held);
    if (APR_STATUS_IS_EAGAIN(rv) && !held->in.is_socket_dry) {
        return;
    }
    /* The only other protocol is mod_md's challenge, which ends here. */
    if (rv == APR_SUCCESS
        && strcmp(ap_get_protocol(held->tls->c), AP_PROTOCOL_HTTP1) == 0) {
        await_request(held);
    }
    else {
        start_closing(held);
    }
}

static void step_idle(struct aka_held *held)
{
    if (held->in.bytes.length > 0 || aka_input_read(held)) {
        aka_connection_settle(&held->core, AKA_END_REQUEST, aka_loop_now_us);
        if (held->keepalives > 0) {
            aka_input_time(held, AKA_STAGE_HEAD, held->entrance->site);
        }
        aka_held_enter(held, AKA_HELD_READING);
    }
    else if (held->in.has_ended) {
        aka_connection_settle(&held->core, AKA_END_CLIENT, aka_loop_now_us);
        start_closing(held);
    }
}

/* Notes the points at which httpd would start a clock. */
static void time_request(struct aka_held *held)
{
    struct aka_input *in = &held->in;

    if (in->head.part > AKA_HEAD_LINE && in->began_us == 0) {
        in->began_us = aka_loop_now_us;
    }
    if (in->head.part > AKA_HEAD_FIELDS && in->stage_name != AKA_STAGE_BODY) {
        aka_input_time(
            held, AKA_STAGE_BODY,
            aka_entrance_site(
                held->entrance,
                aka_span_in(in->head.host, aka_buffer_bytes(&in->bytes))));
    }
}

static void step_reading(struct aka_held *held)
{
    struct aka_head_limits limits = held->entrance->limits;
    enum aka_head_verdict verdict;

    do {
        verdict = aka_head_read(&held->in.head,
                                aka_buffer_bytes(&held->in.bytes), &limits);
    } while (verdict != AKA_HEAD_READY && aka_input_read(held));
    if (verdict == AKA_HEAD_READY || held->in.has_ended
        || held->in.bytes.length >= aka_input_max()) {
        enqueue(held);
        return;
    }
    time_request(held);
    if (verdict != AKA_HEAD_DOUBTFUL) {
        return;
    }
    if (early_count < aka_gateway_patient_max()) {
        early_count++;
        held->is_early = true;
        enqueue(held);
    }
    else if (!held->link.next) {
        aka_link_before(&doubtful, &held->link);
    }
}

void aka_held_finish(struct aka_held *held, const struct aka_frame *end)
{
    end_early(held);
    if (held->turn.stray_events > STRAY_EVENTS_MAX) {
        aka_loop_rewatch(&held->source, held->fd, EVENTS);
    }
    held->then = end ? end->end.then : AKA_THEN_DROP;
    aka_held_enter(held, AKA_HELD_SENDING);
    if (!end || end->end.responses == 0) {
        return;
    }
    held->keepalives = end->end.keepalives;
    held->keep_alive_us = end->end.timeout_us;
    aka_connection_respond(
        &held->core,
        &(struct aka_response){
            .settings = &aka_config_of(held->site->server)->settings,
            .vhost = aka_config_of(held->site->server)->vhost,
            .traits = end->end.traits,
            .ceiling_us = aka_min(held->keep_alive_us, AKA_DURATION_MAX),
            .keeps_alive = held->then == AKA_THEN_KEEP,
            .place = AKA_PLACE_GATEWAY},
        aka_loop_now_us);
    if (end->end.responses > 1) {
        aka_connection_count(&held->core, AKA_COUNT_REQUESTS,
                             end->end.responses - 1);
    }
}

/* There is no child to make the answer. A direct connection may speak any
 * protocol, so it gets none. */
void aka_held_refuse(struct aka_held *held)
{
    char head[128];
    int length =
        apr_snprintf(head, sizeof head,
                     "HTTP/1.1 503 Service Unavailable\r\nRetry-After: %d\r\n"
                     "Content-Length: 0\r\nConnection: close\r\n\r\n",
                     (int)aka_max(ap_server_conf->timeout / AKA_SECOND, 1));

    aka_unlink(&held->link);
    aka_held_finish(held, NULL);
    if (!held->is_direct) {
        held->then = AKA_THEN_CLOSE;
        aka_output_add(held, (struct aka_word){head, (size_t)length});
    }
    aka_held_advance(held);
}

/* No next request is read until then, so one that never reads stops itself. */
static void step_sending(struct aka_held *held)
{
    bool has_child = !aka_gateway_is_draining() || aka_channels_count() > 0
                     || aka_gateways.forks_per_request;

    if (!aka_output_is_empty(held)) {
        return;
    }
    held->out.sent_bytes = 0;
    if (held->out.error || held->then == AKA_THEN_DROP || held->is_direct) {
        aka_held_close(held);
    }
    else if (held->then == AKA_THEN_KEEP && has_child && !held->is_late) {
        await_request(held);
    }
    else {
        start_closing(held);
    }
}

static void step_closing(struct aka_held *held)
{
    if (!aka_output_is_empty(held)) {
        return;
    }
    if (held->out.error || shutdown(held->fd, SHUT_WR) != 0) {
        aka_held_close(held);
        return;
    }
    held->in.heard_us = aka_loop_now_us;
    aka_held_enter(held, AKA_HELD_LINGERING);
}

static void step_lingering(struct aka_held *held)
{
    if (!aka_input_discard(held)) {
        aka_held_close(held);
    }
}

static aka_us due_us(const struct aka_held *held)
{
    if (held->state <= AKA_HELD_READING) {
        return aka_input_due_us(held);
    }
    if (held->state == AKA_HELD_LINGERING) {
        return aka_min(held->in.heard_us + LINGER_US,
                       held->since_us
                           + (held->then == AKA_THEN_CLOSE_SOON
                                  ? LINGER_US
                                  : LINGER_MAX_US));
    }
    return held->state == AKA_HELD_QUEUED ? AKA_NEVER : aka_output_due_us(held);
}

void aka_held_advance(struct aka_held *held)
{
    static void (*const steps[AKA_HELD_STATES])(struct aka_held *) = {
        [AKA_HELD_OPENING] = step_opening,
        [AKA_HELD_HANDSHAKE] = step_handshake,
        [AKA_HELD_IDLE] = step_idle,
        [AKA_HELD_READING] = step_reading,
        [AKA_HELD_QUEUED] = aka_dispatch_attend,
        [AKA_HELD_SERVING] = aka_turn_attend,
        [AKA_HELD_SENDING] = step_sending,
        [AKA_HELD_CLOSING] = step_closing,
        [AKA_HELD_LINGERING] = step_lingering};
    enum aka_held_state state;

    held->is_deferred = false;
    held->in.turn_bytes = 0;
    aka_output_pump(held);
    do {
        state = held->state;
        if (steps[state]) {
            steps[state](held);
        }
    } while (held->state != state);
    if (state != AKA_HELD_CLOSED) {
        aka_loop_wake_at(&held->source, held->is_deferred ? 0 : due_us(held));
    }
}

/* httpd answers or logs a request that has timed out, and even a connection
 * that never sent one. A child does that, without waiting any longer. */
static void time_out(struct aka_held *held)
{
    bool is_tls = held->entrance->site->is_tls;

    if (held->state == AKA_HELD_IDLE && held->keepalives > 0) {
        aka_connection_settle(&held->core, AKA_END_TIMEOUT, aka_loop_now_us);
        start_closing(held);
    }
    else if (held->state == AKA_HELD_LINGERING
             || (held->state < AKA_HELD_IDLE && is_tls)) {
        aka_held_close(held);
    }
    else if (held->state <= AKA_HELD_READING) {
        /* The sender of a stream may only have been waiting for an answer. */
        held->is_late = !held->in.head.is_chunked;
        enqueue(held);
    }
    else {
        aka_output_fail(held, ETIMEDOUT);
    }
}

static void note_events(struct aka_held *held, uint32_t events)
{
    struct aka_turn *turn = &held->turn;

    held->in.is_readable |= (events & ~EPOLLOUT) != 0;
    held->in.has_hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    held->out.is_blocked &= !(events & (EPOLLOUT | EPOLLHUP | EPOLLERR));
    if (held->state != AKA_HELD_SERVING) {
        return;
    }
    /* On stock, the write after the one that drew a reset fails. */
    if ((events & EPOLLERR) && turn->has_output) {
        aka_output_fail(held, ECONNRESET);
    }
    if (!held->tls && (events & EPOLLIN)
        && turn->stray_events <= STRAY_EVENTS_MAX
        && ++turn->stray_events > STRAY_EVENTS_MAX) {
        aka_loop_rewatch(&held->source, held->fd, EPOLLOUT | EPOLLET);
    }
}

static void on_event(struct aka_source *source, uint32_t events)
{
    struct aka_held *held = (struct aka_held *)source;

    note_events(held, events);
    /* If we were stalled, what has come meanwhile has come in time. */
    held->in.is_readable |= events == 0;
    aka_held_advance(held);
    if (events == 0 && held->state != AKA_HELD_CLOSED
        && due_us(held) <= aka_loop_now_us) {
        time_out(held);
        aka_held_advance(held);
    }
}

void aka_held_open(int fd, const union aka_sockaddr *peer)
{
    struct aka_held *held = ap_malloc(sizeof *held);
    const struct aka_server_config *config;

    *held = (struct aka_held){.source.on_event = on_event,
                              .fd = fd,
                              .peer = *peer,
                              .in.is_readable = true};
    if (!aka_entrance_find(held)
        || !aka_loop_watch(&held->source, fd, EVENTS)) {
        close(fd);
        free(held);
        return;
    }

    held->site = held->entrance->site;
    config = aka_config_of(held->site->server);
    aka_connection_open(&held->core, &aka_child.process.group, fd, &peer->any,
                        &config->settings, config->vhost);
    aka_input_time(held,
                   held->site->is_tls ? AKA_STAGE_HANDSHAKE : AKA_STAGE_HEAD,
                   held->site);
    aka_gateway.held++;
    aka_gateway.in_state[AKA_HELD_OPENING]++;
    aka_held_advance(held);
}
