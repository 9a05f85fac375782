/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a response into records. httpd writes interim responses to the
 * connection as text, and so do NPH scripts and tunnels their whole head. The
 * final head is therefore left to httpd's HTTP_HEADER filter too, with all its
 * rules and checks, and one reader takes them all apart. Where a head says that
 * the body is chunked, that reader decodes it, as an HTTP/1 client would.
 *
 *     handler -> request_filter -> HTTP_HEADER -> records_filter -> gateway */
#include "child/http2.h"

#include <apr_lib.h>
#include <apr_strings.h>
#include <http_connection.h>
#include <http_protocol.h>
#include <http_request.h>
#include <util_varbuf.h>

#include "aka/policy/client.h"
#include "child/exchange.h"

/* A bucket's length may not fit in a record's. */
#define DATA_MAX (1U << 30)

/* The most memory for a response that is kept back until its upload has ended,
 * and about what a bucket takes beside its bytes. */
#define KEPT_BYTES_MAX (16 << 20)
#define BUCKET_BYTES 256

enum part {
    HEAD,
    BODY,
    OVER
};

/* What the lines between a body's chunks are. */
enum chunking {
    UNCHUNKED,
    SIZES,
    TRAILERS
};

struct aka_http2_response {
    conn_rec *c;
    ap_filter_t *records;
    struct aka_http2_body *body;
    apr_bucket_brigade *out;
    apr_bucket_brigade *kept; /* what is kept back of that, or NULL */
    apr_off_t kept_bytes;
    enum part part;
    enum chunking chunking;
    struct ap_varbuf text; /* of the head or of such a line, so far */
    apr_table_t *trailers;
    bool needs_http1;
    apr_off_t left_bytes; /* of the announced body or chunk, or else below 0 */
};

static ap_filter_rec_t *request_handle;
static ap_filter_rec_t *records_handle;

static void put(struct aka_http2_response *response, struct aka_record record,
                const char *payload)
{
    apr_bucket_alloc_t *list = response->out->bucket_alloc;
    size_t length = sizeof record + (payload ? record.length : 0);
    char *bytes = apr_bucket_alloc(length, list);

    memcpy(bytes, &record, sizeof record);
    if (payload) {
        memcpy(bytes + sizeof record, payload, record.length);
    }
    APR_BRIGADE_INSERT_TAIL(
        response->out,
        apr_bucket_heap_create(bytes, length, apr_bucket_free, list));
    if (record.is_last) {
        response->part = OVER;
    }
}

static void reset(struct aka_http2_response *response, uint32_t error)
{
    if (response->part != OVER) {
        put(response, (struct aka_record){AKA_RECORD_RESET, true, error}, NULL);
    }
}

static bool is_upload_over(const struct aka_http2_response *response)
{
    return aka_http2_body_has_ended(response->body)
           || aka_exchange_of(response->c)->start.is_whole;
}

/* Whether nothing of the response comes after this bucket. A script that has
 * sent all that it announced may mean to work on alone, and an HTTP/1 client
 * would not wait for it either. But that end would stop a client's upload. */
static bool is_last(const struct aka_http2_response *response,
                    apr_bucket_brigade *bb, apr_bucket *b)
{
    do {
        b = APR_BUCKET_NEXT(b);
    } while (b != APR_BRIGADE_SENTINEL(bb) && b->length == 0
             && (!APR_BUCKET_IS_METADATA(b) || APR_BUCKET_IS_FLUSH(b)));
    return !response->trailers && !response->chunking
           && ((response->left_bytes == 0 && is_upload_over(response))
               || (b != APR_BRIGADE_SENTINEL(bb) && APR_BUCKET_IS_EOS(b)));
}

static char *write_field(char *to, struct aka_str name, struct aka_str value)
{
    return aka_field_is_hop_by_hop(name) || aka_str_is(name, "te")
               ? to
               : aka_field_write(
                   to, (struct aka_field){name, aka_field_trimmed(value)});
}

/* Takes a line off the text, which ends with one. */
static struct aka_str next_line(struct aka_str *text)
{
    const char *end = memchr(text->text, '\n', text->length);
    struct aka_str line = {text->text, (size_t)(end - text->text)};

    *text = (struct aka_str){end + 1, text->length - line.length - 1};
    line.length -= line.length > 0 && end[-1] == '\r';
    return line;
}

/* Returns the end of the fields, or NULL if the text is no response's head. */
static char *write_head(char *to, struct aka_str text, bool *is_interim,
                        bool *is_chunked)
{
    struct aka_str line = next_line(&text);
    const char *space = memchr(line.text, ' ', line.length);

    if (!aka_str_starts(line, "http/") || !space
        || space + strlen(" 200") > line.text + line.length) {
        return NULL;
    }
    *is_interim = space[1] == '1';
    to = write_field(to, (struct aka_str){":status", strlen(":status")},
                     (struct aka_str){space + 1, strlen("200")});
    while (text.length > 0 && (line = next_line(&text)).length > 0) {
        struct aka_str name = aka_str_until(&line, ':');

        if (name.length == 0 || !line.text) {
            return NULL;
        }
        *is_chunked |= aka_str_is(name, "transfer-encoding")
                       && aka_str_starts(aka_field_trimmed(line), "chunked");
        if (!*is_chunked || !aka_str_is(name, "content-length")) {
            to = write_field(to, name, line);
        }
    }
    return to;
}

/* The log is written before the gateway has compressed the fields. HPACK leaves
 * little of their names, and about three quarters of their values. */
static void correct_log(const struct aka_http2_response *response,
                        struct aka_str fields)
{
    apr_off_t change = -(apr_off_t)fields.length;
    struct aka_field field;

    while (aka_field_next(&fields, &field)) {
        change += 2 + (apr_off_t)field.value.length * 3 / 4;
    }
    aka_exchange_log_bytes(aka_exchange_of(response->c), 0, change);
}

static void put_head(struct aka_http2_response *response, bool has_no_body)
{
    struct aka_str text = {response->text.buf, response->text.strlen};
    /* The shortest line has three bytes, and takes nine as a field. */
    char *fields = apr_palloc(response->c->pool, 3 * text.length);
    bool is_interim = false;
    bool is_chunked = false;
    const char *end = write_head(fields, text, &is_interim, &is_chunked);

    if (is_chunked) {
        /* A Content-Length may have come first, and would count the framing. */
        end = write_head(fields, text, &is_interim, &is_chunked);
    }
    if (is_chunked && !is_interim && response->left_bytes != 0) {
        response->chunking = SIZES;
        response->left_bytes = 0;
    }
    response->text.strlen = 0;
    if (!end) {
        reset(response, AKA_HTTP2_PROTOCOL_ERROR);
        return;
    }
    correct_log(response, (struct aka_str){fields, (size_t)(end - fields)});
    response->part = is_interim ? HEAD : BODY;
    put(response,
        (struct aka_record){AKA_RECORD_HEAD, has_no_body && !is_interim,
                            (uint32_t)(end - fields)},
        fields);
}

/* How many of these bytes complete the head, or 0 if they do not. */
static size_t find_blank_line(const struct ap_varbuf *head, size_t from)
{
    const char *end = head->buf + head->strlen;

    for (const char *at = head->buf + from;
         (at = memchr(at, '\n', (size_t)(end - at))); at++) {
        const char *before = at - (at > head->buf && at[-1] == '\r');

        if (before > head->buf && before[-1] == '\n') {
            return (size_t)(at + 1 - head->buf) - from;
        }
    }
    return 0;
}

static void take_head(struct aka_http2_response *response,
                      apr_bucket_brigade *bb, apr_bucket *b,
                      struct aka_str bytes)
{
    size_t from = response->text.strlen;
    size_t length;

    ap_varbuf_strmemcat(&response->text, bytes.text, (int)bytes.length);
    length = find_blank_line(&response->text, from);
    if (length > 0) {
        if (length < bytes.length) {
            apr_bucket_split(b, length);
        }
        response->text.strlen = from + length;
        put_head(response, is_last(response, bb, b));
    }
    else if (response->text.strlen > AKA_RESPONSE_FIELDS_MAX) {
        reset(response, AKA_HTTP2_INTERNAL_ERROR);
    }
}

static void put_end(struct aka_http2_response *response)
{
    const apr_array_header_t *array = apr_table_elts(response->trailers);
    int count = response->trailers ? array->nelts : 0;
    struct ap_varbuf fields;

    ap_varbuf_init(response->c->pool, &fields, 0);
    fields.strlen = 0;
    for (int i = 0; i < count; i++) {
        const apr_table_entry_t *entry =
            &APR_ARRAY_IDX(array, i, apr_table_entry_t);
        struct aka_field field = {{entry->key, strlen(entry->key)},
                                  {entry->val, strlen(entry->val)}};
        size_t length = fields.strlen;

        ap_varbuf_grow(&fields, length + aka_field_size(field));
        fields.strlen =
            (size_t)(write_field(fields.buf + length, field.name, field.value)
                     - fields.buf);
    }
    put(response,
        (struct aka_record){AKA_RECORD_END, true, (uint32_t)fields.strlen},
        fields.buf);
}

static void read_chunk_line(struct aka_http2_response *response, char *line)
{
    apr_pool_t *pool = response->c->pool;
    char *rest;

    if (response->chunking == TRAILERS && (rest = strchr(line, ':'))) {
        *rest = '\0';
        if (!response->trailers) {
            response->trailers = apr_table_make(pool, 1);
        }
        apr_table_add(response->trailers, line, rest + 1);
    }
    else if (response->chunking == TRAILERS) {
        response->chunking = UNCHUNKED;
        if (is_upload_over(response)) {
            put_end(response);
        }
    }
    else if (apr_isxdigit(*line)
             && apr_strtoff(&response->left_bytes, line, &rest, 16)
                    == APR_SUCCESS
             && strchr("; \t", *rest)) {
        response->chunking = response->left_bytes > 0 ? SIZES : TRAILERS;
    }
    else if (*line) {
        reset(response, AKA_HTTP2_INTERNAL_ERROR);
    }
}

static void take_chunk_line(struct aka_http2_response *response, apr_bucket *b,
                            struct aka_str bytes)
{
    struct ap_varbuf *text = &response->text;
    struct aka_str part = aka_str_until(&bytes, '\n');

    ap_varbuf_strmemcat(text, part.text, (int)part.length);
    if (text->strlen > AKA_RESPONSE_FIELDS_MAX) {
        reset(response, AKA_HTTP2_INTERNAL_ERROR);
    }
    else if (bytes.text) {
        apr_bucket_split(b, part.length + 1);
        text->buf[text->strlen] = '\0';
        text->buf[strcspn(text->buf, "\r")] = '\0';
        text->strlen = 0;
        read_chunk_line(response, text->buf);
    }
}

/* A response that stops short of its EOS or of its last chunk must not look
 * complete, nor one whose handler or backend has failed. A request's body that
 * proves too large comes too late to change it, as over HTTP/1. */
static void take_metadata(struct aka_http2_response *response, apr_bucket *b)
{
    if (APR_BUCKET_IS_EOS(b) && response->part == BODY
        && response->chunking != SIZES) {
        put_end(response);
    }
    else if (APR_BUCKET_IS_EOS(b) || AP_BUCKET_IS_EOR(b)
             || (AP_BUCKET_IS_ERROR(b)
                 && ((ap_bucket_error *)b->data)->status
                        != HTTP_REQUEST_ENTITY_TOO_LARGE)) {
        reset(response, AKA_HTTP2_INTERNAL_ERROR);
    }
}

static void stop_keeping_back(struct aka_http2_response *response)
{
    APR_BRIGADE_PREPEND(response->out, response->kept);
    response->kept = NULL;
}

static void keep_back(struct aka_http2_response *response)
{
    while (!APR_BRIGADE_EMPTY(response->out)) {
        apr_bucket *b = APR_BRIGADE_FIRST(response->out);

        response->kept_bytes += (apr_off_t)b->length + BUCKET_BYTES;
        if (response->part == OVER || response->kept_bytes > KEPT_BYTES_MAX
            || apr_bucket_setaside(b, response->c->pool) != APR_SUCCESS) {
            stop_keeping_back(response);
            return;
        }
        APR_BUCKET_REMOVE(b);
        APR_BRIGADE_INSERT_TAIL(response->kept, b);
    }
}

static apr_status_t pass(struct aka_http2_response *response)
{
    apr_status_t rv;

    if (response->kept) {
        keep_back(response);
    }
    if (response->kept) {
        return APR_SUCCESS;
    }
    rv = ap_pass_brigade(response->records->next, response->out);
    apr_brigade_cleanup(response->out);
    return rv;
}

static void add_flush(struct aka_http2_response *response)
{
    APR_BRIGADE_INSERT_TAIL(response->out,
                            apr_bucket_flush_create(response->c->bucket_alloc));
}

/* Sends what has waited for the upload: what is kept back, and the end. */
static void release(struct aka_http2_response *response)
{
    if (response->kept) {
        stop_keeping_back(response);
    }
    if (response->part == BODY && response->left_bytes == 0
        && !response->trailers && !response->chunking) {
        put_end(response);
    }
    add_flush(response);
    pass(response);
}

static void on_upload_end(void *context)
{
    struct aka_http2_response *response = context;

    if (response->kept) {
        release(response);
    }
}

/* The sender of a body of unknown length may be waiting for the answer, and a
 * client that has all the announced bytes may be waiting for their end. */
static void on_upload_pause(void *context)
{
    struct aka_http2_response *response = context;

    if (response->kept ? aka_http2_body_is_chunked(response->body)
                       : response->part == BODY && response->left_bytes == 0) {
        release(response);
    }
}

/* What has come so far is sent before a script's pipe is waited for. */
static apr_status_t read_bucket(ap_filter_t *f, apr_bucket *b,
                                struct aka_str *bytes)
{
    struct aka_http2_response *response = f->ctx;
    apr_status_t rv =
        apr_bucket_read(b, &bytes->text, &bytes->length, APR_NONBLOCK_READ);

    if (!APR_STATUS_IS_EAGAIN(rv)) {
        return rv;
    }
    add_flush(response);
    rv = pass(response);
    return rv != APR_SUCCESS ? rv
                             : apr_bucket_read(b, &bytes->text, &bytes->length,
                                               APR_BLOCK_READ);
}

static void begin_data(struct aka_http2_response *response,
                       apr_bucket_brigade *bb, apr_bucket *b)
{
    size_t most = response->left_bytes > 0
                      ? (size_t)aka_min(response->left_bytes, DATA_MAX)
                      : DATA_MAX;

    if (b->length > most) {
        apr_bucket_split(b, most);
    }
    response->left_bytes -= (apr_off_t)b->length;
    put(response,
        (struct aka_record){AKA_RECORD_DATA, is_last(response, bb, b),
                            (uint32_t)b->length},
        NULL);
}

/* Takes the brigade's first bucket, or the first part of it. */
static apr_status_t take_bucket(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct aka_http2_response *response = f->ctx;
    apr_bucket *b = APR_BRIGADE_FIRST(bb);
    bool is_metadata = APR_BUCKET_IS_METADATA(b);
    /* An HTTP/1 client ignores what follows the announced length. */
    bool is_data =
        !is_metadata && response->part == BODY && response->left_bytes != 0;
    bool is_head = !is_metadata && response->part == HEAD;
    bool is_line = !is_metadata && !is_data && response->part == BODY
                   && response->chunking;
    bool is_unread = b->length == (apr_size_t)-1;
    struct aka_str bytes = {"", 0};
    apr_status_t rv = is_head || is_line || (is_data && is_unread)
                          ? read_bucket(f, b, &bytes)
                          : APR_SUCCESS;

    if (rv != APR_SUCCESS) {
        reset(response, AKA_HTTP2_INTERNAL_ERROR);
        return rv;
    }
    if (is_metadata) {
        take_metadata(response, b);
    }
    else if (is_head) {
        take_head(response, bb, b, bytes);
    }
    else if (is_line) {
        take_chunk_line(response, b, bytes);
    }
    else if (is_data && b->length > 0) {
        begin_data(response, bb, b);
    }
    APR_BUCKET_REMOVE(b);
    if (is_metadata || is_data) {
        APR_BRIGADE_INSERT_TAIL(response->out, b);
    }
    else {
        apr_bucket_destroy(b);
    }
    return is_data && is_unread ? pass(response) : APR_SUCCESS;
}

static apr_status_t records_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct aka_http2_response *response = f->ctx;
    apr_status_t rv = APR_SUCCESS;
    bool is_in_body = response->part == BODY;
    apr_status_t passed;

    if (response->needs_http1) {
        reset(response, AKA_HTTP2_HTTP_1_1_REQUIRED);
    }
    while (rv == APR_SUCCESS && !APR_BRIGADE_EMPTY(bb)) {
        rv = take_bucket(f, bb);
    }
    /* mod_http2 keeps no part of a body back, and handlers that stream rely on
     * that. The end of a response is flushed with its request. */
    if (is_in_body && response->part == BODY) {
        add_flush(response);
    }
    passed = pass(response);
    return rv != APR_SUCCESS ? rv : passed;
}

/* A challenge such as NTLM's is for the connection, which streams share.
 * Many libraries do not know HTTP_1_1_REQUIRED, and may want another scheme. So
 * they get the challenge, unless they have begun to answer it. */
static bool needs_http1(const request_rec *r)
{
    return (r->status == HTTP_UNAUTHORIZED
            || r->status == HTTP_PROXY_AUTHENTICATION_REQUIRED)
           && (aka_response_traits(r) & AKA_TRAIT_STOCK)
           && (apr_table_get(r->headers_in, "Sec-Fetch-Mode")
               || (aka_request_traits(r, NULL) & AKA_TRAIT_STOCK));
}

/* Below 0 if it is not known, or if trailers may follow. */
static apr_off_t announced_bytes(const request_rec *r)
{
    const char *text = apr_table_get(r->headers_out, "Content-Length");
    apr_off_t length = -1;

    if (r->header_only || AP_STATUS_IS_HEADER_ONLY(r->status)) {
        return 0;
    }
    if (r->proxyreq || apr_table_get(r->headers_out, "Trailer")) {
        return -1;
    }
    return text && ap_parse_strict_length(&length, text) ? length : -1;
}

/* The client of a body that has yet to be read may have no use for an answer
 * before that. curl 7 and Go stop sending at an error or at the last announced
 * byte, and curl cannot follow a redirect. */
static bool is_uploading(const struct aka_http2_response *response,
                         const request_rec *r)
{
    return !aka_http2_body_has_ended(response->body)
           && (aka_http2_body_is_chunked(response->body)
               || apr_table_get(r->headers_in, "Content-Length"));
}

/* So a response ends only after the upload, in the cases in which it does over
 * HTTP/1. The rest are those such as a 413, and clients that may be waiting:
 * for a 100, or for the answer to a body of unknown length. */
static void await_upload(const struct aka_http2_response *response,
                         request_rec *r)
{
    if (!r->expecting_100 && !aka_http2_body_is_chunked(response->body)
        && !ap_status_drops_connection(r->status)) {
        r->connection->keepalive = AP_CONN_UNKNOWN;
        ap_discard_request_body(r);
    }
}

/* And what a script sends before it may have read the upload is kept back. */
static void begin_keeping_back(struct aka_http2_response *response,
                               request_rec *r)
{
    char fields[32];

    if (r->expecting_100) {
        const char *end = write_field(fields, aka_str_trimmed(":status"),
                                      aka_str_trimmed("100"));

        r->expecting_100 = 0;
        put(response,
            (struct aka_record){AKA_RECORD_HEAD, false,
                                (uint32_t)(end - fields)},
            fields);
        add_flush(response);
        pass(response);
    }
    response->kept =
        apr_brigade_create(response->c->pool, response->c->bucket_alloc);
}

static apr_status_t request_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct aka_http2_response *response = f->ctx;
    request_rec *r = f->r;
    bool is_end =
        !APR_BRIGADE_EMPTY(bb) && APR_BUCKET_IS_EOS(APR_BRIGADE_LAST(bb));

    if (is_end && is_uploading(response, r)) {
        await_upload(response, r);
    }
    /* httpd then neither chunks the response nor reads the rest of the body. */
    r->connection->keepalive = AP_CONN_CLOSE;
    if (response->part == HEAD) {
        response->needs_http1 |= needs_http1(r);
        /* Only chunks that a script frames itself are a coding to undo. */
        if (r->chunked
            || !ap_is_chunked(
                r->pool, apr_table_get(r->headers_out, "Transfer-Encoding"))) {
            apr_table_unset(r->headers_out, "Transfer-Encoding");
        }
        r->chunked = 0;
        apr_table_unset(r->err_headers_out, "Transfer-Encoding");
        response->left_bytes = announced_bytes(r);
        if (!is_end && !response->kept && is_uploading(response, r)
            && !is_upload_over(response)
            && (response->left_bytes >= 0 || !ap_is_HTTP_SUCCESS(r->status))) {
            begin_keeping_back(response, r);
        }
        /* HTTP_HEADER would send a status that it has no phrase for as 500. */
        if (r->status >= HTTP_OK && ap_is_HTTP_VALID_RESPONSE(r->status)) {
            r->status_line =
                apr_pstrcat(r->pool, apr_itoa(r->pool, r->status), " -", NULL);
        }
    }
    if (!apr_is_empty_table(r->trailers_out)) {
        response->trailers = r->trailers_out;
    }
    return ap_pass_brigade(f->next, bb);
}

struct aka_http2_response *aka_http2_response_open(conn_rec *c,
                                                   struct aka_http2_body *body)
{
    struct aka_http2_response *response = apr_palloc(c->pool, sizeof *response);

    *response = (struct aka_http2_response){
        .c = c,
        .body = body,
        .left_bytes = -1,
        .out = apr_brigade_create(c->pool, c->bucket_alloc)};
    ap_varbuf_init(c->pool, &response->text, 512);
    response->text.strlen = 0;
    response->records =
        ap_add_output_filter_handle(records_handle, response, NULL, c);
    aka_http2_body_watch(body, on_upload_end, on_upload_pause, response);
    return response;
}

void aka_http2_response_attach(struct aka_http2_response *response,
                               request_rec *r)
{
    /* Of two filters of one type, the one that is added first is above. */
    ap_remove_output_filter_byhandle(r->output_filters, "HTTP_HEADER");
    ap_add_output_filter_handle(request_handle, response, r, r->connection);
    ap_add_output_filter("HTTP_HEADER", NULL, r, r->connection);
}

void aka_http2_response_require_http1(struct aka_http2_response *response)
{
    response->needs_http1 = true;
}

void aka_http2_response_register(void)
{
    request_handle = ap_register_output_filter(
        "AKA_HTTP2_RESPONSE", request_filter, NULL, AP_FTYPE_PROTOCOL);
    records_handle = ap_register_output_filter(
        "AKA_HTTP2_RECORDS", records_filter, NULL, AP_FTYPE_CONNECTION);
}
