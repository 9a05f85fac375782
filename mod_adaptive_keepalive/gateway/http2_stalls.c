/* SPDX-License-Identifier: Apache-2.0 */
/* Each stream has httpd's Timeout. Unread responses can also hold workers and
 * memory, a hundred at a time, so those have limits of their own. A client that
 * has only paused loses none, unless it keeps most of the pool from others. */
#include "gateway/http2.h"

#include <errno.h>

/* A response is stalled when its window has been shut for this long. From then
 * on it is looked at again and again, as others may come to need what it holds.
 */
#define STALL_US (5 * AKA_SECOND)
#define REVIEW_US AKA_SECOND

/* What a connection's responses may hold if their windows never open: as many
 * workers as a browser's HTTP/1 connections could, and about as much memory. */
#define STALLED_WORKERS_MAX 6U
#define STALLED_BYTES_MAX (STALLED_WORKERS_MAX * AKA_OUTPUT_MAX)

/* How long a client may go on with a body that nobody reads. Some drop a
 * response that comes together with the reset of its stream. */
#define UPLOAD_US AKA_SECOND

static bool is_open(const struct aka_http2_request *request)
{
    return request->stream && !request->is_closed && !request->http2.is_reset;
}

static aka_us timeout_us(const struct aka_http2_request *request)
{
    int64_t server = request->stream->server;

    return (server < 0 ? request->vhost : aka_vhost_info_at((uint32_t)server))
        ->server->timeout;
}

static aka_us body_due_us(const struct aka_http2_request *request)
{
    return request->stream->state == AKA_STREAM_RECEIVING
                   && !request->stream->has_input_ended
                   && !request->has_timed_out
               ? request->heard_us + timeout_us(request)
               : AKA_NEVER;
}

static aka_us window_due_us(const struct aka_http2_request *request)
{
    return request->blocked_us ? request->blocked_us + timeout_us(request)
                               : AKA_NEVER;
}

static aka_us upload_due_us(const struct aka_http2_request *request)
{
    return request->over_us ? request->over_us + UPLOAD_US : AKA_NEVER;
}

static void note_progress(struct aka_http2_request *request)
{
    const struct aka_http2_streams *streams = request->streams;
    enum aka_http2_block block =
        aka_http2_block_of(streams->session, &request->http2);

    if (block == AKA_HTTP2_UNBLOCKED) {
        request->blocked_us = 0;
    }
    else if (request->blocked_us == 0) {
        request->blocked_us = aka_loop_now_us;
    }
    else if (block == AKA_HTTP2_BLOCKED_ALL) {
        /* While the client reads other streams, this one only awaits its turn.
         */
        request->blocked_us = aka_max(request->blocked_us, streams->sent_us);
    }
    if (request->over_us == 0 && request->http2.is_answered
        && request->stream->state == AKA_STREAM_FINISHED) {
        request->over_us = aka_loop_now_us;
    }
}

static bool is_stalled(const struct aka_http2_request *request)
{
    return is_open(request) && request->blocked_us
           && aka_loop_now_us - request->blocked_us >= STALL_US;
}

static void give_up(struct aka_http2_request *request)
{
    aka_http2_reset(request->streams->session, &request->http2,
                    AKA_HTTP2_CANCEL);
    aka_http2_cut_off(request->stream, ETIMEDOUT);
    aka_loop_post(&request->streams->held->source);
}

static bool do_others_wait(const struct aka_http2_streams *streams)
{
    uint32_t own = 0;

    AKA_EACH (aka_http2_request, request, &streams->requests) {
        own += request->stream && request->stream->state == AKA_STREAM_QUEUED;
    }
    return aka_slots_total(&aka_gateways.slots, AKA_TALLY_QUEUED) > own;
}

/* The oldest are spared, as the client is likely to read those first. */
static void limit_stalled(struct aka_http2_streams *streams)
{
    int64_t workers_max =
        do_others_wait(streams)
            ? aka_max(aka_gateways.workers / 2, STALLED_WORKERS_MAX)
            : INT64_MAX;
    uint32_t workers = 0;
    uint32_t unopened_workers = 0;
    int64_t unopened_bytes = 0;

    AKA_EACH (aka_http2_request, request, &streams->requests) {
        bool holds_worker;

        if (!is_stalled(request)) {
            continue;
        }
        holds_worker = request->stream->exchange.wait == AKA_WAIT_FOR_ROOM;
        if (request->http2.last_turn == 0
            && aka_http2_block_of(streams->session, &request->http2)
                   == AKA_HTTP2_BLOCKED_ALONE) {
            unopened_workers += holds_worker;
            unopened_bytes += request->stream->output.bytes;
        }
        if (holds_worker && ++workers > workers_max) {
            give_up(request);
        }
    }
    if (unopened_workers > STALLED_WORKERS_MAX
        || unopened_bytes > STALLED_BYTES_MAX) {
        aka_http2_abort(streams->session, "windows that never open");
        aka_loop_post(&streams->held->source);
    }
}

aka_us aka_http2_stalls_review(struct aka_http2_streams *streams)
{
    aka_us due_us = AKA_NEVER;

    AKA_EACH (aka_http2_request, request, &streams->requests) {
        if (!is_open(request)) {
            continue;
        }
        note_progress(request);
        due_us =
            aka_min(aka_min(due_us, body_due_us(request)),
                    aka_min(window_due_us(request), upload_due_us(request)));
        if (request->blocked_us) {
            due_us = aka_min(due_us, aka_max(request->blocked_us + STALL_US,
                                             streams->reviewed_us + REVIEW_US));
        }
    }
    return due_us;
}

void aka_http2_stalls_time_out(struct aka_http2_streams *streams)
{
    AKA_EACH (aka_http2_request, request, &streams->requests) {
        if (!is_open(request)) {
            continue;
        }
        /* A child answers and logs it. The sender of a body of unknown length
         * may only have been waiting for that answer. */
        request->has_timed_out |= body_due_us(request) <= aka_loop_now_us;
        if (window_due_us(request) <= aka_loop_now_us) {
            give_up(request);
        }
        else if (upload_due_us(request) <= aka_loop_now_us) {
            aka_http2_reset(streams->session, &request->http2,
                            AKA_HTTP2_NO_ERROR);
        }
    }
    streams->reviewed_us = aka_loop_now_us;
    limit_stalled(streams);
}
