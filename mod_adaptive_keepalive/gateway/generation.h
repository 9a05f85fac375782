/* SPDX-License-Identifier: Apache-2.0 */
/* What the parent keeps from one configuration to the next, so that the
 * gateways of earlier ones can give their requests to the new children: the
 * shared memory, and the outer end of each gateway's join socket. */
#ifndef AKA_GATEWAY_GENERATION_H
#define AKA_GATEWAY_GENERATION_H

#include <sys/types.h>

#include "common/channel.h"

/* Call as the module is loaded. It tells the last generation to wait for one of
 * the next two. */
void aka_generation_announce(void);

/* Fills in what `aka_gateways` has of shared memory and of gateways, and gives
 * the inner ends of this generation's join sockets. Returns 0 or an errno
 * value. */
int aka_generation_open(uint32_t wanted, int *inner_ends);

/* No generation follows. The gateways that there are finish their connections
 * with the children that they have. */
void aka_generation_end_all(void);

/* For a fork of the parent that is no gateway. */
void aka_generation_close_notices(void);

/* For a fork of the parent that is neither a child nor a gateway. */
void aka_generation_close_sockets(void);

/* Which process is the gateway with that index. */
void aka_generation_set_pid(uint32_t index, pid_t pid);
pid_t aka_generation_pid(uint32_t index);

/* Clears what a gateway that has exited leaves in shared memory. One of an
 * earlier generation gives up its index too. */
void aka_generation_forget(pid_t pid);

#endif
