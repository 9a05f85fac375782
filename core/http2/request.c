/* SPDX-License-Identifier: Apache-2.0 */
/* A stream is opened only once its head is whole, so the fields of a connection
 * are gathered in one place, as HTTP/2 lets no frame come between them. */
#include "http2/private.h"

#define BLOCK_SIZE_MIN 1000U

static struct aka_http2_stream *
stream_of(const struct aka_http2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session->library, id);
}

size_t aka_http2_fields_max(const struct aka_http2_session *session)
{
    const struct aka_field_limits *limits = &session->model.limits;

    return (size_t)aka_clamp((int64_t)limits->line_bytes
                                 + 2 * (int64_t)limits->field_bytes,
                             AKA_HTTP2_FIELDS_BYTES, AKA_HTTP2_INPUT_MAX / 2);
}

size_t aka_http2_input_bytes(const struct aka_http2_session *session)
{
    return session->input_bytes;
}

bool aka_http2_is_reading_head(const struct aka_http2_session *session)
{
    return aka_http2_meter_is_in_block(&session->meter);
}

static bool make_room(struct aka_http2_session *session, size_t length)
{
    size_t size = (size_t)aka_max(2 * (int64_t)length, BLOCK_SIZE_MIN);
    char *bytes;

    if (length <= session->block.size) {
        return true;
    }
    bytes = aka_http2_resize(session, session->block.bytes, size);
    if (bytes) {
        session->block.bytes = bytes;
        session->block.size = size;
    }
    return bytes != NULL;
}

static void end_block(struct aka_http2_session *session)
{
    aka_http2_free(session, session->block.bytes);
    memset(&session->block, 0, sizeof session->block);
}

static int begin_headers(nghttp2_session *library, const nghttp2_frame *frame,
                         void *user_data)
{
    struct aka_http2_session *session = user_data;

    (void)library;
    (void)frame;
    end_block(session);
    session->block.is_open = true;
    session->block.length = sizeof(struct aka_http2_head);
    return make_room(session, session->block.length)
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int take_field(nghttp2_session *library, const nghttp2_frame *frame,
                      const uint8_t *name, size_t name_length,
                      const uint8_t *value, size_t value_length, uint8_t flags,
                      void *user_data)
{
    struct aka_http2_session *session = user_data;
    struct aka_field field = {{(const char *)name, name_length},
                              {(const char *)value, value_length}};
    size_t length = session->block.length + aka_field_size(field);

    (void)library;
    (void)frame;
    (void)flags;
    if (!session->block.is_open) {
        return 0;
    }
    if (length > 2 * aka_http2_fields_max(session)) {
        /* A byte of HPACK can stand for 4 kB, which all has to be checked. */
        aka_http2_abort(session, "header bytes");
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    if (!make_room(session, length)) {
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    aka_field_write(session->block.bytes + session->block.length, field);
    session->block.length = length;
    return 0;
}

/* Left to itself, libnghttp2 would drop the field and serve the request. */
static int refuse_field(nghttp2_session *library, const nghttp2_frame *frame,
                        const uint8_t *name, size_t name_length,
                        const uint8_t *value, size_t value_length,
                        uint8_t flags, void *user_data)
{
    (void)library;
    (void)frame;
    (void)name;
    (void)name_length;
    (void)value;
    (void)value_length;
    (void)flags;
    end_block(user_data);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int note_invalid_frame(nghttp2_session *library,
                              const nghttp2_frame *frame, int error,
                              void *user_data)
{
    (void)library;
    (void)frame;
    (void)error;
    end_block(user_data);
    return 0;
}

static void give(struct aka_http2_session *session,
                 struct aka_http2_stream *stream, struct aka_record record,
                 const char *payload)
{
    size_t size = sizeof record + record.length;

    if (stream->is_reset) {
        return;
    }
    if (session->input_bytes + size > AKA_HTTP2_INPUT_MAX) {
        aka_http2_abort(session, "unread requests");
        return;
    }
    session->input_bytes += size;
    stream->input_bytes += size;
    stream->has_whole_request = record.is_last;
    if (!session->calls->input(stream, record,
                               (struct aka_str){payload, record.length})) {
        aka_http2_reset(session, stream, NGHTTP2_REFUSED_STREAM);
        aka_http2_input_taken(session, stream, 0, 0);
    }
}

static struct aka_str fields_of(const struct aka_http2_session *session)
{
    return (struct aka_str){
        session->block.bytes + sizeof(struct aka_http2_head),
        session->block.length - sizeof(struct aka_http2_head)};
}

static void open_stream(struct aka_http2_session *session,
                        const nghttp2_frame *frame)
{
    struct aka_http2_stream *stream = session->calls->open(session->owner);
    struct aka_http2_head head = session->model;
    size_t max = aka_http2_fields_max(session);

    stream->id = frame->hd.stream_id;
    aka_link_before(&session->streams, &stream->link);
    nghttp2_session_set_stream_user_data(session->library, stream->id, stream);
    aka_http2_priority_read(stream, &frame->headers.pri_spec,
                            fields_of(session));
    head.stream_id = (uint32_t)stream->id;
    head.wire_bytes =
        (uint32_t)(sizeof session->meter.header + frame->hd.length);
    head.is_truncated = session->block.length > max;
    memcpy(session->block.bytes, &head, sizeof head);
    give(session, stream,
         (struct aka_record){
             AKA_RECORD_HEAD, frame->hd.flags & NGHTTP2_FLAG_END_STREAM,
             (uint32_t)(head.is_truncated ? max : session->block.length)},
         session->block.bytes);
}

static void end_request(struct aka_http2_session *session,
                        struct aka_http2_stream *stream,
                        struct aka_str trailers)
{
    give(session, stream,
         (struct aka_record){AKA_RECORD_END, true, (uint32_t)trailers.length},
         trailers.text);
}

static void take_headers(struct aka_http2_session *session,
                         const nghttp2_frame *frame)
{
    struct aka_http2_stream *stream = stream_of(session, frame->hd.stream_id);

    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        open_stream(session, frame);
    }
    else if (stream) {
        end_request(session, stream, fields_of(session));
    }
}

static int take_frame(nghttp2_session *library, const nghttp2_frame *frame,
                      void *user_data)
{
    struct aka_http2_session *session = user_data;
    struct aka_http2_stream *stream = stream_of(session, frame->hd.stream_id);
    uint8_t type = frame->hd.type;

    (void)library;
    if (session->is_aborted) {
        return 0;
    }
    if (type == NGHTTP2_HEADERS && session->block.is_open) {
        take_headers(session, frame);
        end_block(session);
    }
    else if (type == NGHTTP2_DATA && stream
             && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) {
        end_request(session, stream, (struct aka_str){"", 0});
    }
    else if (type == NGHTTP2_PRIORITY && stream) {
        aka_http2_priority_read(stream, &frame->priority.pri_spec,
                                (struct aka_str){"", 0});
    }
    else if (type == NGHTTP2_SETTINGS && (frame->hd.flags & NGHTTP2_FLAG_ACK)) {
        session->awaits_acknowledgement = false;
    }
    else if (type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK)
             && session->has_announced_close) {
        aka_http2_stop_accepting(session);
    }
    return 0;
}

/* The connection's window is given back at once, so that an upload which waits
 * for a child holds up no other. */
static int take_data(nghttp2_session *library, uint8_t flags, int32_t id,
                     const uint8_t *data, size_t length, void *user_data)
{
    struct aka_http2_session *session = user_data;
    struct aka_http2_stream *stream = stream_of(session, id);

    (void)flags;
    nghttp2_session_consume_connection(library, length);
    if (stream && length > 0 && !session->is_aborted) {
        stream->window_bytes += length;
        give(session, stream,
             (struct aka_record){AKA_RECORD_DATA, false, (uint32_t)length},
             (const char *)data);
    }
    return 0;
}

void aka_http2_request_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks,
                                                            begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, take_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks,
                                                             refuse_field);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(
        callbacks, note_invalid_frame);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, take_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks,
                                                              take_data);
}
