/* The wait for the next request.
 *
 * Setting the socket's timeout would also cut a request line that arrives in
 * pieces. So a filter does the waiting itself, before the first byte, and all
 * reading keeps httpd's own timeouts. */
#include "connection.h"

#include <errno.h>

#include <http_protocol.h>
#include <util_filter.h>

#include "aka/os/socket.h"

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

bool aka_input_is_empty(const conn_rec *c, const struct aka_connection *conn)
{
    return !c->data_in_input_filters
           && (aka_tls_is_absent(&conn->tls)
               || aka_tls_at_boundary(&conn->tls));
}

/* Returns APR_TIMEUP if the connection is to be closed. */
static apr_status_t wait_for_request(conn_rec *c, struct aka_connection *conn)
{
    struct pollfd fds[] = {{conn->fd, POLLIN, 0}};
    struct aka_poll request = {.fd = conn->fd, .fds = fds, .count = 1};
    struct aka_tenancy *tenancy = &conn->tenancy;
    struct aka_wait wait = {0};
    apr_interval_time_t stock_us = 0;
    aka_us now_us = aka_now_us();
    enum aka_wake wake;

    apr_socket_timeout_get(conn->socket, &stock_us);
    request.until_us = stock_us < 0 ? AKA_NEVER : now_us + stock_us;
    if (!conn->after_blank) {
        aka_tenancy_idle(tenancy, now_us);
    }
    do {
        wake = aka_wait_poll(&wait, conn->host, tenancy, &request, &now_us);
    } while (wake == AKA_WAKE_ERROR && errno == EINTR);
    aka_wait_leave(&wait, conn->host, tenancy);
    conn->woke_us = now_us;

    if (wake == AKA_WAKE_END) {
        aka_connection_cut(c, conn, now_us);
        return APR_TIMEUP;
    }
    if (wake == AKA_WAKE_TIMEOUT) {
        aka_tenancy_settle(tenancy, AKA_CUT, false, now_us);
        conn->ended_idle = !aka_socket_has_unacknowledged(conn->fd);
        return APR_TIMEUP;
    }
    /* Saves APR from polling again before it reads. */
    apr_socket_opt_set(conn->socket, APR_INCOMPLETE_READ, 0);
    return APR_SUCCESS;
}

/* httpd looks for pipelined data after a response, but not after an empty
 * line, which may have come in one packet with the request. */
static bool follows_at_once(ap_filter_t *f, apr_bucket_brigade *bb)
{
    apr_status_t rv =
        ap_get_brigade(f->next, bb, AP_MODE_SPECULATIVE, APR_NONBLOCK_READ, 1);
    bool is_empty = APR_STATUS_IS_EAGAIN(rv)
                    || (rv == APR_SUCCESS && APR_BRIGADE_EMPTY(bb));

    apr_brigade_cleanup(bb);
    return !is_empty;
}

static bool should_wait(ap_filter_t *f, apr_bucket_brigade *bb)
{
    const struct aka_connection *conn = f->ctx;

    return !aka_reaper_is_running()
           && !(conn->after_blank && follows_at_once(f, bb))
           && aka_input_is_empty(f->c, conn);
}

/* A socket is also readable for a close, or for the stray CRLF that some
 * clients send after a body. Only what is read tells them from a request. */
static void judge_line(struct aka_connection *conn, apr_status_t rv,
                       apr_bucket_brigade *bb)
{
    apr_off_t length = 0;

    if (rv == APR_SUCCESS) {
        apr_brigade_length(bb, 0, &length);
    }
    conn->after_blank = length > 0 && length <= BLANK_LINE_MAX;
    conn->armed = conn->after_blank;
    if (!conn->after_blank) {
        aka_idle_settle(&conn->tenancy, conn->fd,
                        length != 0 ? AKA_REUSED : AKA_ABANDONED, false,
                        conn->woke_us);
    }
}

static apr_status_t wait_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                ap_input_mode_t mode, apr_read_type_e block,
                                apr_off_t bytes)
{
    struct aka_connection *conn = f->ctx;
    apr_status_t rv;

    if (!conn->armed || mode != AP_MODE_GETLINE || block != APR_BLOCK_READ) {
        return ap_get_brigade(f->next, bb, mode, block, bytes);
    }
    conn->armed = false;
    if (should_wait(f, bb)) {
        rv = wait_for_request(f->c, conn);
        if (rv != APR_SUCCESS) {
            return rv;
        }
    }
    else if (conn->tenancy.started_us == 0) {
        /* The request came before there was a wait: a gap of no length. */
        conn->woke_us = aka_now_us();
        aka_tenancy_idle(&conn->tenancy, conn->woke_us);
    }
    rv = ap_get_brigade(f->next, bb, mode, block, bytes);
    judge_line(conn, rv, bb);
    return rv;
}

static void pre_read_request(request_rec *r, conn_rec *c)
{
    struct aka_connection *conn = aka_connection_of(c);

    (void)r;
    if (conn) {
        conn->armed =
            conn->answered && conn->tenancy.settings->mode != AKA_MODE_OFF;
        conn->after_blank = false;
        conn->answered = false;
        conn->traits = 0;
    }
}

void aka_input_attach(conn_rec *c, struct aka_connection *conn)
{
    ap_add_input_filter_handle(wait_filter_handle, conn, NULL, c);
    ap_add_input_filter_handle(records_filter_handle, &conn->tls, NULL, c);
}

void aka_input_register(void)
{
    /* Above mod_ssl, so that what it reads is the request. */
    wait_filter_handle = ap_register_input_filter("AKA_WAIT", wait_filter, NULL,
                                                  AP_FTYPE_CONNECTION);
    records_filter_handle = ap_register_input_filter(
        "AKA_RECORDS", records_filter, NULL, RECORDS_FTYPE);
    ap_hook_pre_read_request(pre_read_request, NULL, NULL, APR_HOOK_MIDDLE);
}
