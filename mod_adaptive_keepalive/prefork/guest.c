/* SPDX-License-Identifier: Apache-2.0 */
/* Learns which requests are quick, and holds a guest to that.
 *
 * A request cannot be put back once it is read, so the child goes by what the
 * same URL has been before. What it is this time shows at the handler hook. If
 * a guest's is not a small file after all, its connection is closed there, with
 * nothing run, sent or logged, and the browser sends it again. */
#include "share.h"

#include <http_protocol.h>
#include <http_request.h>
#include <util_filter.h>

#include "aka/os/socket.h"

/* For a response's head, and TLS's framing. */
#define OVERHEAD_BYTES 4096

/* Should a guest block on its client after all, as in a TLS renegotiation. */
#define GUEST_TIMEOUT_US (300 * AKA_MS)

/* Of the request that is running. */
static struct {
    uint64_t file_key; /* as its first handler found it */
    bool is_small_file;
    const request_rec *refused;
} running;

static uint64_t key_of(const char *first, const char *second)
{
    return aka_quick_key(aka_word_trimmed(first ? first : ""),
                         aka_word_trimmed(second ? second : ""));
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

/* httpd sets the timeout again for the connection's next request. */
static int post_read_request(request_rec *r)
{
    const struct aka_conn *conn = aka_conn_of(r->connection);

    if (conn && aka_share_is_guest(conn)) {
        apr_socket_timeout_set(conn->socket, GUEST_TIMEOUT_US);
    }
    return DECLINED;
}

static int before_handlers(request_rec *r)
{
    struct aka_conn *conn = conn_to_learn_from(r);

    if (!conn) {
        return DECLINED;
    }
    if (!r->prev) {
        running.file_key = key_of(r->filename, r->handler);
    }
    if (aka_share_is_guest(conn)
        && !(aka_quick_is(&aka_child.process.group, running.file_key)
             && is_small_file(r, conn) && !aka_response_is_exempt(r))) {
        return refuse(r, conn);
    }
    return DECLINED;
}

static int before_default_handler(request_rec *r)
{
    const struct aka_conn *conn = conn_to_learn_from(r);

    if (conn) {
        running.is_small_file = is_small_file(r, conn);
    }
    return DECLINED;
}

static int log_transaction(request_rec *r)
{
    const struct aka_conn *conn = conn_to_learn_from(r);
    bool is_refused = r == running.refused;

    if (conn) {
        const struct aka_group *group = &aka_child.process.group;
        aka_us duration_us = aka_now_us() - conn->woke_us;

        aka_quick_learn(
            group,
            key_of(apr_table_get(r->headers_in, "Host"), r->unparsed_uri),
            running.is_small_file, duration_us);
        aka_quick_learn(group, running.file_key, running.is_small_file,
                        duration_us);
        memset(&running, 0, sizeof running);
    }
    return is_refused ? DONE : DECLINED;
}

void aka_guest_register(void)
{
    ap_hook_post_read_request(post_read_request, NULL, NULL,
                              APR_HOOK_REALLY_FIRST);
    ap_hook_handler(before_handlers, NULL, NULL, APR_HOOK_REALLY_FIRST - 1);
    /* Core's default handler, which sends files, is the very last. */
    ap_hook_handler(before_default_handler, NULL, NULL,
                    APR_HOOK_REALLY_LAST - 1);
    /* First, so that DONE keeps the loggers from running. */
    ap_hook_log_transaction(log_transaction, NULL, NULL,
                            APR_HOOK_REALLY_FIRST - 1);
}
