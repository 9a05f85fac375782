/* SPDX-License-Identifier: Apache-2.0 */
/* Follows a connection as the event MPM moves it on and off its threads, and
 * leaves it with the reaper while it is idle. */
#include "event.h"

#include <http_protocol.h>
#include <mpm_common.h>

static void open_connection(struct aka_direct *conn)
{
    aka_limit_count(conn, true);
    aka_limit_count_thread(conn, true);
    aka_reaper_place();
}

/* The MPM lingers without a thread. */
static void close_connection(struct aka_direct *conn)
{
    aka_limit_count(conn, false);
    aka_limit_count_thread(conn, false);
}

static bool start(apr_pool_t *pchild, server_rec *s)
{
    aka_child_join();
    return aka_reaper_start(pchild, s);
}

const struct aka_mpm_ops aka_event_ops = {.start = start,
                                          .open = open_connection,
                                          .close = close_connection,
                                          .forget = close_connection,
                                          .place = aka_reaper_place};

static void suspend_connection(conn_rec *c, request_rec *r)
{
    struct aka_direct *conn = aka_direct_of(c);

    (void)r;
    if (!conn || aka_child.ops != &aka_event_ops) {
        return;
    }
    aka_limit_count_thread(conn, false);
    /* HTTP/2 waits in the same state, with streams open. */
    if (c->cs->state != CONN_STATE_CHECK_REQUEST_LINE_READABLE
        || aka_connection_state(&conn->core) != AKA_RESPONDING
        || !aka_input_is_empty(conn)
        || strcmp(ap_get_protocol(c), AP_PROTOCOL_HTTP1) != 0) {
        return;
    }
    aka_connection_wait(&conn->core, aka_now_us());
    if (aka_connection_due_us(&conn->core) != AKA_NEVER) {
        aka_reaper_give(conn);
    }
}

/* This also runs, with no scoreboard handle and no thread, just before the
 * MPM destroys a connection that is suspended. */
static void resume_connection(conn_rec *c, request_rec *r)
{
    struct aka_direct *conn = aka_direct_of(c);

    (void)r;
    if (!conn || aka_child.ops != &aka_event_ops) {
        return;
    }
    aka_reaper_take_back(conn);
    conn->woke_us = aka_now_us();
    aka_limit_count_thread(conn, c->sbh != NULL);
    if (c->cs->state != CONN_STATE_READ_REQUEST_LINE) {
        aka_connection_settle(&conn->core, AKA_END_TIMEOUT, conn->woke_us);
    }
}

void aka_event_register(void)
{
    ap_hook_suspend_connection(suspend_connection, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_resume_connection(resume_connection, NULL, NULL, APR_HOOK_MIDDLE);
}
