/* SPDX-License-Identifier: Apache-2.0 */
#include "http2.h"

#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <string.h>

#include "fatal.h"
#include "site.h"

#define MAX_FIELDS 32
#define WINDOW_BYTES (6 << 20) /* as Chromium's */

struct http2 {
    nghttp2_session *session;
    struct transport *transport;
    struct response *response;
    bool failed;
};

static int on_header(nghttp2_session *session, const nghttp2_frame *frame,
                     const uint8_t *name, size_t name_length,
                     const uint8_t *value, size_t value_length, uint8_t flags,
                     void *context)
{
    struct response *response = ((struct http2 *)context)->response;

    (void)session, (void)frame, (void)name_length, (void)value_length,
        (void)flags;
    response->started = true;
    if (strcmp((const char *)name, ":status") == 0) {
        response->status = (int)strtol((const char *)value, NULL, 10);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream,
                   const uint8_t *data, size_t length, void *context)
{
    (void)session, (void)flags, (void)stream, (void)data;
    ((struct http2 *)context)->response->body_bytes += (int64_t)length;
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream,
                           uint32_t error, void *context)
{
    struct response *response = ((struct http2 *)context)->response;

    (void)session, (void)stream;
    if (error == NGHTTP2_REFUSED_STREAM) {
        response->part = RESPONSE_REFUSED;
    }
    else {
        response->part = error ? RESPONSE_MALFORMED : RESPONSE_COMPLETE;
    }
    return 0;
}

/* Writes what is due in one piece, as a browser would. */
static bool flush(struct http2 *http2)
{
    char output[2 * MAX_REQUEST];
    size_t used = 0;
    const uint8_t *data;
    ssize_t length;

    while ((length = nghttp2_session_mem_send(http2->session, &data)) > 0
           && (size_t)length <= sizeof output - used) {
        memcpy(output + used, data, (size_t)length);
        used += (size_t)length;
    }
    if (length || (used && !transport_write(http2->transport, output, used))) {
        http2->failed = true;
    }
    return !http2->failed;
}

struct http2 *http2_open(struct transport *transport, struct response *response)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES}};
    struct http2 *http2 = allocate(1, sizeof *http2);
    nghttp2_session_callbacks *callbacks;

    http2->transport = transport;
    http2->response = response;
    if (nghttp2_session_callbacks_new(&callbacks)) {
        fatal("nghttp2_session_callbacks_new");
    }
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks,
                                                              on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks,
                                                           on_stream_close);
    if (nghttp2_session_client_new(&http2->session, callbacks, http2)
        || nghttp2_submit_settings(http2->session, 0, settings,
                                   sizeof settings / sizeof *settings)
        || nghttp2_session_set_local_window_size(http2->session, 0, 0,
                                                 WINDOW_BYTES)) {
        fatal("nghttp2_session_client_new");
    }
    nghttp2_session_callbacks_del(callbacks);
    (void)flush(http2);
    return http2;
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name),
                        strlen(value), NGHTTP2_NV_FLAG_NONE};
}

bool http2_request(struct http2 *http2, char *text)
{
    nghttp2_nv fields[MAX_FIELDS];
    size_t count = 0;
    char *rest;
    const char *name;

    fields[count++] = field(":method", strtok_r(text, " ", &rest));
    fields[count++] = field(":path", strtok_r(NULL, " ", &rest));
    fields[count++] = field(":scheme", "https");
    (void)strtok_r(NULL, "\n", &rest);

    /* Host is the first header, so its pseudo-header precedes the others. */
    while (count < MAX_FIELDS && (name = strtok_r(NULL, ":\r\n", &rest))) {
        const char *value = strtok_r(NULL, "\r", &rest);

        if (value && strcmp(name, "Connection") != 0) {
            fields[count++] = field(strcmp(name, "Host") ? name : ":authority",
                                    value + strspn(value, " "));
        }
    }
    return nghttp2_submit_request(http2->session, NULL, fields, count, NULL,
                                  NULL)
               > 0
           && flush(http2);
}

void http2_feed(struct http2 *http2, const char *data, size_t length)
{
    if (nghttp2_session_mem_recv(http2->session, (const uint8_t *)data, length)
        < 0) {
        http2->failed = true;
        http2->response->part = RESPONSE_MALFORMED;
    }
    (void)flush(http2);
}

bool http2_ending(const struct http2 *http2)
{
    return http2->failed
           || !nghttp2_session_check_request_allowed(http2->session);
}

void http2_free(struct http2 *http2)
{
    if (http2) {
        nghttp2_session_del(http2->session);
        free(http2);
    }
}
