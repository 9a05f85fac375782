/* SPDX-License-Identifier: Apache-2.0 */
/* Learns which requests are quick, and holds a guest to that.
 *
 * A request cannot be put back once it is read, so the child goes by what its
 * kind of path has been before. What it really is shows at the handler hook. If
 * a guest's is not a small file after all, its connection is closed there, with
 * nothing run, sent or logged, and the browser sends it again. */
#include "share.h"

#include <http_protocol.h>
#include <http_request.h>
#include <util_filter.h>

#include "aka/os/socket.h"

/* For a response's head, and TLS's framing. */
#define OVERHEAD_BYTES 4096

static struct aka_quick quick;

/* Of the request that is running. */
static struct {
    uint64_t handler; /* its kind, until it proves to be httpd's own */
    bool is_small_file;
    const request_rec *refused;
} running;

bool aka_guest_is_quick(uint64_t kind)
{
    return aka_quick_is(&quick, kind);
}

/* Learning costs a little, and is of use only where there is sharing. */
static struct aka_conn *conn_to_learn_from(const request_rec *r)
{
    struct aka_conn *conn =
        aka_share_is_running() ? aka_conn_of(r->connection) : NULL;

    return conn && !r->main
                   && (aka_share_is_guest(conn)
                       || aka_group_was_short(&aka_child.process.group,
                                              conn->woke_us))
               ? conn
               : NULL;
}

/* Filters of this type make content, as server-side includes do. */
static bool has_resource_filter(const request_rec *r)
{
    return r->output_filters
           && r->output_filters->frec->ftype < AP_FTYPE_CONTENT_SET;
}

static bool is_small_file(request_rec *r, const struct aka_conn *conn)
{
    return !r->prev && r->method_number == M_GET && !ap_request_has_body(r)
           && r->finfo.filetype == APR_REG && !has_resource_filter(r)
           && (size_t)r->finfo.size + OVERHEAD_BYTES
                  <= aka_socket_send_room(aka_connection_fd(&conn->core));
}

static void note_other_handler(void)
{
    if (running.handler != 0) {
        aka_quick_learn(&quick, running.handler, false, 0);
    }
    running.handler = 0;
}

static int refuse(request_rec *r, struct aka_conn *conn)
{
    aka_share_count_wait(&conn->core, conn->woke_us, true, conn->woke_us);
    for (running.refused = r; running.refused->prev;) {
        running.refused = running.refused->prev;
    }
    /* No response means no plan, so nothing else of ours counts it. */
    ap_remove_output_filter_byhandle(r->output_filters, AKA_PLAN_FILTER);
    r->connection->aborted = 1;
    r->connection->keepalive = AP_CONN_CLOSE;
    return DONE;
}

static int before_handlers(request_rec *r)
{
    struct aka_conn *conn = conn_to_learn_from(r);
    uint64_t handler;

    if (!conn) {
        return DECLINED;
    }
    note_other_handler();
    handler = aka_quick_kind_of_handler(r->handler ? r->handler : "");
    if (aka_share_is_guest(conn)
        && !(aka_quick_is(&quick, handler) && is_small_file(r, conn)
             && !aka_response_is_exempt(r))) {
        return refuse(r, conn);
    }
    running.handler = handler;
    return DECLINED;
}

static int before_default_handler(request_rec *r)
{
    const struct aka_conn *conn = conn_to_learn_from(r);

    if (conn && running.handler != 0) {
        aka_quick_learn(&quick, running.handler, true, 0);
        running.handler = 0;
        running.is_small_file = is_small_file(r, conn);
    }
    return DECLINED;
}

static int log_transaction(request_rec *r)
{
    const struct aka_conn *conn = conn_to_learn_from(r);
    bool is_refused = r == running.refused;

    if (!conn) {
        return DECLINED;
    }
    note_other_handler();
    if (r->unparsed_uri) {
        aka_quick_learn(
            &quick,
            aka_quick_kind_of_path(r->unparsed_uri, strlen(r->unparsed_uri)),
            running.is_small_file, aka_now_us() - conn->woke_us);
    }
    running.is_small_file = false;
    running.refused = NULL;
    return is_refused ? DONE : DECLINED;
}

void aka_guest_register(void)
{
    ap_hook_handler(before_handlers, NULL, NULL, APR_HOOK_REALLY_FIRST - 1);
    /* Core's default handler, which sends files, is the very last. */
    ap_hook_handler(before_default_handler, NULL, NULL,
                    APR_HOOK_REALLY_LAST - 1);
    /* First, so that DONE keeps the loggers from running. */
    ap_hook_log_transaction(log_transaction, NULL, NULL,
                            APR_HOOK_REALLY_FIRST - 1);
}
