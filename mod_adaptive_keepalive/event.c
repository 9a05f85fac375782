/* Follows a connection as the event MPM moves it on and off its threads, and
 * leaves it with the reaper while it is idle. */
#include "connection.h"

#include <http_protocol.h>
#include <mpm_common.h>

void aka_event_open(struct aka_connection *conn)
{
    if (aka_reaper_is_running()) {
        aka_headroom_count(conn, true);
        aka_headroom_count_thread(conn, true);
        aka_reaper_room(conn);
    }
}

void aka_event_close(struct aka_connection *conn)
{
    aka_headroom_count(conn, false);
    aka_headroom_count_thread(conn, false);
}

static void suspend_connection(conn_rec *c, request_rec *r)
{
    struct aka_connection *conn = aka_connection_of(c);

    (void)r;
    if (!conn || !aka_reaper_is_running()) {
        return;
    }
    aka_headroom_count_thread(conn, false);
    aka_tenancy_vacate(&conn->tenancy);
    /* HTTP/2 waits in the same state, with streams open. */
    if (c->cs->state != CONN_STATE_CHECK_REQUEST_LINE_READABLE
        || !conn->answered || !aka_input_is_empty(c, conn)
        || strcmp(ap_get_protocol(c), AP_PROTOCOL_HTTP1) != 0) {
        return;
    }
    aka_tenancy_idle(&conn->tenancy, aka_now_us());
    if (aka_tenancy_due_us(&conn->tenancy) != AKA_NEVER) {
        aka_reaper_give(conn);
    }
}

/* This also runs, with no scoreboard handle and no thread, just before the
 * MPM destroys a connection that is suspended. */
static void resume_connection(conn_rec *c, request_rec *r)
{
    struct aka_connection *conn = aka_connection_of(c);

    (void)r;
    if (!conn || !aka_reaper_is_running()) {
        return;
    }
    conn->woke_us = aka_now_us();
    aka_headroom_count_thread(conn, c->sbh != NULL);
    if (aka_reaper_take_back(conn)) {
        aka_connection_cut(c, conn, conn->woke_us);
    }
    if (c->cs->state != CONN_STATE_READ_REQUEST_LINE) {
        aka_tenancy_settle(&conn->tenancy, AKA_CUT, false, conn->woke_us);
    }
    if (c->sbh) {
        aka_tenancy_occupy(&conn->tenancy, AKA_LOAD(&conn->host->pid));
    }
}

void aka_event_register(void)
{
    ap_hook_suspend_connection(suspend_connection, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_resume_connection(resume_connection, NULL, NULL, APR_HOOK_MIDDLE);
}
