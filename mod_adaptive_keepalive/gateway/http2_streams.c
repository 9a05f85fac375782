/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/http2.h"

#include <errno.h>

#include <apr_strings.h>
#include <http_main.h>

#include "gateway/allowance.h"
#include "gateway/stream.h"

/* Narrow windows keep the input near its allowance, unless clients ignore them
 * or send huge heads. At this many times the allowance, a connection may have
 * only so much waiting. */
#define OVERRUN_FACTOR 4
#define OVERRUN_INPUT_BYTES (128U << 10)

static struct aka_http2_request *request_of(struct aka_http2_stream *http2)
{
    return AKA_CONTAINER_OF(http2, struct aka_http2_request, http2);
}

/* Valid until a child has taken input. */
static struct aka_str fields_of(const struct aka_stream *stream)
{
    const char *bytes = aka_buffer_bytes(&stream->input).text;
    struct aka_record record;

    memcpy(&record, bytes, sizeof record);
    return (struct aka_str){bytes + sizeof record
                                + sizeof(struct aka_http2_head),
                            record.length - sizeof(struct aka_http2_head)};
}

static struct aka_str value_of(struct aka_str fields, const char *name)
{
    struct aka_field field;

    while (aka_field_next(&fields, &field)) {
        if (aka_str_is(field.name, name)) {
            return field.value;
        }
    }
    return (struct aka_str){"", 0};
}

static struct aka_str host_of(struct aka_str fields)
{
    struct aka_str authority = value_of(fields, ":authority");

    return authority.length > 0 ? authority : value_of(fields, "host");
}

static void describe(struct aka_stream *stream, struct aka_start_parts *parts)
{
    const struct aka_http2_request *request = stream->owner;
    const struct aka_http2_streams *streams = request->streams;
    struct aka_start *start = &parts->start;

    aka_held_describe(streams->held, start);
    start->is_http2 = true;
    start->must_close = false;
    /* Modules treat the first request of a connection apart. */
    start->keepalives = 1;
    start->is_late = request->has_timed_out && request->has_length;
    start->is_whole = request->http2.has_whole_request;
    start->has_continued = request->has_continued;
    start->reading_us = stream->entry.queued_us - request->began_us;
    parts->memo = aka_buffer_bytes(&streams->memo);
    parts->proxy_header = aka_buffer_bytes(&streams->held->proxy_header);
    start->overhead_in_bytes = -(int64_t)parts->proxy_header.length;
}

static void name(const struct aka_stream *stream, struct aka_request *named)
{
    const struct aka_http2_request *request = stream->owner;
    const struct aka_held *held = request->streams->held;
    struct aka_str fields = fields_of(stream);

    *named = (struct aka_request){.method = value_of(fields, ":method"),
                                  .host = host_of(fields),
                                  .target = value_of(fields, ":path"),
                                  .client = held->core.peer};
}

static void locate(const struct aka_stream *stream, struct aka_origin *origin)
{
    const struct aka_http2_request *request = stream->owner;
    const struct aka_held *held = request->streams->held;

    *origin = (struct aka_origin){.endpoint = held->endpoint,
                                  .local = &held->local,
                                  .proxy_header =
                                      aka_buffer_bytes(&held->proxy_header),
                                  .connection = (uintptr_t)held};
}

static struct aka_str last_field(const struct aka_stream *stream,
                                 const char *key)
{
    struct aka_str fields = fields_of(stream);
    struct aka_str value = {"", 0};
    struct aka_field field;

    while (aka_field_next(&fields, &field)) {
        if (field.name.length == strlen(key)
            && ap_cstr_casecmpn(field.name.text, key, field.name.length) == 0) {
            value = field.value;
        }
    }
    return value;
}

static struct aka_http2_stream *on_open(void *owner)
{
    static const struct aka_stream_events events = {describe, name, locate,
                                                    last_field};
    struct aka_http2_streams *streams = owner;
    struct aka_http2_request *request = ap_malloc(sizeof *request);

    *request = (struct aka_http2_request){
        .streams = streams,
        .stream = aka_stream_open(&events, request, &streams->held->source),
        .vhost = streams->held->vhost,
        .began_us = aka_loop_now_us};
    aka_link_before(&streams->requests, &request->link);
    aka_holdings.state_bytes += (int64_t)sizeof *request;
    streams->has_opened = true;
    return &request->http2;
}

static void release(struct aka_http2_request *request)
{
    if (request->stream) {
        request->streams->submitted -= request->is_submitted;
        aka_stream_release(request->stream);
        request->stream = NULL;
    }
}

static void destroy(struct aka_http2_request *request)
{
    release(request);
    aka_unlink(&request->link);
    aka_holdings.state_bytes -= (int64_t)sizeof *request;
    free(request);
}

void aka_http2_cut_off(struct aka_stream *stream, int error)
{
    aka_output_fail(&stream->output, error);
    if (!stream->has_input_ended) {
        stream->has_input_ended = true;
        stream->input_error = error;
    }
}

static bool has_begun(const struct aka_http2_request *request)
{
    return request->stream && request->stream->state >= AKA_STREAM_RUNNING;
}

/* Notes what says whether to wait for the body. */
static void judge_head(struct aka_http2_request *request)
{
    const struct aka_endpoint *endpoint = request->streams->held->endpoint;
    struct aka_str fields = fields_of(request->stream);
    uint64_t limit = endpoint->limits.body_bytes;
    double length = 0;

    request->vhost = aka_endpoint_vhost(endpoint, host_of(fields));
    request->has_length =
        aka_str_number(value_of(fields, "content-length"), &length);
    request->stream->may_be_duplex = !request->has_length;
    request->expects_continue =
        aka_str_is(value_of(fields, "expect"), "100-continue");
    /* curl's first request with Digest has a length of 0, and no end. */
    request->is_doubtful = !request->has_length || length == 0
                           || value_of(fields, "expect").length > 0
                           || (limit > 0 && length > (double)limit);
}

static bool is_overrun(const struct aka_http2_streams *streams)
{
    return aka_holdings.input_bytes
               >= OVERRUN_FACTOR * aka_allowance_buffer_bytes()
           && aka_http2_input_bytes(streams->session) > OVERRUN_INPUT_BYTES;
}

/* A busy client must not keep a stopping server running, so it is sent away
 * once its requests from before the stop have ended. Java would give up its
 * open requests at that GOAWAY, and is refused the new one instead. */
static bool admit(struct aka_http2_request *request)
{
    struct aka_http2_streams *streams = request->streams;
    struct aka_str fields = fields_of(request->stream);

    streams->is_browser =
        streams->is_browser || value_of(fields, "sec-fetch-mode").length > 0;
    request->follows_stop = aka_generation_latest_phase(aka_gateways.slots.head)
                            == AKA_PHASE_STOPPING;
    AKA_EACH (aka_http2_request, each, &streams->requests) {
        if (!request->follows_stop || !each->follows_stop) {
            return true;
        }
    }
    if (aka_str_starts(value_of(fields, "user-agent"), "java-http-client/")) {
        return false;
    }
    streams->must_close = true;
    return true;
}

static bool on_input(struct aka_http2_stream *http2, struct aka_record record,
                     struct aka_str payload)
{
    struct aka_http2_request *request = request_of(http2);
    struct aka_stream *stream = request->stream;

    if (!has_begun(request) && is_overrun(request->streams)) {
        release(request);
        return false;
    }
    request->heard_us = aka_loop_now_us;
    aka_stream_add_input(
        stream, (struct aka_str){(const char *)&record, sizeof record});
    aka_stream_add_input(stream, payload);
    stream->has_input_ended = record.is_last;
    if (record.type == AKA_RECORD_HEAD && !admit(request)) {
        release(request);
        return false;
    }
    if (record.type == AKA_RECORD_HEAD && !record.is_last) {
        judge_head(request);
    }
    return true;
}

static ssize_t on_output(struct aka_http2_stream *http2, char *to, size_t size)
{
    struct aka_http2_request *request = request_of(http2);
    struct aka_stream *stream = request->stream;
    struct aka_str bytes = aka_output_peek(&stream->output, size);

    if (bytes.length == 0) {
        return stream->output.error
                       || (stream->state == AKA_STREAM_FINISHED
                           && aka_output_is_empty(&stream->output))
                   ? -1
                   : 0;
    }
    memcpy(to, bytes.text, bytes.length);
    aka_output_consume(&stream->output, bytes.length);
    stream->sent_bytes += (int64_t)bytes.length;
    request->blocked_us = 0;
    request->streams->sent_us = aka_loop_now_us;
    return (ssize_t)bytes.length;
}

static void on_close(struct aka_http2_stream *http2)
{
    struct aka_http2_request *request = request_of(http2);
    struct aka_stream *stream = request->stream;

    request->is_closed = true;
    if (!has_begun(request)
        && !(stream && http2->has_whole_request && request->is_submitted
             && request->streams->has_client_left)) {
        release(request);
    }
    else if (!http2->is_answered) {
        aka_http2_cut_off(stream, ECONNRESET);
        aka_stream_mark_gone(stream);
    }
    else {
        stream->has_input_ended = true;
    }
}

const struct aka_http2_calls aka_http2_stream_calls = {on_open, on_input,
                                                       on_output, on_close};

/* For the answers that no child makes. `retry_after` may be NULL. */
static void answer(struct aka_stream *stream, const char *status,
                   const char *retry_after)
{
    char bytes[128];
    char *fields = bytes + sizeof(struct aka_record);
    char *end =
        aka_field_write(fields, (struct aka_field){aka_str_trimmed(":status"),
                                                   aka_str_trimmed(status)});

    if (retry_after) {
        end = aka_field_write(end,
                              (struct aka_field){aka_str_trimmed("retry-after"),
                                                 aka_str_trimmed(retry_after)});
    }
    memcpy(bytes,
           &(struct aka_record){AKA_RECORD_HEAD, status[0] != '1',
                                (uint32_t)(end - fields)},
           sizeof(struct aka_record));
    aka_output_add(&stream->output,
                   (struct aka_str){bytes, (size_t)(end - bytes)});
}

/* A reset stream keeps its place among the submitted until its child is
 * through, so resets cannot take more workers than streams can. */
static void submit(struct aka_http2_request *request)
{
    struct aka_http2_streams *streams = request->streams;
    struct aka_stream *stream = request->stream;

    if (streams->submitted >= AKA_HTTP2_STREAMS_MAX
        || request->http2.phase == AKA_HTTP2_DONE) {
        return;
    }
    if (stream->has_input_ended || request->has_timed_out
        || aka_stream_room(stream) == 0
        || aka_http2_is_full(streams->session, &request->http2)) {
        aka_stream_submit(stream);
    }
    else if (request->is_doubtful && !aka_stream_submit_early(stream)
             && request->expects_continue && !request->has_continued) {
        /* No worker is to be had for asking whether the body may come. */
        request->has_continued = true;
        answer(stream, "100", NULL);
    }
    request->is_submitted = stream->state != AKA_STREAM_RECEIVING;
    streams->submitted += request->is_submitted;
}

static void count_response(struct aka_http2_request *request)
{
    struct aka_http2_streams *streams = request->streams;
    struct aka_stream *stream = request->stream;
    struct aka_frame_end end = stream->end;
    char seconds[24];

    request->is_counted = true;
    if (end.then == AKA_THEN_BUSY) {
        apr_snprintf(seconds, sizeof seconds, "%d",
                     (int)aka_dispatch_retry_after_s(&stream->entry));
        answer(stream, "503", seconds);
    }
    else if (end.then == AKA_THEN_REFUSE && !request->is_closed) {
        aka_http2_reset(streams->session, &request->http2,
                        AKA_HTTP2_REFUSED_STREAM);
    }
    streams->must_close |= end.then == AKA_THEN_REFUSE;
    streams->has_responded |= end.responses > 0;
    end.then = AKA_THEN_KEEP;
    aka_held_note_end(streams->held, &end, stream->server);
    if (stream->memo.length > 0) {
        aka_buffer_clear(&streams->memo, &aka_holdings.input_bytes);
        streams->memo = stream->memo;
        stream->memo = (struct aka_buffer){0};
    }
}

static void prepare(struct aka_http2_request *request)
{
    struct aka_http2_session *session = request->streams->session;
    struct aka_http2_stream *http2 = &request->http2;
    struct aka_stream *stream = request->stream;

    if (stream->state == AKA_STREAM_RECEIVING) {
        submit(request);
    }
    /* Some clients read a response only when they have sent all. */
    if (stream->state == AKA_STREAM_FINISHED) {
        aka_buffer_clear(&stream->input, &aka_holdings.input_bytes);
    }
    if (stream->input.length < http2->input_bytes) {
        aka_http2_input_taken(session, http2, stream->input.length,
                              (unsigned)(aka_allowance_buffer_bytes() / 2
                                         / AKA_HTTP2_WIDE_WINDOW));
    }
    if (!http2->may_have_output && http2->phase != AKA_HTTP2_DONE
        && (!aka_output_is_empty(&stream->output) || stream->output.error
            || stream->state == AKA_STREAM_FINISHED)) {
        aka_http2_output_ready(session, http2);
    }
}

/* Between the two marks the windows stay as they are, so that they do not flap.
 */
static void size_windows(struct aka_http2_streams *streams)
{
    int64_t allowance_bytes = aka_allowance_buffer_bytes();

    if (aka_holdings.input_bytes >= allowance_bytes
        && aka_http2_input_bytes(streams->session) > AKA_INPUT_MIN) {
        aka_http2_set_narrow(streams->session, true);
    }
    else if (aka_holdings.input_bytes < allowance_bytes / 2) {
        aka_http2_set_narrow(streams->session, false);
    }
}

void aka_http2_streams_prepare(struct aka_http2_streams *streams)
{
    size_windows(streams);
    AKA_EACH (aka_http2_request, request, &streams->requests) {
        if (request->stream && request->stream->state == AKA_STREAM_FINISHED
            && !request->is_counted) {
            count_response(request);
        }
        if (request->stream && !request->is_closed) {
            prepare(request);
        }
    }
}

void aka_http2_streams_advance(struct aka_http2_streams *streams)
{
    const struct aka_wire *wire = &streams->held->wire;
    bool was_at_limit = streams->submitted >= AKA_HTTP2_STREAMS_MAX;

    AKA_EACH (aka_http2_request, request, &streams->requests) {
        struct aka_stream *stream = request->stream;

        if (request->is_closed
            && (!stream || stream->state == AKA_STREAM_FINISHED)) {
            destroy(request);
        }
        else if (stream) {
            /* Nothing takes output that follows the end of a response. */
            if (request->is_closed && !aka_output_is_empty(&stream->output)) {
                aka_http2_cut_off(stream, ECONNRESET);
            }
            stream->is_pausing =
                wire->turn_left <= 0 && !wire->is_blocked && !request->is_closed
                && !aka_http2_block_of(streams->session, &request->http2);
            aka_stream_advance(stream);
        }
    }
    if (was_at_limit && streams->submitted < AKA_HTTP2_STREAMS_MAX) {
        aka_loop_post(&streams->held->source);
    }
}

void aka_http2_streams_free(struct aka_http2_streams *streams)
{
    AKA_EACH (aka_http2_request, request, &streams->requests) {
        destroy(request);
    }
    aka_buffer_clear(&streams->memo, &aka_holdings.input_bytes);
}
