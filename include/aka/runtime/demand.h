/* SPDX-License-Identifier: Apache-2.0 */
/* How many connections have to make way. */
#ifndef AKA_DEMAND_H
#define AKA_DEMAND_H

#include "aka/state/worker.h"

/* A child of the event MPM, which stops accepting at a number of connections
 * that falls as its threads get busy. */
struct aka_event_load {
    uint32_t connections;
    uint32_t threads;
    uint32_t busy_threads;
    uint32_t factor; /* the whole part of AsyncRequestWorkerFactor */
};

/* How many connections it has to shed to go on accepting. */
uint32_t aka_event_excess(const struct aka_event_load *load);

/* Whether it could take newcomers off its siblings for a while. */
bool aka_event_has_room(const struct aka_event_load *load);

/* The signs of a shortage that only the caller's process can see. */
struct aka_signs {
    uint32_t backlog; /* connections in the listeners' queues */
    uint32_t excess;  /* aka_event_excess() */
};

/* Weighs them with those in the workers' records: children that wait for
 * memory, siblings with room, and connections that a server has accepted but
 * not begun on. While there is a queue, ask again every millisecond or so. */
uint32_t aka_demand(const struct aka_group *group, struct aka_signs signs,
                    aka_us now_us);

#endif
