/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps the Keep-Alive header true to what a connection gets.
 *
 * httpd sets that header and writes it out in one step, so it can only be
 * changed afterwards, in the first brigade: the head and nothing else. */
#include "direct/connection.h"

#include <apr_strings.h>
#include <util_filter.h>

#include "aka/str.h"

static ap_filter_rec_t *header_filter_handle;

/* The header's new value, or NULL for none. */
static const char *new_value(apr_pool_t *p, aka_us timeout_us,
                             const char *stock)
{
    const char *rest = ap_strchr_c(stock, ',');

    return timeout_us == 0
               ? NULL
               : apr_psprintf(p, "timeout=%d%s", (int)(timeout_us / AKA_SECOND),
                              rest ? rest : "");
}

/* Only a very long head takes more than one bucket, and has to be copied. */
static struct aka_str read_head(apr_pool_t *p, apr_bucket_brigade *bb)
{
    apr_bucket *first = APR_BRIGADE_FIRST(bb);
    struct aka_str head = {NULL, 0};
    char *copy = NULL;
    apr_status_t rv;

    if (!APR_BRIGADE_EMPTY(bb) && first == APR_BRIGADE_LAST(bb)) {
        rv = apr_bucket_read(first, &head.text, &head.length, APR_BLOCK_READ);
    }
    else {
        rv = apr_brigade_pflatten(bb, &copy, &head.length, p);
        head.text = copy;
    }
    return rv == APR_SUCCESS ? head : (struct aka_str){NULL, 0};
}

/* The header's line with its CRLF, or one of no length. */
static struct aka_str find_line(struct aka_str head)
{
    const char *end;

    while (head.length > 0 && (end = memchr(head.text, '\n', head.length))) {
        struct aka_str line = {head.text, (size_t)(end + 1 - head.text)};

        if (aka_str_starts(line, "keep-alive:")) {
            return line;
        }
        head = aka_str_after(head, line.length);
    }
    return (struct aka_str){NULL, 0};
}

/* Returns the bucket that followed the line, or NULL if nothing was removed. */
static apr_bucket *remove_line(apr_pool_t *p, apr_bucket_brigade *bb)
{
    struct aka_str head = read_head(p, bb);
    struct aka_str line = find_line(head);
    apr_off_t start = line.length > 0 ? line.text - head.text : 0;
    apr_bucket *b;
    apr_bucket *rest;

    if (start == 0 || apr_brigade_partition(bb, start, &b) != APR_SUCCESS
        || apr_brigade_partition(bb, start + (apr_off_t)line.length, &rest)
               != APR_SUCCESS) {
        return NULL;
    }
    while (b != rest) {
        apr_bucket *next = APR_BUCKET_NEXT(b);

        apr_bucket_delete(b);
        b = next;
    }
    return rest;
}

static void rewrite(request_rec *r, apr_bucket_brigade *bb, const char *value)
{
    apr_bucket *rest = remove_line(r->pool, bb);

    if (rest && value) {
        char *line = apr_pstrcat(r->pool, "Keep-Alive: ", value, CRLF, NULL);
        apr_bucket *b =
            apr_bucket_transient_create(line, strlen(line), bb->bucket_alloc);

        APR_BUCKET_INSERT_BEFORE(rest, b);
        apr_table_setn(r->headers_out, "Keep-Alive", value);
    }
    else if (rest) {
        apr_table_unset(r->headers_out, "Keep-Alive");
    }
}

void aka_keep_alive_header_set(request_rec *r, apr_bucket_brigade *bb,
                               aka_us timeout_us)
{
    const char *stock = apr_table_get(r->headers_out, "Keep-Alive");

    if (stock && r->connection->keepalive == AP_CONN_KEEPALIVE) {
        rewrite(r, bb, new_value(r->pool, timeout_us, stock));
    }
}

static apr_status_t header_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    aka_keep_alive_header_set(f->r, bb, *(const aka_us *)f->ctx);
    ap_remove_output_filter(f);
    return ap_pass_brigade(f->next, bb);
}

void aka_keep_alive_header_limit(request_rec *r, aka_us timeout_us)
{
    if (timeout_us != AKA_NEVER) {
        ap_add_output_filter_handle(
            header_filter_handle,
            apr_pmemdup(r->pool, &timeout_us, sizeof timeout_us), r,
            r->connection);
    }
}

void aka_keep_alive_header_register(void)
{
    header_filter_handle = ap_register_output_filter(
        "AKA_KEEP_ALIVE", header_filter, NULL, AP_FTYPE_TRANSCODE);
}
