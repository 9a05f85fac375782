/* SPDX-License-Identifier: Apache-2.0 */
/* A set of connections that are waiting for a request: the one of a worker
 * that blocks, those of a child that shares, or those of an event child. It
 * allocates nothing and takes no lock. */
#ifndef AKA_IDLE_H
#define AKA_IDLE_H

#include "aka/connection.h"

/* In the order of its members' keys. */
struct aka_idle_list {
    struct aka_connection *first;
    struct aka_connection *last;
};

enum aka_idle_kind {
    AKA_IDLE_KEPT,        /* by when the plan or the server next acts */
    AKA_IDLE_RECLAIMABLE, /* past the timeout; by when the server ends it */
    AKA_IDLE_ASKING,      /* has a request waiting; by when that came */
    AKA_IDLE_KINDS
};

/* All zeroes is the empty set. Only the core looks inside. */
struct aka_idle_set {
    struct aka_idle_list lists[AKA_IDLE_KINDS];
    uint32_t count;
};

/* Whether the socket shows that a connection has been idle all this time. If
 * not, it must postpone the connection. */
typedef bool aka_confirm_fn(struct aka_connection *connection, aka_us now_us);

/* A connection is in one set at most. Removing one that is in none is fine. */
void aka_idle_add(struct aka_idle_set *set, struct aka_connection *connection);
void aka_idle_remove(struct aka_idle_set *set,
                     struct aka_connection *connection);

/* When aka_idle_expire() next has something to do, or AKA_NEVER. */
aka_us aka_idle_next_due_us(const struct aka_idle_set *set);

/* Removes and returns a connection whose time is up, by its plan or by its
 * limit, or returns NULL. Those past a timeout under `auto` become
 * reclaimable instead. */
struct aka_connection *aka_idle_expire(struct aka_idle_set *set,
                                       aka_confirm_fn *confirm, aka_us now_us);

/* The reclaimable connection least likely to be reused, or NULL. The second
 * confirms it and removes it. */
struct aka_connection *aka_idle_best(const struct aka_idle_set *set,
                                     aka_us now_us);
struct aka_connection *aka_idle_pick(struct aka_idle_set *set,
                                     aka_confirm_fn *confirm, aka_us now_us);

/* A request has come on a member, and has to wait for its turn. */
void aka_idle_ask(struct aka_idle_set *set, struct aka_connection *connection,
                  aka_us since_us);

/* When that was, or AKA_NEVER if it has no request waiting. */
aka_us aka_idle_asked_us(const struct aka_idle_set *set,
                         const struct aka_connection *connection);

/* These go through the members of one kind, in order. */
static inline struct aka_connection *
aka_idle_first(const struct aka_idle_set *set, enum aka_idle_kind kind)
{
    return set->lists[kind].first;
}

static inline struct aka_connection *
aka_idle_next(const struct aka_connection *connection)
{
    return connection->next;
}

static inline uint32_t aka_idle_count(const struct aka_idle_set *set)
{
    return set->count;
}

static inline bool aka_idle_is_member(const struct aka_connection *connection)
{
    return connection->list != NULL;
}

#endif
