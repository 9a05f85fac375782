/* SPDX-License-Identifier: Apache-2.0 */
/* httpd's HTTP_IN filter enforces LimitRequestBody and answers Expect, so it
 * stays. It knows a body of unknown length only as chunks, so each DATA record
 * is given to it as one. Trailers go round it, straight into their table.
 *
 *     handler <- trailers_filter <- HTTP_IN <- body_filter <- records */
#include "child/http2.h"

#include <http_core.h>

#include "child/exchange.h"

#define PAUSE_US (3 * AKA_SECOND)

struct aka_http2_body {
    conn_rec *c;
    ap_filter_t *below;
    apr_bucket_brigade *scratch;
    struct aka_field_limits limits;
    bool is_absent;
    bool is_chunked;
    void (*on_end)(void *context);
    void (*on_pause)(void *context);
    void *context;

    /* Of the record under way. A read that would block may stop anywhere. */
    struct aka_record record;
    size_t header_got;
    size_t payload_got;
    char *fields;
    bool has_ended;
    bool is_read; /* up to its Content-Length, which the END may follow */

    apr_bucket_brigade *framing; /* of chunks, which HTTP_IN has yet to read */
};

static ap_filter_rec_t *body_handle;
static ap_filter_rec_t *trailers_handle;

/* Takes up to `wanted` bytes from below, and at least one if it succeeds. */
static apr_status_t take(struct aka_http2_body *body, apr_bucket_brigade *bb,
                         ap_input_mode_t mode, apr_read_type_e block,
                         size_t wanted, size_t *got)
{
    apr_off_t length = 0;
    apr_status_t rv;

    if (block == APR_BLOCK_READ && body->on_pause
        && !aka_child_input_await(aka_exchange_of(body->c), PAUSE_US)) {
        body->on_pause(body->context);
    }
    rv = ap_get_brigade(body->below, body->scratch, mode, block,
                        (apr_off_t)wanted);
    if (rv == APR_SUCCESS) {
        rv = apr_brigade_length(body->scratch, 1, &length);
    }
    if (rv == APR_SUCCESS && length == 0) {
        rv = block == APR_BLOCK_READ ? APR_EOF : APR_EAGAIN;
    }
    if (rv == APR_SUCCESS && bb != body->scratch) {
        APR_BRIGADE_CONCAT(bb, body->scratch);
    }
    *got = (size_t)length;
    return rv;
}

static apr_status_t fill(struct aka_http2_body *body, apr_read_type_e block,
                         void *to, size_t size, size_t *filled)
{
    apr_status_t rv = APR_SUCCESS;

    while (rv == APR_SUCCESS && *filled < size) {
        size_t got = 0;

        rv = take(body, body->scratch, AP_MODE_READBYTES, block, size - *filled,
                  &got);
        if (rv == APR_SUCCESS) {
            rv = apr_brigade_flatten(body->scratch, (char *)to + *filled, &got);
            *filled += got;
        }
        apr_brigade_cleanup(body->scratch);
    }
    return rv;
}

/* Reads a record's header, and its payload too unless that is data. */
static apr_status_t read_record(struct aka_http2_body *body,
                                apr_read_type_e block)
{
    struct aka_record *record = &body->record;
    apr_status_t rv =
        fill(body, block, record, sizeof *record, &body->header_got);

    if (rv != APR_SUCCESS || record->type == AKA_RECORD_DATA) {
        return rv;
    }
    if (!body->fields) {
        body->fields = apr_palloc(body->c->pool, record->length);
    }
    return fill(body, block, body->fields, record->length, &body->payload_got);
}

static void end_record(struct aka_http2_body *body)
{
    body->header_got = body->payload_got = 0;
    body->fields = NULL;
}

static bool is_within_data(const struct aka_http2_body *body)
{
    return body->header_got == sizeof body->record
           && body->record.type == AKA_RECORD_DATA;
}

static apr_status_t begin_record(struct aka_http2_body *body,
                                 apr_read_type_e block)
{
    apr_status_t rv = read_record(body, block);

    if (rv != APR_SUCCESS) {
        return rv;
    }
    body->has_ended = body->record.type != AKA_RECORD_DATA;
    if (!body->is_chunked) {
        return APR_SUCCESS;
    }
    return body->has_ended
               ? apr_brigade_puts(body->framing, NULL, NULL, "0\r\n\r\n")
               : apr_brigade_printf(body->framing, NULL, NULL, "%x\r\n",
                                    body->record.length);
}

static apr_status_t read_data(struct aka_http2_body *body,
                              apr_bucket_brigade *bb, ap_input_mode_t mode,
                              apr_read_type_e block, apr_off_t wanted)
{
    size_t left = body->record.length - body->payload_got;
    size_t got = 0;
    bool is_peek = mode == AP_MODE_SPECULATIVE;
    apr_status_t rv =
        take(body, bb, is_peek ? mode : AP_MODE_READBYTES, block,
             wanted > 0 ? (size_t)aka_min(wanted, (int64_t)left) : left, &got);

    if (rv != APR_SUCCESS || is_peek) {
        return rv;
    }
    body->payload_got += got;
    if (got == left) {
        end_record(body);
    }
    return got == left && body->is_chunked
               ? apr_brigade_puts(body->framing, NULL, NULL, "\r\n")
               : APR_SUCCESS;
}

/* HTTP_IN reads all the framing by the line. */
static apr_status_t read_framing(struct aka_http2_body *body,
                                 apr_bucket_brigade *bb, ap_input_mode_t mode)
{
    return mode == AP_MODE_GETLINE ? apr_brigade_split_line(
               bb, body->framing, APR_BLOCK_READ, HUGE_STRING_LEN)
                                   : APR_ENOTIMPL;
}

static bool has_framing(const struct aka_http2_body *body)
{
    apr_off_t length = 0;

    apr_brigade_length(body->framing, 0, &length);
    return length > 0;
}

static apr_status_t body_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                ap_input_mode_t mode, apr_read_type_e block,
                                apr_off_t wanted)
{
    struct aka_http2_body *body = f->ctx;
    apr_status_t rv = APR_SUCCESS;

    if (mode == AP_MODE_INIT || mode == AP_MODE_EATCRLF) {
        return APR_SUCCESS;
    }
    body->below = f->next;
    if (!has_framing(body) && !body->has_ended && !is_within_data(body)) {
        rv = begin_record(body, block);
    }
    if (rv != APR_SUCCESS) {
        return rv;
    }
    if (has_framing(body)) {
        return read_framing(body, bb, mode);
    }
    return body->has_ended ? APR_EOF : read_data(body, bb, mode, block, wanted);
}

static bool take_trailers(const struct aka_http2_body *body, request_rec *r)
{
    const core_server_config *core =
        ap_get_core_module_config(r->server->module_config);
    struct aka_str fields = {body->fields, body->record.length};

    if (aka_http2_fields_read(r->trailers_in, fields, &body->limits, true)) {
        return false;
    }
    if (core->merge_trailers == AP_MERGE_TRAILERS_ENABLE) {
        r->headers_in =
            apr_table_overlay(r->pool, r->headers_in, r->trailers_in);
    }
    return true;
}

static apr_status_t trailers_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                    ap_input_mode_t mode, apr_read_type_e block,
                                    apr_off_t wanted)
{
    struct aka_http2_body *body = f->ctx;
    apr_status_t rv = ap_get_brigade(f->next, bb, mode, block, wanted);

    if (rv != APR_SUCCESS || APR_BRIGADE_EMPTY(bb)
        || !APR_BUCKET_IS_EOS(APR_BRIGADE_LAST(bb))) {
        return rv;
    }
    ap_remove_input_filter(f);
    /* HTTP_IN stops at a Content-Length, and so just before the END. */
    if (!body->has_ended && !is_within_data(body)) {
        begin_record(body, APR_NONBLOCK_READ);
    }
    if (body->has_ended && !take_trailers(body, f->r)) {
        return APR_ENOSPC;
    }
    body->is_read = true;
    body->on_end(body->context);
    return APR_SUCCESS;
}

struct aka_http2_body *aka_http2_body_open(conn_rec *c,
                                           struct aka_http2_head *head,
                                           struct aka_str *fields)
{
    struct aka_http2_body *body = apr_palloc(c->pool, sizeof *body);

    /* As with mod_http2, a stream has no least rate. Its client may be sending
     * other streams first. */
    ap_remove_input_filter_byhandle(c->input_filters, "reqtimeout");
    ap_remove_output_filter_byhandle(c->output_filters, "reqtimeout");
    *body = (struct aka_http2_body){
        .c = c,
        .below = c->input_filters,
        .scratch = apr_brigade_create(c->pool, c->bucket_alloc),
        .framing = apr_brigade_create(c->pool, c->bucket_alloc)};
    if (read_record(body, APR_BLOCK_READ) != APR_SUCCESS) {
        return NULL;
    }
    ap_assert(body->record.type == AKA_RECORD_HEAD
              && body->record.length >= sizeof *head);
    memcpy(head, body->fields, sizeof *head);
    *fields = (struct aka_str){body->fields + sizeof *head,
                               body->record.length - sizeof *head};
    body->limits = head->limits;
    body->has_ended = body->is_absent = body->record.is_last;
    end_record(body);
    ap_add_input_filter_handle(body_handle, body, NULL, c);
    return body;
}

bool aka_http2_body_has_ended(const struct aka_http2_body *body)
{
    return body->has_ended || body->is_read;
}

void aka_http2_body_watch(struct aka_http2_body *body,
                          void (*on_end)(void *context),
                          void (*on_pause)(void *context), void *context)
{
    body->on_end = on_end;
    body->on_pause = on_pause;
    body->context = context;
}

bool aka_http2_body_is_chunked(const struct aka_http2_body *body)
{
    return body->is_chunked;
}

void aka_http2_body_attach(struct aka_http2_body *body, request_rec *r,
                           bool is_tunnel)
{
    bool lacks_length =
        !is_tunnel && !apr_table_get(r->headers_in, "Content-Length");

    body->is_chunked = lacks_length && !body->is_absent;
    if (body->is_chunked) {
        apr_table_setn(r->headers_in, "Transfer-Encoding", "chunked");
    }
    else if (lacks_length && apr_table_get(r->headers_in, "Content-Type")) {
        apr_table_setn(r->headers_in, "Content-Length", "0");
    }
    /* Of two filters of one type, the one that is added first is above. */
    if (!body->is_absent && !is_tunnel) {
        ap_add_input_filter_handle(trailers_handle, body, r, r->connection);
    }
    ap_add_input_filter_handle(ap_get_input_filter_handle("HTTP_IN"), NULL, r,
                               r->connection);
}

void aka_http2_body_register(void)
{
    body_handle = ap_register_input_filter("AKA_HTTP2_BODY", body_filter, NULL,
                                           AP_FTYPE_CONNECTION);
    trailers_handle = ap_register_input_filter(
        "AKA_HTTP2_TRAILERS", trailers_filter, NULL, AP_FTYPE_PROTOCOL);
}
