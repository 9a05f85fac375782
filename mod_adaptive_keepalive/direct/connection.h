/* SPDX-License-Identifier: Apache-2.0 */
/* A direct connection is one that httpd serves itself, with no gateway. */
#ifndef AKA_MODULE_CONNECTION_H
#define AKA_MODULE_CONNECTION_H

#include "common/child.h"

#include <apr_portable.h>
#include <util_filter.h>

#include "aka/os/clock.h"
#include "aka/runtime/wait.h"
#include "aka/tls.h"

/* It belongs to the thread that is serving the connection, or while it has
 * none, to whoever has the set that it waits in. */
struct aka_direct {
    struct aka_connection core;
    conn_rec *c;
    apr_socket_t *socket;
    struct aka_worker thread; /* its record, under the worker MPM */
    _Atomic int streams;      /* of HTTP/2 that are under way, likewise */
    struct aka_tls tls;
    struct aka_agent_cache agent;
    aka_us woke_us;          /* when its last wait ended */
    unsigned traits;         /* of the current request */
    bool may_be_sending;     /* that request, still */
    bool has_proxy_protocol; /* mod_remoteip takes its address from that */

    struct {
        bool is_counted;     /* among the child's connections */
        bool has_thread;     /* and counts as a busy one */
        bool is_handed_over; /* the reaper may know of it */
    } event;
};

/* NULL for backend connections and HTTP/2 streams, while the module is off,
 * and in a process that a script has forked. */
static inline struct aka_direct *aka_direct_of(const conn_rec *c)
{
    return aka_child.is_serving ? ap_get_module_config(
               c->conn_config, &adaptive_keepalive_module)
                                : NULL;
}

/* connection.c: its start and end. */
void aka_direct_register(void);

/* Periodic upkeep, which costs next to nothing unless it is due. */
void aka_direct_tick(const struct aka_direct *conn, aka_us now_us);

/* Ends a wait as aka_wait_poll() says: by its limit, or early. */
void aka_direct_end_wait(struct aka_direct *conn, enum aka_poll_result outcome,
                         aka_us now_us);

/* http2.c: shows whether a connection has a stream under way. */
void aka_http2_register(void);

/* input.c: the wait for a request. */
void aka_input_register(void);
void aka_input_attach(struct aka_direct *conn);

/* Whether no part of a next request has been read from the socket. */
bool aka_input_is_empty(const struct aka_direct *conn);

/* response.c: the plan for a connection, made as each response starts. */
void aka_response_register(void);

/* For a filter just above HTTP_HEADER, where it overrules mod_headers. */
void aka_announce_close(request_rec *r);

/* keep_alive_header.c. See aka_connection_advertised_us(). */
void aka_keep_alive_header_register(void);
void aka_keep_alive_header_limit(request_rec *r, aka_us timeout_us);

/* For a filter of type AP_FTYPE_TRANSCODE, on the first brigade that it sees.
 */
void aka_keep_alive_header_set(request_rec *r, apr_bucket_brigade *bb,
                               aka_us timeout_us);

#endif
