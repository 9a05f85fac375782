/* SPDX-License-Identifier: Apache-2.0 */
/* A connection's end: the worker leaves without a linger wherever no byte can
 * be lost by it. */
#include "connection.h"

#include <http_connection.h>
#include <http_core.h>

#include "aka/os/socket.h"
#include "event/event.h"

void aka_conn_end_wait(struct aka_conn *conn, enum aka_wake wake, aka_us now_us)
{
    struct aka_connection *core = &conn->core;

    if (wake == AKA_WAKE_TIMEOUT) {
        aka_connection_settle(core, AKA_END_TIMEOUT, now_us);
        if (!aka_socket_has_unacknowledged(aka_connection_fd(core))) {
            aka_connection_enter(core, AKA_ENDED);
        }
        return;
    }
    ap_log_cerror(APLOG_MARK, APLOG_DEBUG, 0, conn->c,
                  "AKA0011: closing after %" APR_INT64_T_FMT " ms idle: %s",
                  (now_us - aka_connection_started_us(core)) / AKA_MS,
                  aka_connection_plan(core) == AKA_PLAN_EXPIRE
                      ? "the learned timeout has run out"
                      : "reclaimed to make room");
    aka_connection_settle(core, AKA_END_EARLY, now_us);
    aka_connection_enter(core, AKA_ENDED);
}

/* A module may have closed it, or given it away as mod_proxy_fdpass does. */
static bool has_its_socket(const struct aka_conn *conn)
{
    apr_os_sock_t fd = -1;

    apr_os_sock_get(&fd, conn->socket);
    return ap_get_conn_socket(conn->c) == conn->socket
           && fd == aka_connection_fd(&conn->core);
}

/* A client that is still sending may not read until it is through, and only a
 * worker is sure to take that in promptly. A fork exits with its connection,
 * so nothing could linger in its place. */
static bool may_defer_linger(const struct aka_conn *conn, aka_us now_us)
{
    return aka_connection_state(&conn->core) == AKA_RESPONDING
           && !conn->may_be_sending && !conn->c->data_in_input_filters
           && !aka_child.is_fork
           && aka_connection_should_leave(&conn->core, now_us);
}

/* ap_shutdown_conn() flushes the response and sends close_notify. */
static bool can_leave(struct aka_conn *conn)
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

static int pre_close_connection(conn_rec *c)
{
    struct aka_conn *conn = aka_conn_of(c);

    if (!conn) {
        return OK;
    }
    /* The event MPM lingers without a thread. */
    if (aka_child.mpm == AKA_MPM_EVENT) {
        aka_event_close(conn);
        return OK;
    }
    if (has_its_socket(conn) && can_leave(conn)) {
        aka_connection_count(&conn->core, AKA_COUNT_LINGERS_SKIPPED, 1);
        /* A job that a script has forked may have the socket open too. */
        shutdown(aka_connection_fd(&conn->core), SHUT_WR);
        c->aborted = 1; /* makes httpd close the socket at once */
    }
    aka_connection_settle(&conn->core, AKA_END_TIMEOUT, aka_now_us());
    aka_connection_enter(&conn->core, AKA_CLOSING);
    aka_child_safe_point();
    return OK;
}

void aka_close_register(void)
{
    /* Last, so that other modules have said their goodbyes. */
    ap_hook_pre_close_connection(pre_close_connection, NULL, NULL,
                                 APR_HOOK_REALLY_LAST);
}
