/* SPDX-License-Identifier: Apache-2.0 */
/* Under the worker MPM an HTTP/2 connection has a thread even while it has no
 * stream. Reports count that thread as idle. */
#include "direct/mpm.h"

#include <http_connection.h>

#define COUNTED_NOTE "aka-stream-counted"

/* It repeats, since another stream's thread may publish a newer count before
 * ours. */
static void count_streams(struct aka_direct *conn, int change)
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
    struct aka_direct *conn = c->master && aka_child.ops == &aka_worker_ops
                                  ? aka_direct_of(c->master)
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

void aka_http2_register(void)
{
    /* Before any other module's, so that none of those runs twice. */
    ap_hook_process_connection(process_stream, NULL, NULL,
                               APR_HOOK_REALLY_FIRST - 1);
}
