/* SPDX-License-Identifier: Apache-2.0 */
/* What reports need that no connection's own course shows: the queue and dead
 * children when no worker moves, the wait for a CPU, and HTTP/2 connections
 * that are idle. */
#include "connection.h"

#include <sys/resource.h>
#include <unistd.h>

#include <http_connection.h>
#include <mpm_common.h>

#include "aka/os/cpu.h"
#include "aka/os/ports.h"

/* A reading opens two files for a moment, which httpd must not miss. */
#define FDS_SPARE 64

#define COUNTED_NOTE "aka-stream-counted"

void aka_monitor_tick(const struct aka_conn *conn, aka_us now_us)
{
    struct rlimit limit;

    if (aka_cpu_is_due(&aka_child.process.state, now_us)
        && getrlimit(RLIMIT_NOFILE, &limit) == 0
        && (rlim_t)aka_connection_fd(&conn->core) + FDS_SPARE
               < limit.rlim_cur) {
        aka_cpu_record(&aka_child.process.state, now_us);
    }
}

/* The parent runs this about every ten seconds. */
static int monitor(apr_pool_t *p, server_rec *s)
{
    const struct aka_state *state = aka_module_state();

    (void)p;
    (void)s;
    if (state && aka_child.is_wanted) {
        struct aka_look look = {.backlog = aka_ports_of(getpid()).backlog};
        aka_us now_us = aka_now_us();

        aka_process_sweep(state);
        aka_history_record(state, &look, now_us);
        if (aka_cpu_is_due(state, now_us)) {
            aka_cpu_record(state, now_us);
        }
    }
    return DECLINED;
}

/* Streams have threads of their own, so it goes again if another's count may
 * have been shown before ours. */
static void count_streams(struct aka_conn *conn, int change)
{
    int streams = atomic_fetch_add(&conn->streams, change) + change;
    int shown;

    do {
        shown = streams;
        aka_worker_set_state(&conn->thread, shown > 0 ? AKA_WORKER_SERVING
                                                      : AKA_WORKER_IDLE_HTTP2);
        streams = atomic_load(&conn->streams);
    } while (streams != shown);
}

/* A stream counts while its hooks run. Its request's pool would not do, as
 * mod_http2 may keep that until the client speaks again. */
static int process_stream(conn_rec *c)
{
    struct aka_conn *conn = c->master && aka_child.mpm == AKA_MPM_WORKER
                                ? aka_conn_of(c->master)
                                : NULL;
    int status;

    if (!conn || apr_table_get(c->notes, COUNTED_NOTE)) {
        return DECLINED;
    }
    apr_table_setn(c->notes, COUNTED_NOTE, "");
    count_streams(conn, 1);
    status = ap_run_process_connection(c);
    count_streams(conn, -1);
    apr_table_unset(c->notes, COUNTED_NOTE);
    return status == DECLINED ? OK : status;
}

void aka_monitor_register(void)
{
    ap_hook_monitor(monitor, NULL, NULL, APR_HOOK_MIDDLE);
    /* Before any other module's, so that none of those runs twice. */
    ap_hook_process_connection(process_stream, NULL, NULL,
                               APR_HOOK_REALLY_FIRST - 1);
}
