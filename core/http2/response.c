/* SPDX-License-Identifier: Apache-2.0 */
/* Under mpm_itk a tenant's code can write any records. A bad one resets its own
 * stream, and no field reaches libnghttp2 unchecked. */
#include "http2/private.h"

#define FIELDS_ON_STACK 32U

static void fail(struct aka_http2_session *session,
                 struct aka_http2_stream *stream)
{
    aka_http2_reset(session, stream, NGHTTP2_INTERNAL_ERROR);
}

/* Returns how many bytes have come. */
static size_t pull(struct aka_http2_session *session,
                   struct aka_http2_stream *stream, char *to, size_t size)
{
    ssize_t got = session->calls->output(stream, to, size);

    if (got < 0) {
        fail(session, stream);
    }
    stream->may_have_output = got > 0;
    return (size_t)aka_max(got, 0);
}

static bool fill(struct aka_http2_session *session,
                 struct aka_http2_stream *stream, void *to, size_t size,
                 size_t *filled)
{
    while (*filled < size && stream->may_have_output) {
        *filled += pull(session, stream, (char *)to + *filled, size - *filled);
    }
    return *filled == size;
}

static void end_record(struct aka_http2_session *session,
                       struct aka_http2_stream *stream)
{
    aka_http2_free(session, stream->fields);
    stream->fields = NULL;
    stream->header_got = stream->payload_got = 0;
}

/* Reads a record's header, and its payload too if that is fields. */
static bool read_record(struct aka_http2_session *session,
                        struct aka_http2_stream *stream)
{
    const struct aka_record *record = &stream->record;

    if (!fill(session, stream, &stream->record, sizeof *record,
              &stream->header_got)) {
        return false;
    }
    if (record->type != AKA_RECORD_HEAD && record->type != AKA_RECORD_END) {
        return true;
    }
    if (!stream->fields && record->length <= AKA_RESPONSE_FIELDS_MAX) {
        stream->fields = aka_http2_resize(session, NULL, record->length);
    }
    if (!stream->fields) {
        fail(session, stream);
        return false;
    }
    return fill(session, stream, stream->fields, record->length,
                &stream->payload_got);
}

/* The status, or 0 if the field is none that HTTP/2 can carry. */
static int status_of(struct aka_field field)
{
    const char *digits = field.value.text;

    if (!aka_str_is(field.name, ":status") || field.value.length != 3
        || !aka_is_digit(digits[0]) || !aka_is_digit(digits[1])
        || !aka_is_digit(digits[2]) || digits[0] == '0'
        || aka_str_is(field.value, "101")) {
        return 0;
    }
    return (digits[0] - '0') * 100 + (digits[1] - '0') * 10 + digits[2] - '0';
}

static bool is_regular(const nghttp2_nv *pair)
{
    return pair->namelen > 0 && pair->name[0] != ':'
           && nghttp2_check_header_name(pair->name, pair->namelen)
           && nghttp2_check_header_value(pair->value, pair->valuelen);
}

/* Returns false if any field is malformed. Names are put in lower case. */
static bool list_fields(struct aka_str fields, nghttp2_nv *pairs,
                        bool has_status)
{
    struct aka_field field;

    for (size_t i = 0; aka_field_next(&fields, &field); i++) {
        pairs[i] = (nghttp2_nv){(uint8_t *)field.name.text,
                                (uint8_t *)field.value.text, field.name.length,
                                field.value.length, NGHTTP2_NV_FLAG_NONE};
        for (size_t at = 0; at < field.name.length; at++) {
            pairs[i].name[at] = (uint8_t)aka_lower(field.name.text[at]);
        }
        if (!(has_status && i == 0) && !is_regular(&pairs[i])) {
            return false;
        }
    }
    return fields.length == 0;
}

static size_t count_fields(struct aka_str fields)
{
    struct aka_field field;
    size_t count = 0;

    while (aka_field_next(&fields, &field)) {
        count++;
    }
    return count;
}

static ssize_t read_data(nghttp2_session *library, int32_t id, uint8_t *to,
                         size_t size, uint32_t *flags,
                         nghttp2_data_source *source, void *user_data);

static int submit(struct aka_http2_session *session,
                  struct aka_http2_stream *stream, int status,
                  const nghttp2_nv *pairs, size_t count)
{
    const nghttp2_data_provider body = {.read_callback = read_data};

    if (stream->record.type == AKA_RECORD_END) {
        stream->phase = AKA_HTTP2_DONE;
        return count > 0 ? nghttp2_submit_trailer(session->library, stream->id,
                                                  pairs, count)
                         : 0;
    }
    if (status < 200) {
        return nghttp2_submit_headers(session->library, 0, stream->id, NULL,
                                      pairs, count, NULL);
    }
    aka_http2_meter_answered(&session->meter);
    stream->phase = stream->record.is_last ? AKA_HTTP2_DONE : AKA_HTTP2_BODY;
    return nghttp2_submit_response(session->library, stream->id, pairs, count,
                                   stream->record.is_last ? NULL : &body);
}

/* Gives libnghttp2 a HEAD or an END. Returns false if it has reset the stream.
 */
static bool submit_fields(struct aka_http2_session *session,
                          struct aka_http2_stream *stream)
{
    const struct aka_str fields = {stream->fields, stream->record.length};
    bool is_head = stream->record.type == AKA_RECORD_HEAD;
    size_t count = count_fields(fields);
    nghttp2_nv few[FIELDS_ON_STACK];
    nghttp2_nv *pairs =
        count <= FIELDS_ON_STACK
            ? few
            : aka_http2_resize(session, NULL, count * sizeof *pairs);
    struct aka_str rest = fields;
    struct aka_field first;
    int status =
        is_head && aka_field_next(&rest, &first) ? status_of(first) : 0;
    bool is_done = pairs && (status || !is_head)
                   && list_fields(fields, pairs, is_head)
                   && submit(session, stream, status, pairs, count) == 0;

    if (pairs != few) {
        aka_http2_free(session, pairs);
    }
    if (!is_done) {
        aka_http2_reset(session, stream, NGHTTP2_PROTOCOL_ERROR);
    }
    end_record(session, stream);
    return is_done;
}

static bool is_expected(const struct aka_http2_stream *stream)
{
    const struct aka_record *record = &stream->record;

    if (stream->phase == AKA_HTTP2_HEAD) {
        return record->type == AKA_RECORD_HEAD;
    }
    return record->type == AKA_RECORD_END || aka_http2_is_within_data(stream);
}

/* Whether a whole header has been read that may come at this point. */
static bool begin_record(struct aka_http2_session *session,
                         struct aka_http2_stream *stream)
{
    if (stream->phase == AKA_HTTP2_DONE || !read_record(session, stream)) {
        return false;
    }
    if (!is_expected(stream)) {
        aka_http2_reset(session, stream,
                        stream->record.type == AKA_RECORD_RESET
                            ? stream->record.length
                            : NGHTTP2_INTERNAL_ERROR);
    }
    return stream->phase != AKA_HTTP2_DONE;
}

/* Fills a frame from as many DATA records as have come. */
static size_t gather(struct aka_http2_session *session,
                     struct aka_http2_stream *stream, char *to, size_t size,
                     uint32_t *flags)
{
    const struct aka_record *record = &stream->record;
    size_t length = 0;

    while (aka_http2_is_within_data(stream) && stream->may_have_output
           && length < size) {
        size_t got = pull(
            session, stream, to + length,
            (size_t)aka_min((int64_t)(size - length),
                            (int64_t)(record->length - stream->payload_got)));

        length += got;
        stream->payload_got += got;
        if (stream->payload_got < record->length) {
            continue;
        }
        end_record(session, stream);
        if (record->is_last) {
            stream->phase = AKA_HTTP2_DONE;
            *flags |= NGHTTP2_DATA_FLAG_EOF;
        }
        else if (fill(session, stream, &stream->record, sizeof *record,
                      &stream->header_got)
                 && !aka_http2_is_within_data(stream)) {
            /* A reset has to wait until this frame has gone. */
            session->has_unread_output = true;
            break;
        }
    }
    return length;
}

static bool is_at_end(const struct aka_http2_stream *stream)
{
    return stream->phase == AKA_HTTP2_BODY && stream->fields
           && stream->record.type == AKA_RECORD_END
           && stream->payload_got == stream->record.length;
}

static ssize_t read_data(nghttp2_session *library, int32_t id, uint8_t *to,
                         size_t size, uint32_t *flags,
                         nghttp2_data_source *source, void *user_data)
{
    struct aka_http2_session *session = user_data;
    struct aka_http2_stream *stream =
        nghttp2_session_get_stream_user_data(library, id);
    size_t length = 0;

    (void)to;
    (void)source;
    if (is_at_end(stream)) {
        uint32_t trailed = stream->record.length > 0
                               ? NGHTTP2_DATA_FLAG_NO_END_STREAM
                               : NGHTTP2_DATA_FLAG_NONE;

        *flags |= NGHTTP2_DATA_FLAG_EOF | trailed;
        return submit_fields(session, stream) ? 0 : NGHTTP2_ERR_DEFERRED;
    }
    if (stream == aka_http2_priority_next(session)) {
        char *payload = session->out.next + AKA_HTTP2_FRAME_HEADER_BYTES;

        length = gather(
            session, stream, payload,
            (size_t)aka_min((int64_t)size, session->out.end - payload), flags);
    }
    if (length == 0) {
        stream->is_deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    stream->last_turn = ++session->turns;
    aka_http2_meter_sent_data(&session->meter, length);
    return (ssize_t)length;
}

/* Puts the header before the payload that read_data() has just written. The
 * pause has libnghttp2 return, so that the room is looked at again. */
static int send_data(nghttp2_session *library, nghttp2_frame *frame,
                     const uint8_t *header, size_t length,
                     nghttp2_data_source *source, void *user_data)
{
    struct aka_http2_session *session = user_data;

    (void)library;
    (void)frame;
    (void)source;
    memcpy(session->out.next, header, AKA_HTTP2_FRAME_HEADER_BYTES);
    session->out.next += AKA_HTTP2_FRAME_HEADER_BYTES + length;
    return NGHTTP2_ERR_PAUSE;
}

void aka_http2_response_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_data);
}

static bool resume(struct aka_http2_session *session,
                   struct aka_http2_stream *stream)
{
    if (!stream || !stream->is_deferred) {
        return false;
    }
    stream->is_deferred = false;
    nghttp2_session_resume_data(session->library, stream->id);
    return true;
}

/* Acts on the stream's next record, unless that is data and waits for its turn.
 */
static void read_ahead(struct aka_http2_session *session,
                       struct aka_http2_stream *stream)
{
    if (begin_record(session, stream)
        && stream->record.type == AKA_RECORD_HEAD) {
        submit_fields(session, stream);
        /* The next record is read once this one has gone. A reset would
         * overtake it, and interim responses could pile up without end. */
        session->has_unread_output = true;
    }
    else if (is_at_end(stream)) {
        resume(session, stream);
    }
}

bool aka_http2_response_advance(struct aka_http2_session *session)
{
    if (!session->has_unread_output) {
        return resume(session, aka_http2_priority_next(session));
    }
    session->has_unread_output = false;
    session->out.sender = NULL;
    AKA_EACH (aka_http2_stream, stream, &session->streams) {
        if (stream->may_have_output) {
            read_ahead(session, stream);
        }
    }
    return true;
}

void aka_http2_output_ready(struct aka_http2_session *session,
                            struct aka_http2_stream *stream)
{
    stream->may_have_output = true;
    session->has_unread_output = true;
}
