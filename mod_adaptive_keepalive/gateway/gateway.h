/* SPDX-License-Identifier: Apache-2.0 */
/* A gateway: a process that holds connections, and never runs a handler.
 *
 *     accept ─> protocol (http1, http2) ─> connection ─> handshake, wire
 *                   │
 *                   └─> stream ─> dispatch ─> pool
 *                          └────> output ─> files
 *
 * Calls go the way of the arrows. Events come back through the table of
 * callbacks that each part declares in its header. All of it runs on one
 * thread, which never blocks: jobs.h runs what may. */
#ifndef AKA_GATEWAY_GATEWAY_H
#define AKA_GATEWAY_GATEWAY_H

#include "common/module.h"

#include "common/channel.h"
#include "gateway/loop.h"

/* What one connection may read or write before the others have their turn. */
#define AKA_TURN_BYTES (256L * 1024)

/* See AKA_TO(). */
#define AKA_ASSERT_MOVE(moves, from, to) ap_assert((moves)[from] & AKA_TO(to))

struct aka_gateway {
    uint32_t index; /* in the shared table of gateways */
    apr_pool_t *pool;
};

extern struct aka_gateway aka_gateway;

/* Whether it takes no newcomer, and exits when its connections are through. */
static inline bool aka_gateway_is_draining(void)
{
    return aka_gateways_phase() != AKA_PHASE_RUNNING;
}

/* Whether that one is neither nearly full nor stalled. */
bool aka_gateway_has_room(uint32_t index);

/* Whether any of this generation has, the standby included. */
bool aka_gateways_have_room(void);

#endif
