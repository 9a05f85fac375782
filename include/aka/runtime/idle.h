/* SPDX-License-Identifier: Apache-2.0 */
/* The idle connections of a child of the event MPM. It allocates nothing and
 * takes no lock. */
#ifndef AKA_IDLE_H
#define AKA_IDLE_H

#include "aka/runtime/connection.h"

/* All zeroes is the empty set. Only the core looks inside. */
struct aka_idle_set {
    struct aka_heap_node *kept;        /* by when each falls due */
    struct aka_heap_node *reclaimable; /* past their timeout; oldest first */
};

/* Whether the socket shows that a connection has been idle all this time. If
 * not, it must postpone the connection. */
typedef bool aka_confirm_fn(struct aka_connection *connection, aka_us now_us);

/* A connection is in one set at most. Removing one that is in none is fine. */
void aka_idle_add(struct aka_idle_set *set, struct aka_connection *connection);
void aka_idle_remove(struct aka_connection *connection);

/* When aka_idle_expire() next has something to do, or AKA_NEVER. */
aka_us aka_idle_next_due_us(const struct aka_idle_set *set);

/* Removes and returns a connection whose time is up, or returns NULL. Those
 * past a timeout under `auto` become reclaimable instead. */
struct aka_connection *aka_idle_expire(struct aka_idle_set *set,
                                       aka_confirm_fn *confirm, aka_us now_us);

/* Confirms and removes the oldest reclaimable connection, or returns NULL. */
struct aka_connection *aka_idle_pick(struct aka_idle_set *set,
                                     aka_confirm_fn *confirm, aka_us now_us);

static inline bool aka_idle_can_reclaim(const struct aka_idle_set *set)
{
    return set->reclaimable != NULL;
}

#endif
