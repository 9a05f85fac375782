/* SPDX-License-Identifier: Apache-2.0 */
/* The wait for a request.
 *
 * Setting the socket's timeout would also cut a request line that arrives in
 * pieces. So a filter does the waiting itself, before the first byte, and all
 * reading keeps httpd's own timeouts. */
#include "direct/mpm.h"

#include <http_protocol.h>
#include <util_filter.h>

#include "aka/runtime/delivery.h"

/* Just below mod_ssl, and above the PROXY protocol of mod_remoteip. */
#define RECORDS_FTYPE ((ap_filter_type)(AP_FTYPE_CONNECTION + 6))

#define BLANK_LINE_MAX 2

static ap_filter_rec_t *wait_filter_handle;
static ap_filter_rec_t *records_filter_handle;

/* Returns false once it is plain that the connection is not TLS. */
static bool follow_records(struct aka_tls *tls, apr_bucket_brigade *bb)
{
    for (apr_bucket *b = APR_BRIGADE_FIRST(bb); b != APR_BRIGADE_SENTINEL(bb);
         b = APR_BUCKET_NEXT(b)) {
        const char *bytes;
        apr_size_t length;

        if (APR_BUCKET_IS_METADATA(b)) {
            continue;
        }
        if (apr_bucket_read(b, &bytes, &length, APR_NONBLOCK_READ)
            != APR_SUCCESS) {
            tls->lost = true;
            break;
        }
        aka_tls_feed(tls, bytes, length);
    }
    return !aka_tls_is_absent(tls);
}

static apr_status_t records_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                   ap_input_mode_t mode, apr_read_type_e block,
                                   apr_off_t bytes)
{
    apr_status_t rv = ap_get_brigade(f->next, bb, mode, block, bytes);

    if (rv == APR_SUCCESS && mode != AP_MODE_SPECULATIVE
        && !follow_records(f->ctx, bb)) {
        ap_remove_input_filter(f);
    }
    return rv;
}

bool aka_input_is_empty(const struct aka_direct *conn)
{
    return !conn->c->data_in_input_filters
           && (aka_tls_is_absent(&conn->tls)
               || aka_tls_at_boundary(&conn->tls));
}

static bool has_more_input(conn_rec *c, apr_pool_t *pool)
{
    apr_bucket_brigade *bb = apr_brigade_create(pool, c->bucket_alloc);
    apr_status_t rv = ap_get_brigade(c->input_filters, bb, AP_MODE_SPECULATIVE,
                                     APR_NONBLOCK_READ, 1);
    apr_off_t length = 0;

    apr_brigade_length(bb, 0, &length);
    apr_brigade_destroy(bb);
    return rv == APR_SUCCESS ? length != 0 : !APR_STATUS_IS_EAGAIN(rv);
}

/* httpd looks for more after a response, but not after a blank line. */
static void look_past_line(struct aka_direct *conn, apr_bucket_brigade *line)
{
    /* mod_ssl's buckets point into a buffer that its next read overwrites. */
    for (apr_bucket *b = APR_BRIGADE_FIRST(line);
         b != APR_BRIGADE_SENTINEL(line); b = APR_BUCKET_NEXT(b)) {
        apr_bucket_setaside(b, conn->c->pool);
    }
    conn->c->data_in_input_filters = has_more_input(conn->c, line->p);
}

/* A socket is also readable for a close, or for the stray CRLF that some
 * clients send after a body. Only what is read tells them from a request. */
static void judge_line(struct aka_direct *conn, apr_status_t rv,
                       apr_bucket_brigade *bb)
{
    apr_off_t length = 0;

    if (rv == APR_SUCCESS) {
        apr_brigade_length(bb, 0, &length);
    }
    if (length > 0 && length <= BLANK_LINE_MAX) {
        look_past_line(conn, bb);
        return;
    }
    /* By the time of a close, our own close_notify may have been sent. */
    if (length != 0) {
        aka_delivery_discount(&conn->core, conn->woke_us);
    }
    aka_connection_settle(&conn->core,
                          length != 0 ? AKA_END_REQUEST : AKA_END_CLIENT,
                          conn->woke_us);
}

/* These two are not inline, so that the filter is a mere jump for each header
 * line that passes through it. */
__attribute__((noinline)) static apr_status_t
shake_hands(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct aka_direct *conn = f->ctx;
    apr_status_t rv;

    aka_connection_enter(&conn->core, AKA_HANDSHAKE);
    rv = ap_get_brigade(f->next, bb, AP_MODE_INIT, APR_BLOCK_READ, 0);
    if (aka_connection_state(&conn->core) == AKA_HANDSHAKE) {
        /* After a failure, mod_ssl may have an error page to be read. */
        aka_connection_enter(&conn->core,
                             rv == APR_SUCCESS ? AKA_ACCEPTED : AKA_READING);
    }
    return rv;
}

__attribute__((noinline)) static apr_status_t
read_request_line(ap_filter_t *f, apr_bucket_brigade *bb, apr_off_t bytes)
{
    struct aka_direct *conn = f->ctx;
    bool is_idle = aka_connection_state(&conn->core) == AKA_IDLE;
    apr_status_t rv = APR_SUCCESS;

    if (is_idle && aka_child.ops->wait && aka_input_is_empty(conn)) {
        rv = aka_child.ops->wait(conn);
    }
    if (rv != APR_SUCCESS) {
        return rv;
    }
    rv = ap_get_brigade(f->next, bb, AP_MODE_GETLINE, APR_BLOCK_READ, bytes);
    if (is_idle) {
        judge_line(conn, rv, bb);
    }
    else {
        aka_connection_enter(&conn->core, AKA_READING);
    }
    return rv;
}

static apr_status_t wait_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                ap_input_mode_t mode, apr_read_type_e block,
                                apr_off_t bytes)
{
    const struct aka_direct *conn = f->ctx;
    bool is_first =
        mode == AP_MODE_GETLINE
            ? aka_connection_is_waiting(&conn->core)
            : mode == AP_MODE_INIT
                  && aka_connection_state(&conn->core) == AKA_ACCEPTED;

    if (!is_first || block != APR_BLOCK_READ || !aka_child.is_serving
        || aka_connection_is_off(&conn->core)) {
        return ap_get_brigade(f->next, bb, mode, block, bytes);
    }
    return mode == AP_MODE_INIT ? shake_hands(f, bb)
                                : read_request_line(f, bb, bytes);
}

/* The event MPM has a thread only for a connection that has spoken. */
static void pre_read_request(request_rec *r, conn_rec *c)
{
    struct aka_direct *conn = aka_direct_of(c);

    (void)r;
    if (!conn) {
        return;
    }
    conn->traits = 0;
    if (aka_connection_state(&conn->core) == AKA_RESPONDING
        || (aka_connection_state(&conn->core) == AKA_ACCEPTED
            && aka_child.ops->wait)) {
        conn->woke_us = aka_now_us();
        aka_connection_wait(&conn->core, conn->woke_us);
    }
}

void aka_input_attach(struct aka_direct *conn)
{
    ap_add_input_filter_handle(wait_filter_handle, conn, NULL, conn->c);
    ap_add_input_filter_handle(records_filter_handle, &conn->tls, NULL,
                               conn->c);
}

void aka_input_register(void)
{
    /* Above mod_ssl, so that what it reads is the request. */
    wait_filter_handle = ap_register_input_filter("AKA_WAIT", wait_filter, NULL,
                                                  AP_FTYPE_CONNECTION);
    records_filter_handle = ap_register_input_filter(
        "AKA_RECORDS", records_filter, NULL, RECORDS_FTYPE);
    /* After mod_reqtimeout. */
    ap_hook_pre_read_request(pre_read_request, NULL, NULL, APR_HOOK_LAST);
}
