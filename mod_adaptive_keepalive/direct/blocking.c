/* SPDX-License-Identifier: Apache-2.0 */
/* prefork and worker, where a connection has its worker from start to end. */
#include "direct/mpm.h"

#include <errno.h>

#include <http_connection.h>
#include <http_core.h>

#include "aka/os/socket.h"

static bool start_worker(apr_pool_t *pchild, server_rec *s)
{
    (void)pchild;
    (void)s;
    aka_child_find_listeners();
    aka_child_join();
    aka_linger_start(&aka_child.lingers, aka_child.threads);
    return true;
}

static bool start_prefork(apr_pool_t *pchild, server_rec *s)
{
    start_worker(pchild, s);
    aka_worker_take(&aka_child.worker, &aka_child.process.group,
                    AKA_WORKER_FREE);
    return true;
}

static void bind_to(struct aka_direct *conn, struct aka_worker *worker)
{
    aka_worker_take(worker, &aka_child.process.group, AKA_WORKER_SERVING);
    aka_connection_bind(&conn->core, worker);
}

static void open_on_child(struct aka_direct *conn)
{
    bind_to(conn, &aka_child.worker);
}

static void open_on_thread(struct aka_direct *conn)
{
    bind_to(conn, &conn->thread);
}

static void free_child(struct aka_direct *conn)
{
    (void)conn;
    aka_worker_set_state(&aka_child.worker, AKA_WORKER_FREE);
}

static void free_thread(struct aka_direct *conn)
{
    aka_worker_release(&conn->thread);
}

static enum aka_place place(void)
{
    return AKA_PLACE_WORKER;
}

/* When httpd's own timeout would end a wait that began at `since_us`. */
static aka_us stock_limit_us(const struct aka_direct *conn, aka_us since_us)
{
    apr_interval_time_t stock_us = 0;

    apr_socket_timeout_get(conn->socket, &stock_us);
    return stock_us < 0 ? AKA_NEVER : since_us + stock_us;
}

static enum aka_poll_result wait_for_input(struct aka_direct *conn)
{
    struct pollfd fds[] = {{aka_connection_fd(&conn->core), POLLIN, 0}};
    struct aka_wait wait = {.process = &aka_child.process,
                            .connection = &conn->core,
                            .fds = fds,
                            .count = 1,
                            .until_us = stock_limit_us(conn, conn->woke_us),
                            .now_us = conn->woke_us};
    enum aka_poll_result outcome;

    do {
        outcome = aka_wait_poll(&wait);
    } while (outcome == AKA_POLL_ERROR && errno == EINTR);
    conn->woke_us = wait.now_us;
    return outcome == AKA_POLL_ERROR ? AKA_POLL_READY : outcome;
}

/* httpd closes on either error with nothing sent or logged. */
static apr_status_t wait_while_idle(struct aka_direct *conn)
{
    enum aka_poll_result outcome = wait_for_input(conn);

    if (outcome == AKA_POLL_READY) {
        /* Saves APR from polling again before it reads. */
        apr_socket_opt_set(conn->socket, APR_INCOMPLETE_READ, 0);
        return APR_SUCCESS;
    }
    aka_direct_end_wait(conn, outcome, conn->woke_us);
    if (outcome != AKA_POLL_TIMEOUT) {
        return APR_EOF;
    }
    /* If every worker has been idle, nobody else has seen the queue. */
    aka_direct_tick(conn, conn->woke_us);
    return APR_TIMEUP;
}

/* A module may have closed it, or given it away as mod_proxy_fdpass does. */
static bool has_its_socket(const struct aka_direct *conn)
{
    apr_os_sock_t fd = -1;

    apr_os_sock_get(&fd, conn->socket);
    return ap_get_conn_socket(conn->c) == conn->socket
           && fd == aka_connection_fd(&conn->core);
}

/* A client that is still sending may not read until it is through, and only a
 * worker is sure to take that in promptly. A fork exits with its connection,
 * so nothing could linger in its place. */
static bool may_defer_linger(const struct aka_direct *conn, aka_us now_us)
{
    return aka_connection_state(&conn->core) == AKA_RESPONDING
           && !conn->may_be_sending && !conn->c->data_in_input_filters
           && !aka_child.is_fork
           && aka_connection_should_leave(&conn->core, now_us);
}

/* ap_shutdown_conn() flushes the response and sends close_notify. */
static bool can_leave(struct aka_direct *conn)
{
    bool has_ended = aka_connection_state(&conn->core) == AKA_ENDED;
    int fd = aka_connection_fd(&conn->core);
    aka_us now_us = aka_now_us();

    if (conn->c->aborted || !aka_connection_is_ours(&conn->core)
        || (!has_ended && !may_defer_linger(conn, now_us))
        || ap_shutdown_conn(conn->c, 1) != APR_SUCCESS
        || aka_socket_has_unread(fd)) {
        return false;
    }
    return has_ended || aka_linger_add(&aka_child.lingers, fd, now_us);
}

/* The worker leaves without a linger wherever no byte can be lost by it. */
static void close_connection(struct aka_direct *conn)
{
    if (has_its_socket(conn) && can_leave(conn)) {
        aka_connection_count(&conn->core, AKA_COUNT_LINGERS_SKIPPED, 1);
        /* A job that a script has forked may have the socket open too. */
        shutdown(aka_connection_fd(&conn->core), SHUT_WR);
        conn->c->aborted = 1; /* makes httpd close the socket at once */
    }
    aka_connection_settle(&conn->core, AKA_END_TIMEOUT, aka_now_us());
    aka_connection_enter(&conn->core, AKA_CLOSING);
}

const struct aka_mpm_ops aka_prefork_ops = {.start = start_prefork,
                                            .open = open_on_child,
                                            .close = close_connection,
                                            .forget = free_child,
                                            .place = place,
                                            .wait = wait_while_idle};

const struct aka_mpm_ops aka_worker_ops = {.start = start_worker,
                                           .open = open_on_thread,
                                           .close = close_connection,
                                           .forget = free_thread,
                                           .place = place,
                                           .wait = wait_while_idle};
