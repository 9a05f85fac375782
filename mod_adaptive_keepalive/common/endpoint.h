/* SPDX-License-Identifier: Apache-2.0 */
/* A local address and port, and the servers that answer there. A connection
 * goes direct before it has named a server, so all of them go direct if any of
 * them must. */
#ifndef AKA_COMMON_ENDPOINT_H
#define AKA_COMMON_ENDPOINT_H

#include "aka/gateway/frame.h"
#include "aka/gateway/hello.h"
#include "common/vhost_info.h"

struct aka_endpoint {
    const struct aka_vhost_info *vhost; /* the first, whose limits apply */
    apr_array_header_t *vhosts;
    struct aka_head_limits limits;
    bool is_direct;     /* by the configuration */
    bool mixes_ciphers; /* a request may name a server with other ciphers */
};

/* Call in the parent, after aka_vhost_info_read(). Returns 0 or an errno value.
 */
int aka_endpoints_start(apr_pool_t *pconf);

/* For a connection from aka_hooks_create_connection(). */
const struct aka_endpoint *aka_endpoint_of(conn_rec *c);

/* The server that a request's Host header names. */
const struct aka_vhost_info *
aka_endpoint_vhost(const struct aka_endpoint *endpoint, struct aka_str host);

/* Whether a new connection goes direct: by the configuration, by what children
 * have found out since, or by its ClientHello. */
bool aka_endpoint_is_direct(const struct aka_endpoint *endpoint,
                            const union aka_sockaddr *peer, aka_us now_us);
bool aka_endpoint_needs_renegotiation(const struct aka_endpoint *endpoint,
                                      const struct aka_hello *hello);

/* Makes later connections to this one's address direct, until a restart. False
 * if they are already. */
bool aka_endpoint_send_all_direct(const conn_rec *c, const char *reason);

/* Likewise for those of its client's address alone, and for some minutes. */
void aka_endpoint_send_client_direct(const conn_rec *c, aka_us now_us);

#endif
