/* SPDX-License-Identifier: Apache-2.0 */
/* A direct connection's start and end. */
#include "direct/mpm.h"

#include <http_connection.h>
#include <http_core.h>
#include <util_filter.h>

#include "aka/os/socket.h"
#include "common/hooks.h"

void aka_direct_tick(const struct aka_direct *conn, aka_us now_us)
{
    aka_linger_sweep(&aka_child.lingers, now_us);
    aka_process_tick(&aka_child.process, &conn->core, now_us);
    aka_monitor_tick(now_us);
}

void aka_direct_end_wait(struct aka_direct *conn, enum aka_poll_result outcome,
                         aka_us now_us)
{
    struct aka_connection *core = &conn->core;

    if (outcome == AKA_POLL_TIMEOUT) {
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

static int pre_close_connection(conn_rec *c)
{
    struct aka_direct *conn = aka_direct_of(c);

    if (conn) {
        aka_child.ops->close(conn);
    }
    return OK;
}

static apr_status_t forget_connection(void *data)
{
    struct aka_direct *conn = data;

    if (!aka_child.is_serving) {
        return APR_SUCCESS;
    }
    aka_connection_settle(&conn->core, AKA_END_TIMEOUT, aka_now_us());
    aka_connection_bind(&conn->core, NULL);
    aka_child.ops->forget(conn);
    return APR_SUCCESS;
}

static void open_connection(conn_rec *c, apr_socket_t *socket)
{
    const struct aka_server_config *config = aka_config_of(c->base_server);
    struct aka_direct *conn = apr_pcalloc(c->pool, sizeof *conn);
    aka_us now_us = aka_now_us();
    apr_os_sock_t fd = -1;

    conn->c = c;
    conn->socket = socket;
    conn->woke_us = now_us;
    conn->has_proxy_protocol = aka_hooks_expect_proxy_header(c);
    apr_os_sock_get(&fd, socket);
    aka_connection_open(&conn->core, &aka_child.process.group, fd,
                        (const struct sockaddr *)&c->client_addr->sa,
                        &config->settings, config->vhost);
    aka_connection_set_local(&conn->core,
                             (const struct sockaddr *)&c->local_addr->sa);
    aka_child.ops->open(conn);
    aka_connection_admit(&conn->core, now_us);
    ap_set_module_config(c->conn_config, &adaptive_keepalive_module, conn);
    apr_pool_cleanup_register(c->pool, conn, forget_connection,
                              apr_pool_cleanup_null);
    aka_input_attach(conn);
    aka_direct_tick(conn, now_us);
}

/* This runs again for each request of an event child's connection. */
static int process_connection(conn_rec *c)
{
    struct aka_direct *conn = aka_direct_of(c);

    /* Linux still delivers what comes after the reaper's shutdown, so one that
     * it has ended must never be read again. */
    if (conn && c->cs && aka_connection_state(&conn->core) == AKA_ENDED) {
        c->cs->state = CONN_STATE_LINGER;
        return OK;
    }
    if (conn || !aka_child.is_serving || c->master || c == aka_child.held
        || !ap_get_conn_socket(c)) {
        return DECLINED;
    }
    open_connection(c, ap_get_conn_socket(c));
    return DECLINED;
}

void aka_direct_register(void)
{
    /* Not pre_connection, which also runs for mod_proxy's backends. Before
     * mod_ssl and mod_http2, which read from the connection in theirs, and
     * before mpm_itk forks: its fork exits with no cleanup, so the child has
     * to be the one that opens the connection and forgets it. */
    ap_hook_process_connection(process_connection, NULL, NULL,
                               APR_HOOK_REALLY_FIRST - 1);
    /* Last, so that other modules have said their goodbyes. */
    ap_hook_pre_close_connection(pre_close_connection, NULL, NULL,
                                 APR_HOOK_REALLY_LAST);
}
