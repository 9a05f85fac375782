/* A connection's start, and its end: the worker leaves without a linger
 * wherever no byte can be lost by it. */
#include "connection.h"

#include <http_connection.h>
#include <http_core.h>

#include "aka/os/parking.h"
#include "aka/os/socket.h"

#define BAYS_PER_THREAD 32U

static struct aka_parking parking;

static apr_status_t drain_parking(void *unused)
{
    (void)unused;
    aka_parking_drain(&parking);
    return APR_SUCCESS;
}

void aka_linger_start(apr_pool_t *pchild, uint32_t threads)
{
    parking.size =
        (uint32_t)aka_min((int64_t)threads * BAYS_PER_THREAD, AKA_PARKING_BAYS);
    apr_pool_cleanup_register(pchild, &parking, drain_parking,
                              apr_pool_cleanup_null);
}

void aka_connection_tick(const conn_rec *c, struct aka_connection *conn,
                         aka_us now_us)
{
    aka_parking_sweep(&parking, now_us);
    if (aka_host_tick(conn->host, &conn->tenancy, now_us)) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, c->base_server,
                     "new connections wait over a second for a worker, and no "
                     "idle connection is left to reclaim: consider raising "
                     "MaxRequestWorkers");
    }
}

void aka_connection_cut(const conn_rec *c, struct aka_connection *conn,
                        aka_us now_us)
{
    struct aka_tenancy *tenancy = &conn->tenancy;

    ap_log_cerror(APLOG_MARK, APLOG_DEBUG, 0, c,
                  "closing after %" APR_INT64_T_FMT " ms idle: %s",
                  (now_us - tenancy->idle_since_us) / AKA_MS,
                  tenancy->plan == AKA_PLAN_EXPIRE
                      ? "the learned timeout has run out"
                      : "reclaimed to make room");
    aka_tenancy_settle(tenancy, AKA_CUT, true, now_us);
    conn->ended_idle = true;
}

static apr_status_t forget_connection(void *data)
{
    struct aka_connection *conn = data;

    aka_tenancy_settle(&conn->tenancy, AKA_CUT, false, aka_now_us());
    aka_tenancy_vacate(&conn->tenancy);
    aka_event_close(conn);
    return APR_SUCCESS;
}

static void open_connection(conn_rec *c, struct aka_host *host,
                            apr_socket_t *socket)
{
    struct aka_connection *conn = apr_pcalloc(c->pool, sizeof *conn);

    conn->host = host;
    conn->socket = socket;
    apr_os_sock_get(&conn->fd, socket);
    aka_host_admit(host, &conn->tenancy,
                   (const struct sockaddr *)&c->client_addr->sa);
    aka_tenancy_occupy(&conn->tenancy, AKA_LOAD(&host->pid));
    conn->opened_us = aka_now_us();
    aka_pressure_served(&conn->tenancy.pool.head->pressure, conn->opened_us);
    ap_set_module_config(c->conn_config, &adaptive_keepalive_module, conn);
    apr_pool_cleanup_register(c->pool, conn, forget_connection,
                              apr_pool_cleanup_null);
    aka_input_attach(c, conn);
    aka_event_open(conn);
    aka_connection_tick(c, conn, conn->opened_us);
}

static int process_connection(conn_rec *c)
{
    struct aka_connection *conn = aka_connection_of(c);
    struct aka_host *host = aka_module_host();

    if (conn && conn->reaped) {
        c->cs->state = CONN_STATE_LINGER;
        return OK;
    }
    if (!conn && host && !c->master && ap_get_conn_socket(c)) {
        open_connection(c, host, ap_get_conn_socket(c));
    }
    return DECLINED;
}

/* Besides our own closes, those that httpd or the client asked for are worth
 * parking while workers are short. */
static bool should_park(const conn_rec *c, const struct aka_connection *conn,
                        aka_us now_us)
{
    const struct aka_tenancy *tenancy = &conn->tenancy;

    /* A client that is still sending may not read until it is through, and
     * only a worker is sure to take that in promptly. */
    if (!conn->answered || !conn->well_formed || conn->body_unread
        || c->data_in_input_filters) {
        return false;
    }
    return tenancy->plan == AKA_PLAN_ANNOUNCE
           || (tenancy->settings->policy == AKA_POLICY_AUTO
               && aka_pressure_is_short(&tenancy->pool.head->pressure, now_us));
}

static bool can_leave(conn_rec *c, const struct aka_connection *conn)
{
    aka_us now_us = aka_now_us();

    if (!conn->ended_idle && !should_park(c, conn, now_us)) {
        return false;
    }
    /* This flushes the response and sends close_notify. */
    if (ap_shutdown_conn(c, 1) != APR_SUCCESS
        || aka_socket_has_unread(conn->fd)) {
        return false;
    }
    return conn->ended_idle || aka_park(&parking, conn->fd, now_us);
}

static int pre_close_connection(conn_rec *c)
{
    struct aka_connection *conn = aka_connection_of(c);
    const struct aka_tenancy *tenancy = conn ? &conn->tenancy : NULL;

    if (!conn) {
        return OK;
    }
    /* The event MPM lingers without a thread. */
    if (aka_reaper_is_running()) {
        aka_event_close(conn);
    }
    else if (!c->aborted && tenancy->settings
             && tenancy->settings->mode == AKA_MODE_ON
             && tenancy->client != AKA_CLIENT_STOCK && can_leave(c, conn)) {
        aka_count(tenancy->learner, AKA_COUNT_LINGERS_SKIPPED, 1);
        c->aborted = 1; /* makes httpd close the socket at once */
    }
    return OK;
}

void aka_connection_register(void)
{
    /* Not pre_connection, which also runs for mod_proxy's backends. First,
     * since mod_ssl and mod_http2 read from the connection in theirs. */
    ap_hook_process_connection(process_connection, NULL, NULL,
                               APR_HOOK_REALLY_FIRST);
    /* Last, so that other modules have said their goodbyes. */
    ap_hook_pre_close_connection(pre_close_connection, NULL, NULL,
                                 APR_HOOK_REALLY_LAST);
}
