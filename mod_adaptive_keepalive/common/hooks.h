/* SPDX-License-Identifier: Apache-2.0 */
/* Other modules' connection hooks. One client's connection is two to httpd:
 * the gateway's has mod_ssl on it, and the child's has every other module. */
#ifndef AKA_COMMON_HOOKS_H
#define AKA_COMMON_HOOKS_H

#include "common/module.h"

#include "aka/gateway/frame.h"

#define AKA_SSL_MODULE "mod_ssl.c"

/* A module whose hooks may rely on seeing each connection once, or NULL. */
const char *aka_hooks_untested(void);

/* Makes httpd's record of a connection, with no socket, and finds its server.
 */
conn_rec *aka_hooks_create_connection(apr_pool_t *pool,
                                      const union aka_sockaddr *local,
                                      const union aka_sockaddr *peer,
                                      apr_bucket_alloc_t *buckets);

/* Run pre_connection for the named module alone, or for all others. They return
 * false if the connection is refused. */
bool aka_hooks_connect_only(conn_rec *c, const char *name);
bool aka_hooks_connect_except(conn_rec *c, const char *name);

/* After those: whether mod_remoteip awaits the PROXY protocol's header. */
bool aka_hooks_expect_proxy_header(const conn_rec *c);

void aka_hooks_child_init_only(apr_pool_t *pchild, const char *name);

#endif
