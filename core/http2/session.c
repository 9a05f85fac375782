/* SPDX-License-Identifier: Apache-2.0 */
#include "http2/private.h"

#include <stdlib.h>

/* It is given back at once, so it bounds only what is on its way: what can
 * still come after the streams' windows have been narrowed. */
#define CONNECTION_WINDOW (512 << 10)

static void forget(struct aka_http2_session *session,
                   struct aka_http2_stream *stream)
{
    aka_unlink(&stream->link);
    session->out.sender = NULL;
    aka_http2_free(session, stream->fields);
    stream->fields = NULL;
    stream->phase = AKA_HTTP2_DONE;
    session->input_bytes -= stream->input_bytes;
    session->wide_windows -= stream->has_wide_window;
    session->calls->close(stream);
}

static int close_stream(nghttp2_session *library, int32_t id, uint32_t error,
                        void *user_data)
{
    struct aka_http2_stream *stream =
        nghttp2_session_get_stream_user_data(library, id);

    (void)error;
    if (stream) {
        nghttp2_session_set_stream_user_data(library, id, NULL);
        forget(user_data, stream);
    }
    return 0;
}

static int note_sent(nghttp2_session *library, const nghttp2_frame *frame,
                     void *user_data)
{
    struct aka_http2_stream *stream;

    (void)user_data;
    if ((frame->hd.type != NGHTTP2_DATA && frame->hd.type != NGHTTP2_HEADERS)
        || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) {
        return 0;
    }
    stream = nghttp2_session_get_stream_user_data(library, frame->hd.stream_id);
    if (stream) {
        stream->is_answered = true;
    }
    return 0;
}

/* Such as fields that are too large. The stream would stay open for ever. */
static int note_not_sent(nghttp2_session *library, const nghttp2_frame *frame,
                         int error, void *user_data)
{
    (void)error;
    (void)user_data;
    if (frame->hd.type == NGHTTP2_HEADERS
        && nghttp2_session_get_stream_user_data(library, frame->hd.stream_id)) {
        nghttp2_submit_rst_stream(library, 0, frame->hd.stream_id,
                                  NGHTTP2_INTERNAL_ERROR);
    }
    return 0;
}

static bool create_library(struct aka_http2_session *session)
{
    nghttp2_mem allocator = aka_http2_allocator(session);
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    bool is_made = nghttp2_session_callbacks_new(&callbacks) == 0
                   && nghttp2_option_new(&option) == 0;

    if (is_made) {
        aka_http2_request_callbacks(callbacks);
        aka_http2_response_callbacks(callbacks);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks,
                                                               close_stream);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks,
                                                             note_sent);
        nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks,
                                                                 note_not_sent);
        nghttp2_option_set_no_auto_window_update(option, 1);
        nghttp2_option_set_no_closed_streams(option, 1);
        nghttp2_option_set_max_send_header_block_length(
            option, (size_t)2 * AKA_RESPONSE_FIELDS_MAX);
#if NGHTTP2_VERSION_NUM >= 0x013200
        /* As mod_http2 does. The child trims the values. */
        nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option,
                                                                         1);
#endif
        is_made = nghttp2_session_server_new3(&session->library, callbacks,
                                              session, option, &allocator)
                  == 0;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(option);
    return is_made;
}

static bool greet(struct aka_http2_session *session)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, AKA_HTTP2_STREAMS_MAX},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, AKA_HTTP2_WINDOW}};

    return nghttp2_submit_settings(session->library, 0, settings,
                                   AKA_COUNT_OF(settings))
               == 0
           && nghttp2_session_set_local_window_size(session->library, 0, 0,
                                                    CONNECTION_WINDOW)
                  == 0;
}

struct aka_http2_session *aka_http2_create(const struct aka_http2_calls *calls,
                                           void *owner,
                                           const struct aka_http2_head *model)
{
    struct aka_http2_session *session = malloc(sizeof *session);

    if (!session) {
        return NULL;
    }
    *session = (struct aka_http2_session){
        .calls = calls, .owner = owner, .model = *model};
    aka_list_init(&session->streams);
    if (!create_library(session) || !greet(session)) {
        aka_http2_destroy(session);
        return NULL;
    }
    return session;
}

void aka_http2_destroy(struct aka_http2_session *session)
{
    AKA_EACH (aka_http2_stream, stream, &session->streams) {
        forget(session, stream);
    }
    nghttp2_session_del(session->library);
    aka_http2_free(session, session->block.bytes);
    free(session);
}

static void terminate(struct aka_http2_session *session, uint32_t error)
{
    if (!session->is_aborted && !session->is_broken) {
        nghttp2_session_terminate_session(session->library, error);
    }
    session->is_aborted = true;
}

void aka_http2_abort(struct aka_http2_session *session, const char *excess)
{
    session->excess = session->is_aborted ? session->excess : excess;
    terminate(session, excess ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_NO_ERROR);
}

const char *aka_http2_excess(const struct aka_http2_session *session)
{
    return session->excess;
}

void aka_http2_receive(struct aka_http2_session *session, struct aka_str bytes,
                       aka_us now_us)
{
    const char *excess;
    ssize_t taken;

    if (session->is_aborted || session->is_broken) {
        return;
    }
    excess = aka_http2_meter_read(&session->meter, bytes,
                                  2 * aka_http2_fields_max(session), now_us);
    if (excess) {
        aka_http2_abort(session, excess);
        return;
    }
    taken = nghttp2_session_mem_recv(session->library,
                                     (const uint8_t *)bytes.text, bytes.length);
    if (taken == NGHTTP2_ERR_BAD_CLIENT_MAGIC) {
        terminate(session, NGHTTP2_PROTOCOL_ERROR);
    }
    else if (taken == NGHTTP2_ERR_NOMEM
             || taken == NGHTTP2_ERR_CALLBACK_FAILURE) {
        session->is_broken = true;
    }
    else if (taken < 0) {
        /* One of the library's own limits, which leave it able to send. */
        aka_http2_abort(session, "frames");
    }
    else if (session->meter.has_sent_after_reset) {
        nghttp2_submit_rst_stream(session->library, 0,
                                  (int32_t)session->meter.reset_stream_id,
                                  NGHTTP2_STREAM_CLOSED);
        session->meter.reset_stream_id = 0;
        session->meter.has_sent_after_reset = false;
    }
}

/* Returns false if libnghttp2 had nothing to send. It writes DATA in place. */
static bool send_frame(struct aka_http2_session *session)
{
    const char *before = session->out.next;
    const uint8_t *frame = NULL;
    ssize_t length = nghttp2_session_mem_send(session->library, &frame);

    session->is_broken = length < 0 || (size_t)length > AKA_HTTP2_FRAME_MAX;
    if (length > 0 && !session->is_broken) {
        memcpy(session->out.next, frame, (size_t)length);
        aka_http2_window_announce(session, session->out.next, (size_t)length);
        session->out.next += length;
    }
    return session->out.next != before;
}

size_t aka_http2_send(struct aka_http2_session *session, char *to, size_t size)
{
    session->out.next = to;
    session->out.end = to + size;
    session->out.sender = NULL;
    while (!session->is_broken
           && session->out.next + AKA_HTTP2_FRAME_HEADER_BYTES
                  < session->out.end
           && (send_frame(session)
               || (!session->is_aborted && !session->is_broken
                   && aka_http2_response_advance(session)))) {
    }
    return (size_t)(session->out.next - to);
}

bool aka_http2_is_over(const struct aka_http2_session *session)
{
    return session->is_broken || session->is_aborted
           || (!nghttp2_session_want_read(session->library)
               && !nghttp2_session_want_write(session->library));
}

void aka_http2_announce_close(struct aka_http2_session *session)
{
    if (!session->has_announced_close && !session->is_broken) {
        session->has_announced_close = true;
        nghttp2_submit_shutdown_notice(session->library);
        nghttp2_submit_ping(session->library, 0, NULL);
    }
}

void aka_http2_stop_accepting(struct aka_http2_session *session)
{
    if (!session->has_stopped_accepting && !session->is_broken) {
        session->has_announced_close = session->has_stopped_accepting = true;
        nghttp2_submit_goaway(
            session->library, 0,
            nghttp2_session_get_last_proc_stream_id(session->library),
            NGHTTP2_NO_ERROR, NULL, 0);
    }
}

void aka_http2_reset(struct aka_http2_session *session,
                     struct aka_http2_stream *stream, uint32_t error)
{
    if (!stream->is_reset && !session->is_broken) {
        nghttp2_submit_rst_stream(session->library, 0, stream->id, error);
    }
    stream->is_reset = true;
    stream->phase = AKA_HTTP2_DONE;
    stream->may_have_output = false;
}
