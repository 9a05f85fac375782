/* SPDX-License-Identifier: Apache-2.0 */
/* A connection's start. */
#include "connection.h"

#include <http_connection.h>
#include <http_core.h>
#include <util_filter.h>

#include "event/event.h"

void aka_conn_tick(const struct aka_conn *conn, aka_us now_us)
{
    aka_linger_sweep(&aka_child.lingers, now_us);
    if (aka_process_tick(&aka_child.process, &conn->core, now_us)) {
        aka_status_warn(conn->c->base_server);
    }
    aka_monitor_tick(conn, now_us);
}

static apr_status_t forget_connection(void *data)
{
    struct aka_conn *conn = data;

    if (!aka_child.is_serving) {
        return APR_SUCCESS;
    }
    aka_connection_settle(&conn->core, AKA_END_TIMEOUT, aka_now_us());
    aka_connection_bind(&conn->core, NULL);
    if (aka_child.mpm == AKA_MPM_EVENT) {
        aka_event_close(conn);
    }
    else if (aka_child.mpm == AKA_MPM_WORKER) {
        aka_worker_release(&conn->thread);
    }
    else {
        aka_worker_set_state(&aka_child.worker, AKA_WORKER_FREE);
    }
    return APR_SUCCESS;
}

/* mod_remoteip's filter is there until it has read the header. */
static bool has_proxy_protocol(const conn_rec *c)
{
    for (const ap_filter_t *f = c->input_filters; f; f = f->next) {
        if (strcmp(f->frec->name, "remoteip_input") == 0) {
            return true;
        }
    }
    return false;
}

static void give_worker(struct aka_conn *conn)
{
    struct aka_worker *worker =
        aka_child.mpm == AKA_MPM_PREFORK ? &aka_child.worker : &conn->thread;

    aka_worker_take(worker, &aka_child.process.group, AKA_WORKER_SERVING);
    aka_connection_bind(&conn->core, worker);
}

static void open_connection(conn_rec *c, apr_socket_t *socket)
{
    const struct aka_server_config *config = aka_config_of(c->base_server);
    struct aka_conn *conn = apr_pcalloc(c->pool, sizeof *conn);
    aka_us now_us = aka_now_us();
    apr_os_sock_t fd = -1;

    conn->c = c;
    conn->socket = socket;
    conn->woke_us = now_us;
    conn->has_proxy_protocol = has_proxy_protocol(c);
    apr_os_sock_get(&fd, socket);
    aka_connection_open(&conn->core, &aka_child.process.group, fd,
                        (const struct sockaddr *)&c->client_addr->sa,
                        &config->settings, config->vhost);
    if (aka_child.mpm == AKA_MPM_EVENT) {
        aka_event_open(conn);
    }
    else {
        give_worker(conn);
    }
    aka_connection_admit(&conn->core, now_us);
    ap_set_module_config(c->conn_config, &adaptive_keepalive_module, conn);
    apr_pool_cleanup_register(c->pool, conn, forget_connection,
                              apr_pool_cleanup_null);
    aka_input_attach(conn);
    aka_conn_tick(conn, now_us);
}

/* This runs again for each request of an event child's connection. */
static int process_connection(conn_rec *c)
{
    struct aka_conn *conn = aka_conn_of(c);

    if (conn) {
        return aka_child.mpm == AKA_MPM_EVENT ? aka_event_process(conn)
                                              : DECLINED;
    }
    if (!aka_child.is_serving || c->master || !ap_get_conn_socket(c)) {
        return DECLINED;
    }
    open_connection(c, ap_get_conn_socket(c));
    return DECLINED;
}

void aka_conn_register(void)
{
    /* Not pre_connection, which also runs for mod_proxy's backends. Before
     * mod_ssl and mod_http2, which read from the connection in theirs, and
     * before mpm_itk forks: its fork exits with no cleanup, so the child has
     * to be the one that opens the connection and forgets it. */
    ap_hook_process_connection(process_connection, NULL, NULL,
                               APR_HOOK_REALLY_FIRST - 1);
}
