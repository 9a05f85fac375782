/* SPDX-License-Identifier: Apache-2.0 */
/* The client behind a proxy, as mod_remoteip will find it. Only the order of
 * the queue and the reports go by it. No access rule does. */
#ifndef AKA_GATEWAY_REMOTEIP_H
#define AKA_GATEWAY_REMOTEIP_H

#include "gateway/gateway.h"

/* That server's RemoteIPHeader, or NULL. */
const char *aka_remoteip_header(const server_rec *s);

/* `list` is that header's value. `address` is the peer's, and becomes that of
 * the first host in the list, from its end, that is no trusted proxy. */
void aka_remoteip_follow(const server_rec *s, struct aka_str list,
                         struct aka_address *address);

#endif
