/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/http1.h"

#include <errno.h>

#include <apr_strings.h>
#include <http_main.h>
#include <http_protocol.h>

#include "gateway/allowance.h"
#include "gateway/stream.h"

/* Its state is its stream's. */
struct session {
    struct aka_held *held;

    /* As its last child has left them. */
    uint32_t keepalives;
    struct aka_buffer memo;

    /* The request under way. All is zeroes between two. */
    struct request {
        struct aka_stream *stream;
        struct aka_head head;
        aka_us began_us; /* when its request line was whole */
        bool has_had_blank_line;
        bool has_continued;
        bool is_late; /* it has timed out, which a child has to answer */
        bool is_counted;
        bool has_shut_down; /* the socket, for writing */
    } request;
};

static void describe(struct aka_stream *stream, struct aka_start_parts *parts)
{
    const struct session *session = stream->owner;
    const struct request *request = &session->request;
    struct aka_held *held = session->held;
    struct aka_start *start = &parts->start;

    aka_held_describe(held, start);
    start->keepalives = session->keepalives;
    start->is_late = request->is_late;
    start->has_continued = request->has_continued;
    start->reading_us =
        request->began_us ? stream->entry.queued_us - request->began_us : 0;
    parts->memo = aka_buffer_bytes(&session->memo);
    parts->proxy_header = aka_buffer_bytes(&held->proxy_header);
    parts->socket = held->wire.ssl ? -1 : held->wire.fd;
    /* mod_remoteip is shown the header each time, but it came only once. */
    if (session->keepalives > 0) {
        start->overhead_in_bytes = -(int64_t)held->proxy_header.length;
    }
}

static void name(const struct aka_stream *stream, struct aka_request *request)
{
    const struct session *session = stream->owner;
    const struct aka_head *head = &session->request.head;
    struct aka_str bytes = aka_buffer_bytes(&stream->input);

    *request = (struct aka_request){.method = aka_span_in(head->method, bytes),
                                    .host = aka_span_in(head->host, bytes),
                                    .target = aka_span_in(head->target, bytes),
                                    .client = session->held->core.peer};
}

static void locate(const struct aka_stream *stream, struct aka_origin *origin)
{
    const struct aka_held *held = ((struct session *)stream->owner)->held;

    *origin = (struct aka_origin){.endpoint = held->endpoint,
                                  .local = &held->local,
                                  .proxy_header =
                                      aka_buffer_bytes(&held->proxy_header)};
}

static struct aka_str field(const struct aka_stream *stream, const char *key)
{
    const struct session *session = stream->owner;

    return aka_head_field(&session->request.head,
                          aka_buffer_bytes(&stream->input), key);
}

static void open_stream(struct session *session, struct aka_str bytes)
{
    static const struct aka_stream_events events = {describe, name, locate,
                                                    field};
    struct aka_held *held = session->held;

    session->request.stream = aka_stream_open(&events, session, &held->source);
    aka_stream_add_input(session->request.stream, bytes);
    aka_held_set_active(held);
    if (session->keepalives > 0) {
        aka_held_time(held, AKA_STAGE_HEAD, held->endpoint->vhost,
                      (int64_t)bytes.length);
    }
}

/* Some clients end a body with a blank line, which begins no request. */
static void begin_request(struct session *session, struct aka_str bytes)
{
    if (session->keepalives > 0 && !session->request.has_had_blank_line
        && aka_str_is(bytes, CRLF)) {
        session->request.has_had_blank_line = true;
    }
    else if (bytes.length > 0) {
        open_stream(session, bytes);
    }
}

/* Tells the stream how the wire stands. */
static void update(struct session *session)
{
    struct aka_stream *stream = session->request.stream;
    struct aka_wire *wire = &session->held->wire;

    stream->has_input_ended = wire->has_ended;
    stream->input_error = wire->read_error;
    stream->overhead_in_bytes += wire->overhead_bytes;
    stream->sent_bytes += wire->sent_bytes;
    stream->is_sending = aka_wire_has_unsent(wire);
    stream->is_pausing = wire->turn_left <= 0 && !wire->is_blocked;
    wire->overhead_bytes = 0;
    wire->sent_bytes = 0;
    if (wire->write_error) {
        aka_output_fail(&stream->output, wire->write_error);
    }
    if (stream->output.error) {
        aka_wire_fail(wire, stream->output.error);
    }
}

/* Returns false if there is no more for now, or no room. */
static bool read_more(struct session *session)
{
    struct aka_stream *stream = session->request.stream;
    struct aka_str bytes =
        aka_wire_read(&session->held->wire, aka_stream_room(stream));

    aka_stream_add_input(stream, bytes);
    return bytes.length > 0;
}

/* Returns false if there is no more for now. */
static bool send_next(struct aka_wire *wire, struct aka_output *out)
{
    struct aka_file_range range;
    struct aka_str bytes;
    int64_t sent;
    int fd;

    if (wire->ssl || !aka_output_peek_file(out, &fd, &range)) {
        bytes = aka_output_peek(out, AKA_FRAME_DATA_MAX);
        sent = (int64_t)aka_wire_write(wire, bytes);
    }
    else if ((sent = aka_wire_send_file(wire, fd, &range)) < 0) {
        aka_output_fail(out, EIO);
        return false;
    }
    aka_output_consume(out, (size_t)sent);
    return sent > 0;
}

/* Returns whether all has gone. */
static bool send_output(struct session *session)
{
    struct aka_output *out = &session->request.stream->output;
    struct aka_wire *wire = &session->held->wire;

    while ((aka_wire_has_unsent(wire) || !aka_output_is_empty(out))
           && aka_wire_flush(wire) && send_next(wire, out)) {
    }
    update(session);
    return aka_output_is_empty(out) && !aka_wire_has_unsent(wire);
}

/* Notes the points at which httpd would start a clock. */
static void time_request(struct session *session)
{
    struct request *request = &session->request;
    struct aka_held *held = session->held;
    struct aka_str bytes = aka_buffer_bytes(&request->stream->input);

    if (request->head.part > AKA_HEAD_LINE && request->began_us == 0) {
        request->began_us = aka_loop_now_us;
    }
    if (request->head.part > AKA_HEAD_FIELDS
        && held->timer.stage != AKA_STAGE_BODY) {
        aka_held_time(
            held, AKA_STAGE_BODY,
            aka_endpoint_vhost(held->endpoint,
                               aka_span_in(request->head.host, bytes)),
            (int64_t)bytes.length - request->head.head_bytes);
    }
}

/* No worker is to be had for asking whether it may come, so we say that it may.
 * A refusal then follows the body, which HTTP allows. */
static void invite_body(struct session *session)
{
    static const char text[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct request *request = &session->request;

    if (request->head.expects_continue && request->head.part > AKA_HEAD_FIELDS
        && !request->has_continued && !session->held->is_direct) {
        request->has_continued = true;
        aka_output_add(&request->stream->output,
                       (struct aka_str){text, sizeof text - 1});
        send_output(session);
    }
}

static void receive(struct session *session)
{
    struct request *request = &session->request;
    struct aka_stream *stream = request->stream;
    enum aka_head_verdict verdict;

    /* A child may write to the socket itself, so nothing may be left of ours.
     */
    if (!send_output(session)) {
        return;
    }
    do {
        verdict =
            aka_head_read(&request->head, aka_buffer_bytes(&stream->input),
                          &session->held->endpoint->limits);
    } while (verdict != AKA_HEAD_READY && read_more(session));
    update(session);
    if (verdict == AKA_HEAD_READY || stream->has_input_ended
        || aka_stream_room(stream) == 0) {
        aka_stream_submit(stream);
        return;
    }
    time_request(session);
    stream->may_be_duplex = request->head.part == AKA_HEAD_CHUNKS;
    if (verdict == AKA_HEAD_DOUBTFUL && !aka_stream_submit_early(stream)) {
        invite_body(session);
    }
}

static void serve(struct session *session)
{
    struct aka_stream *stream = session->request.stream;
    bool is_all_sent;

    while (stream->exchange.wants_input && read_more(session)) {
    }
    is_all_sent = send_output(session);
    aka_stream_advance(stream);
    if (stream->exchange.has_shut_down && is_all_sent
        && !session->request.has_shut_down) {
        session->request.has_shut_down = true;
        shutdown(session->held->wire.fd, SHUT_WR);
    }
}

/* There is no child to make the answer. */
static void answer_busy(struct aka_stream *stream)
{
    char head[128];
    int length =
        apr_snprintf(head, sizeof head,
                     "HTTP/1.1 503 Service Unavailable\r\nRetry-After: %d\r\n"
                     "Content-Length: 0\r\nConnection: close\r\n\r\n",
                     (int)aka_dispatch_retry_after_s(&stream->entry));

    aka_output_add(&stream->output, (struct aka_str){head, (size_t)length});
}

static void count_responses(struct session *session)
{
    struct aka_stream *stream = session->request.stream;

    session->request.is_counted = true;
    /* A direct connection may speak any protocol, so it gets no answer. */
    if (stream->end.then == AKA_THEN_BUSY && !session->held->is_direct) {
        answer_busy(stream);
    }
    aka_held_note_end(session->held, &stream->end, stream->server);
    if (stream->end.responses > 0) {
        session->keepalives = stream->end.keepalives;
    }
    aka_buffer_clear(&session->memo, &aka_holdings.input_bytes);
    session->memo = stream->memo;
    stream->memo = (struct aka_buffer){0};
}

/* No next request is read until all has been sent, so a client that never reads
 * stops itself. Returns whether the connection is ready for that request. */
static bool finish(struct session *session)
{
    struct aka_stream *stream = session->request.stream;
    struct aka_held *held = session->held;
    enum aka_then then = stream->end.then;

    if (!session->request.is_counted) {
        count_responses(session);
    }
    if (!send_output(session)) {
        return false;
    }
    if (held->wire.write_error || held->is_direct) {
        then = AKA_THEN_DROP;
    }
    if (then != AKA_THEN_KEEP || session->request.is_late) {
        aka_held_close(held, then);
        return false;
    }
    session->request = (struct request){0};
    aka_held_set_idle(held);
    if (held->state == AKA_HELD_IDLE) {
        begin_request(session, aka_buffer_bytes(&stream->input));
    }
    aka_stream_release(stream);
    return held->state <= AKA_HELD_IDLE;
}

/* Returns whether a request has begun. */
static bool await_request(struct session *session)
{
    struct aka_held *held = session->held;
    struct aka_str bytes = aka_wire_read(&held->wire, AKA_INPUT_MIN);

    if (bytes.length > 0) {
        begin_request(session, bytes);
    }
    else if (held->wire.has_ended) {
        aka_held_close(held, AKA_THEN_CLOSE);
    }
    else {
        aka_wire_flush(&held->wire);
    }
    return bytes.length > 0;
}

static aka_us write_due_us(const struct aka_held *held,
                           const struct aka_stream *stream)
{
    const struct aka_vhost_info *vhost =
        stream->server < 0 ? held->vhost
                           : aka_vhost_info_at((uint32_t)stream->server);
    aka_us due_us = aka_held_write_due_us(held, vhost);

    if (!stream->is_sending && aka_output_is_empty(&stream->output)) {
        return AKA_NEVER;
    }
    return due_us != AKA_NEVER && stream->exchange.is_tunnel
               ? due_us
                     + aka_max(vhost->proxy_timeout_us - vhost->server->timeout,
                               0)
               : due_us;
}

static aka_us due_us(const struct session *session)
{
    const struct aka_stream *stream = session->request.stream;
    const struct aka_held *held = session->held;

    if (held->state != AKA_HELD_ACTIVE) {
        return AKA_NEVER;
    }
    if (stream
        && (stream->state != AKA_STREAM_RECEIVING || stream->is_sending
            || !aka_output_is_empty(&stream->output))) {
        return write_due_us(held, stream);
    }
    /* httpd keeps the keep-alive timeout until it has the request line. */
    return aka_held_read_due_us(held, session->keepalives > 0
                                              && session->request.head.part
                                                     == AKA_HEAD_LINE
                                          ? held->keep_alive_us
                                          : held->timer.vhost->server->timeout);
}

/* Returns whether another step may do more. */
static bool step(struct session *session)
{
    struct aka_stream *stream = session->request.stream;
    struct aka_held *held = session->held;

    if (!stream) {
        return await_request(session);
    }
    aka_held_lend(held, stream->state == AKA_STREAM_RUNNING
                            && stream->exchange.has_socket);
    switch (stream->state) {
    case AKA_STREAM_RECEIVING:
        receive(session);
        return stream->state != AKA_STREAM_RECEIVING;
    case AKA_STREAM_QUEUED:
        if (held->wire.has_hung_up || held->wire.has_ended) {
            aka_stream_mark_gone(stream);
        }
        return false;
    case AKA_STREAM_RUNNING:
        serve(session);
        return false;
    default:
        return finish(session);
    }
}

static aka_us advance(void *session)
{
    while (step(session)) {
    }
    return due_us(session);
}

/* httpd answers or logs a request that has timed out, and even a connection
 * that never sent one. A child does that, without waiting any longer. */
static void time_out(void *data)
{
    struct session *session = data;
    struct request *request = &session->request;

    if (!request->stream) {
        open_stream(session, (struct aka_str){"", 0});
    }
    if (request->stream->state != AKA_STREAM_RECEIVING
        || !send_output(session)) {
        aka_wire_fail(&session->held->wire, ETIMEDOUT);
        return;
    }
    /* The sender of a stream may only have been waiting for an answer. */
    request->is_late = request->head.part < AKA_HEAD_CHUNKS;
    aka_stream_submit(request->stream);
}

static void shut_down(void *session)
{
    aka_held_close(((struct session *)session)->held, AKA_THEN_CLOSE);
}

static void *open_session(struct aka_held *held)
{
    struct session *session = ap_malloc(sizeof *session);

    *session = (struct session){.held = held};
    aka_holdings.state_bytes += (int64_t)sizeof *session;
    /* mod_ssl's error page for plain HTTP needs a child, but not yet. */
    if (held->is_direct && !held->is_plain_on_tls) {
        open_stream(session, (struct aka_str){"", 0});
        aka_stream_submit(session->request.stream);
    }
    return session;
}

static void free_session(void *data)
{
    struct session *session = data;

    if (session->request.stream) {
        aka_stream_release(session->request.stream);
    }
    aka_buffer_clear(&session->memo, &aka_holdings.input_bytes);
    aka_holdings.state_bytes -= (int64_t)sizeof *session;
    free(session);
}

const struct aka_protocol aka_http1 = {
    .name = AP_PROTOCOL_HTTP1,
    .open = open_session,
    .advance = advance,
    .time_out = time_out,
    .shut_down = shut_down,
    .free = free_session,
};
