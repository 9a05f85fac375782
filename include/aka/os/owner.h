/* SPDX-License-Identifier: Apache-2.0 */
/* Who is at the other end of a TCP connection from this machine. */
#ifndef AKA_OS_OWNER_H
#define AKA_OS_OWNER_H

#include "aka/address.h"

/* Whether this process's user made the peer's socket. For a peer on another
 * machine it makes no system call. Where the kernel will not tell, any local
 * peer passes. */
bool aka_peer_is_self(const struct sockaddr *local,
                      const struct sockaddr *peer);

#endif
