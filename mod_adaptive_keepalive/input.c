/* SPDX-License-Identifier: Apache-2.0 */
/* The wait for a request.
 *
 * Setting the socket's timeout would also cut a request line that arrives in
 * pieces. So a filter does the waiting itself, before the first byte, and all
 * reading keeps httpd's own timeouts. */
#include "connection.h"

#include <errno.h>

#include <http_protocol.h>
#include <util_filter.h>

#include "aka/os/socket.h"
#include "prefork/share.h"

/* Just below mod_ssl, and above the PROXY protocol of mod_remoteip. */
#define RECORDS_FTYPE ((ap_filter_type)(AP_FTYPE_CONNECTION + 6))

#define BLANK_LINE_MAX 2

/* mod_reqtimeout does not time a read that never blocks, but it does fail one
 * that is made too late. Its timeouts are whole seconds. */
#define PROBE_PERIOD_US AKA_SECOND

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
            aka_tls_lose(tls);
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

bool aka_input_is_empty(const struct aka_conn *conn)
{
    return !conn->c->data_in_input_filters
           && (aka_tls_is_absent(&conn->tls)
               || aka_tls_at_boundary(&conn->tls));
}

static apr_bucket_brigade *scratch_of(struct aka_conn *conn)
{
    if (!conn->scratch) {
        conn->scratch =
            apr_brigade_create(conn->c->pool, conn->c->bucket_alloc);
    }
    return conn->scratch;
}

void aka_input_skip(struct aka_conn *conn, apr_size_t length)
{
    ap_get_brigade(conn->c->input_filters, scratch_of(conn), AP_MODE_READBYTES,
                   APR_NONBLOCK_READ, (apr_off_t)length);
    apr_brigade_cleanup(conn->scratch);
}

static apr_status_t peek_filters(struct aka_conn *conn, ap_filter_t *from,
                                 char *bytes, apr_size_t *length)
{
    apr_status_t rv =
        ap_get_brigade(from, scratch_of(conn), AP_MODE_SPECULATIVE,
                       APR_NONBLOCK_READ, (apr_off_t)*length);

    if (rv == APR_SUCCESS) {
        rv = apr_brigade_flatten(conn->scratch, bytes, length);
    }
    apr_brigade_cleanup(conn->scratch);
    return rv == APR_SUCCESS && *length == 0 ? APR_EAGAIN : rv;
}

/* Without TLS, mod_logio would count what a filter peeks at twice. */
apr_status_t aka_input_peek(struct aka_conn *conn, char *bytes,
                            apr_size_t *length)
{
    ssize_t got = aka_tls_has_begun(&conn->tls)
                      ? -1
                      : recv(aka_connection_fd(&conn->core), bytes, *length,
                             MSG_PEEK | MSG_DONTWAIT);

    if (got < 0) {
        return peek_filters(conn, conn->c->input_filters, bytes, length);
    }
    *length = (apr_size_t)got;
    return got > 0 ? APR_SUCCESS : APR_EOF;
}

/* When httpd's own timeout would end a wait that began at `since_us`. */
static aka_us stock_limit_us(const struct aka_conn *conn, aka_us since_us)
{
    apr_interval_time_t stock_us = 0;

    apr_socket_timeout_get(conn->socket, &stock_us);
    return stock_us < 0 ? AKA_NEVER : since_us + stock_us;
}

apr_status_t aka_input_probe(struct aka_conn *conn, aka_us now_us)
{
    aka_us until_us =
        stock_limit_us(conn, aka_connection_started_us(&conn->core));
    apr_size_t length = 1;
    char byte;
    apr_status_t rv = aka_input_peek(conn, &byte, &length);

    if (!APR_STATUS_IS_EAGAIN(rv)) {
        return rv;
    }
    if (!aka_input_is_empty(conn)) {
        return APR_SUCCESS;
    }
    aka_connection_limit(&conn->core,
                         aka_min(until_us, now_us + PROBE_PERIOD_US));
    return now_us < until_us ? APR_EAGAIN : APR_TIMEUP;
}

static enum aka_wake wait_alone(struct aka_conn *conn)
{
    struct pollfd fds[] = {{aka_connection_fd(&conn->core), POLLIN, 0}};
    struct aka_idle_set set = {0};
    struct aka_wait wait = {.process = &aka_child.process,
                            .worker = aka_child.mpm == AKA_MPM_PREFORK
                                          ? &aka_child.worker
                                          : &conn->thread,
                            .set = &set,
                            .own = &conn->core,
                            .fds = fds,
                            .count = 1,
                            .until_us = AKA_NEVER,
                            .now_us = conn->woke_us};
    enum aka_wake wake;

    aka_idle_add(&set, &conn->core);
    do {
        wake = aka_wait_poll(&wait);
    } while (wake == AKA_WAKE_ERROR && errno == EINTR);
    aka_wait_leave(wait.worker, wait.now_us);
    aka_idle_remove(&set, &conn->core);
    conn->woke_us = wait.now_us;
    return wake == AKA_WAKE_ERROR ? AKA_WAKE_READY : wake;
}

static enum aka_wake wait_for_input(struct aka_conn *conn)
{
    return aka_share_is_running() ? aka_share_wait(conn, AKA_NEVER)
                                  : wait_alone(conn);
}

/* httpd closes on APR_EOF with nothing sent or logged. It would log a 408 for
 * APR_TIMEUP on a first request. */
static apr_status_t status_after(struct aka_conn *conn, enum aka_wake wake)
{
    /* A request may have come in time, while a guest was being served. */
    if (wake == AKA_WAKE_READY
        || (wake == AKA_WAKE_LIMIT
            && aka_socket_has_unread(aka_connection_fd(&conn->core)))) {
        /* Saves APR from polling again before it reads. */
        apr_socket_opt_set(conn->socket, APR_INCOMPLETE_READ, 0);
        return APR_SUCCESS;
    }
    if (wake != AKA_WAKE_SHARE) {
        aka_conn_end_wait(conn, wake, conn->woke_us);
    }
    return wake == AKA_WAKE_LIMIT ? APR_TIMEUP : APR_EOF;
}

static apr_status_t wait_while_silent(struct aka_conn *conn)
{
    apr_status_t rv;

    while (APR_STATUS_IS_EAGAIN(rv = aka_input_probe(conn, conn->woke_us))) {
        enum aka_wake wake = wait_for_input(conn);

        if (wake != AKA_WAKE_READY && wake != AKA_WAKE_LIMIT) {
            return status_after(conn, wake);
        }
    }
    aka_connection_settle(&conn->core,
                          rv == APR_SUCCESS ? AKA_END_REQUEST : AKA_END_TIMEOUT,
                          conn->woke_us);
    /* httpd's own read is left to find a client that has gone. */
    return APR_STATUS_IS_EOF(rv) ? APR_SUCCESS : rv;
}

static apr_status_t wait_while_idle(struct aka_conn *conn)
{
    if (aka_input_is_empty(conn)) {
        aka_connection_limit(&conn->core, stock_limit_us(conn, conn->woke_us));
        return status_after(conn, wait_for_input(conn));
    }
    /* A guest has one turn, and browsers do not pipeline. */
    if (aka_share_is_guest(conn)) {
        aka_connection_settle(&conn->core, AKA_END_EARLY, conn->woke_us);
        return APR_EOF;
    }
    return APR_SUCCESS;
}

/* httpd looks for more after a response, but not after a blank line. */
static void look_past_line(struct aka_conn *conn, apr_bucket_brigade *line)
{
    apr_size_t wanted = 1;
    char byte;

    /* mod_ssl's buckets point into a buffer that its next read overwrites. */
    for (apr_bucket *b = APR_BRIGADE_FIRST(line);
         b != APR_BRIGADE_SENTINEL(line); b = APR_BUCKET_NEXT(b)) {
        apr_bucket_setaside(b, conn->c->pool);
    }
    conn->c->data_in_input_filters = !APR_STATUS_IS_EAGAIN(
        peek_filters(conn, conn->c->input_filters, &byte, &wanted));
}

/* A socket is also readable for a close, or for the stray CRLF that some
 * clients send after a body. Only what is read tells them from a request. */
static void judge_line(struct aka_conn *conn, apr_status_t rv,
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
        aka_socket_discount(&conn->core, conn->woke_us);
    }
    aka_connection_settle(&conn->core,
                          length != 0 ? AKA_END_REQUEST : AKA_END_CLIENT,
                          conn->woke_us);
}

/* The same steps as mod_ssl's, with the child's other connections served in
 * between. As with a read that blocks, each may take as long as Timeout. */
static apr_status_t shake_hands_sharing(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct aka_conn *conn = f->ctx;
    aka_us heard_us = conn->woke_us;
    apr_status_t rv;

    while (APR_STATUS_IS_EAGAIN(
        rv = ap_get_brigade(f->next, bb, AP_MODE_INIT, APR_NONBLOCK_READ, 0))) {
        aka_us until_us = stock_limit_us(conn, heard_us);

        if (conn->woke_us >= until_us) {
            aka_connection_enter(&conn->core, AKA_CLOSING);
            f->c->aborted = 1;
            return APR_TIMEUP;
        }
        if (aka_share_wait(conn,
                           aka_min(until_us, conn->woke_us + PROBE_PERIOD_US))
            == AKA_WAKE_READY) {
            heard_us = conn->woke_us;
        }
    }
    return rv;
}

static apr_status_t shake_hands(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct aka_conn *conn = f->ctx;
    apr_status_t rv;

    aka_connection_enter(&conn->core, AKA_HANDSHAKE);
    rv = aka_share_is_running() && aka_held_count() > 0
             ? shake_hands_sharing(f, bb)
             : ap_get_brigade(f->next, bb, AP_MODE_INIT, APR_BLOCK_READ, 0);
    if (aka_connection_state(&conn->core) == AKA_HANDSHAKE) {
        /* After a failure, mod_ssl may have an error page to be read. */
        aka_connection_enter(&conn->core,
                             rv == APR_SUCCESS ? AKA_ACCEPTED : AKA_READING);
    }
    return rv;
}

static apr_status_t read_request_line(ap_filter_t *f, apr_bucket_brigade *bb,
                                      apr_off_t bytes)
{
    struct aka_conn *conn = f->ctx;
    apr_status_t rv = APR_SUCCESS;

    if (aka_connection_state(&conn->core) == AKA_SILENT) {
        rv = wait_while_silent(conn);
    }
    else if (aka_child.mpm != AKA_MPM_EVENT) {
        rv = wait_while_idle(conn);
    }
    if (rv != APR_SUCCESS) {
        return rv;
    }
    rv = ap_get_brigade(f->next, bb, AP_MODE_GETLINE, APR_BLOCK_READ, bytes);
    if (aka_connection_state(&conn->core) == AKA_IDLE) {
        judge_line(conn, rv, bb);
    }
    return rv;
}

static apr_status_t wait_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                ap_input_mode_t mode, apr_read_type_e block,
                                apr_off_t bytes)
{
    const struct aka_conn *conn = f->ctx;
    enum aka_connection_state state = aka_connection_state(&conn->core);

    if (block == APR_BLOCK_READ && aka_child.is_serving
        && !aka_connection_is_off(&conn->core)) {
        if (mode == AP_MODE_GETLINE && aka_connection_is_waiting(&conn->core)) {
            return read_request_line(f, bb, bytes);
        }
        if (mode == AP_MODE_INIT && state == AKA_ACCEPTED) {
            return shake_hands(f, bb);
        }
        if (state == AKA_CLOSING && f->c->aborted) {
            return APR_EOF;
        }
    }
    return ap_get_brigade(f->next, bb, mode, block, bytes);
}

/* mod_reqtimeout leaves its next read untimed, as the wait for a first byte.
 * But mod_ssl has a held connection's first bytes already, so that read would
 * be for the rest of the head. This one takes its place. */
static void start_timing(struct aka_conn *conn)
{
    apr_size_t length = 1;
    char byte;

    peek_filters(conn, conn->records->next, &byte, &length);
}

/* The event MPM has a thread only for a connection that has spoken. */
static void pre_read_request(request_rec *r, conn_rec *c)
{
    struct aka_conn *conn = aka_conn_of(c);

    (void)r;
    if (!conn) {
        return;
    }
    conn->traits = 0;
    if (aka_connection_state(&conn->core) == AKA_RESPONDING
        || (aka_connection_state(&conn->core) == AKA_ACCEPTED
            && aka_child.mpm != AKA_MPM_EVENT)) {
        conn->woke_us = aka_now_us();
        aka_connection_wait(&conn->core, conn->woke_us);
    }
    else if (conn->share.is_polled && aka_child.mpm == AKA_MPM_PREFORK
             && aka_tls_has_begun(&conn->tls)) {
        start_timing(conn);
    }
}

void aka_input_attach(struct aka_conn *conn)
{
    ap_add_input_filter_handle(wait_filter_handle, conn, NULL, conn->c);
    conn->records = ap_add_input_filter_handle(records_filter_handle,
                                               &conn->tls, NULL, conn->c);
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
