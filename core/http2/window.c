/* SPDX-License-Identifier: Apache-2.0 */
/* The windows that the client is given for its uploads.
 *
 * Only the client is told when they shrink. libnghttp2 would enforce that from
 * the acknowledgement on, and Chromium sends that ahead of DATA which it has
 * already queued. So libnghttp2 submits the usual size, and the number is
 * changed on its way out. */
#include "http2/private.h"

#include <arpa/inet.h>

/* A SETTINGS frame with one entry: an id, and then the value. */
#define ONE_SETTING_BYTES                                                      \
    (AKA_HTTP2_FRAME_HEADER_BYTES + sizeof(uint16_t) + sizeof(uint32_t))

static uint32_t initial_size(const struct aka_http2_session *session)
{
    return session->is_narrow ? AKA_HTTP2_NARROW_WINDOW : AKA_HTTP2_WINDOW;
}

void aka_http2_set_narrow(struct aka_http2_session *session, bool is_narrow)
{
    static const nghttp2_settings_entry usual = {
        NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, AKA_HTTP2_WINDOW};

    /* libnghttp2 keeps each SETTINGS until the client has acknowledged it. */
    if (is_narrow != session->is_narrow && !session->awaits_acknowledgement
        && !session->is_broken) {
        session->is_narrow = is_narrow;
        session->awaits_acknowledgement = true;
        nghttp2_submit_settings(session->library, 0, &usual, 1);
    }
}

void aka_http2_window_announce(const struct aka_http2_session *session,
                               char *frame, size_t length)
{
    const uint32_t value = htonl(initial_size(session));

    if (length == ONE_SETTING_BYTES && frame[3] == NGHTTP2_SETTINGS) {
        memcpy(frame + length - sizeof value, &value, sizeof value);
    }
}

bool aka_http2_is_full(const struct aka_http2_session *session,
                       const struct aka_http2_stream *stream)
{
    /* Padding uses a window up as well, and only libnghttp2 counts that. */
    return nghttp2_session_get_stream_local_window_size(session->library,
                                                        stream->id)
           <= (int32_t)(AKA_HTTP2_WINDOW - initial_size(session));
}

/* An upload that has a child keeps a worker, so it is never slowed down.
 * Returns how much its window grows. */
static uint32_t widen(struct aka_http2_session *session,
                      struct aka_http2_stream *stream, unsigned wide_max)
{
    uint32_t size = initial_size(session) + stream->added_window_bytes;
    uint32_t wanted;

    if (!stream->has_wide_window && !session->is_narrow
        && session->wide_windows < wide_max
        && session->wide_windows < AKA_HTTP2_WIDE_WINDOWS_MAX) {
        stream->has_wide_window = true;
        session->wide_windows++;
        nghttp2_session_set_local_window_size(session->library, 0, 0,
                                              2 * AKA_HTTP2_WIDE_WINDOW);
    }
    wanted = stream->has_wide_window ? AKA_HTTP2_WIDE_WINDOW : AKA_HTTP2_WINDOW;
    wanted = wanted > size ? wanted - size : 0;
    stream->added_window_bytes += wanted;
    return wanted;
}

void aka_http2_input_taken(struct aka_http2_session *session,
                           struct aka_http2_stream *stream, size_t left_bytes,
                           unsigned wide_max)
{
    size_t freed = stream->window_bytes > left_bytes
                       ? stream->window_bytes - left_bytes
                       : 0;

    session->input_bytes -= stream->input_bytes - left_bytes;
    stream->input_bytes = left_bytes;
    if (freed == 0 || stream->has_whole_request || stream->is_reset
        || session->is_broken) {
        return;
    }
    /* At once. libnghttp2 would wait for half of the usual window. */
    stream->window_bytes -= freed;
    nghttp2_submit_window_update(
        session->library, 0, stream->id,
        (int32_t)(freed + widen(session, stream, wide_max)));
}
