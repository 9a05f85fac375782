/* SPDX-License-Identifier: Apache-2.0 */
/* A pairing heap whose nodes are embedded in their members, so that adding one
 * cannot fail. A heap is a pointer to its least node, or NULL. */
#ifndef AKA_HEAP_H
#define AKA_HEAP_H

#include "aka/base.h"

struct aka_heap_node {
    struct aka_heap_node *child;
    struct aka_heap_node *next;
    struct aka_heap_node *previous; /* its parent, if it is the first child */
    int64_t key;
    uint64_t tie; /* decides between equal keys */
};

static inline bool aka_heap_precedes(const struct aka_heap_node *a,
                                     const struct aka_heap_node *b)
{
    return a->key != b->key ? a->key < b->key : a->tie < b->tie;
}

void aka_heap_add(struct aka_heap_node **heap, struct aka_heap_node *node);
void aka_heap_remove(struct aka_heap_node **heap, struct aka_heap_node *node);

/* A timer is a node whose key is the time at which it is due. All zeroes is one
 * that is not set, and a `due_us` of AKA_NEVER cancels it. */
void aka_timer_set(struct aka_heap_node **timers, struct aka_heap_node *timer,
                   aka_us due_us);

/* When the first is due, or AKA_NEVER. */
static inline aka_us aka_timers_due_us(const struct aka_heap_node *timers)
{
    return timers ? timers->key : AKA_NEVER;
}

#endif
