/* SPDX-License-Identifier: Apache-2.0 */
/* What the session's files share. */
#ifndef AKA_HTTP2_PRIVATE_H
#define AKA_HTTP2_PRIVATE_H

#include <nghttp2/nghttp2.h>

#include "aka/http2/session.h"

struct aka_http2_session {
    nghttp2_session *library;
    const struct aka_http2_calls *calls;
    void *owner;
    struct aka_http2_head model;
    struct aka_http2_meter meter;
    struct aka_link streams; /* in the order of their ids */
    size_t memory_bytes;
    size_t input_bytes;
    unsigned wide_windows;
    bool is_narrow;
    bool awaits_acknowledgement; /* of a change to that */
    uint64_t turns;
    bool has_unread_output; /* some stream's next record has yet to be read */

    /* The fields that are being received, after room for a head's start. */
    struct {
        char *bytes;
        size_t length;
        size_t size;
        bool is_open;
    } block;

    /* During aka_http2_send(). A stream's turn lasts no longer than that. */
    struct {
        char *next;
        const char *end;
        struct aka_http2_stream *sender;
    } out;

    bool has_announced_close;
    bool has_stopped_accepting;
    bool is_aborted;
    bool is_broken; /* libnghttp2 may not be called again */
    const char *excess;
};

/* memory.c: allocation that the session counts, libnghttp2's included. */
void *aka_http2_resize(struct aka_http2_session *session, void *memory,
                       size_t size);
void aka_http2_free(struct aka_http2_session *session, void *memory);
nghttp2_mem aka_http2_allocator(struct aka_http2_session *session);

/* request.c: from frames to records. */
void aka_http2_request_callbacks(nghttp2_session_callbacks *callbacks);
size_t aka_http2_fields_max(const struct aka_http2_session *session);

/* window.c: call for each frame that libnghttp2 has made, before it is sent. */
void aka_http2_window_announce(const struct aka_http2_session *session,
                               char *frame, size_t length);

/* response.c: from records to frames. Returns whether it has given libnghttp2
 * anything new to send. */
bool aka_http2_response_advance(struct aka_http2_session *session);
void aka_http2_response_callbacks(nghttp2_session_callbacks *callbacks);

/* priority.c: which stream sends the next DATA frame. */
void aka_http2_priority_read(struct aka_http2_stream *stream,
                             const nghttp2_priority_spec *spec,
                             struct aka_str fields);
struct aka_http2_stream *
aka_http2_priority_next(struct aka_http2_session *session);

static inline bool
aka_http2_is_within_data(const struct aka_http2_stream *stream)
{
    return stream->phase == AKA_HTTP2_BODY
           && stream->header_got == sizeof stream->record
           && stream->record.type == AKA_RECORD_DATA
           && stream->record.length > 0;
}

#endif
