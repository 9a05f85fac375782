/* SPDX-License-Identifier: Apache-2.0 */
/* A pairing heap whose nodes are embedded in their members, so that adding one
 * cannot fail. A heap is a pointer to its least node, or NULL. */
#ifndef AKA_QUEUE_HEAP_H
#define AKA_QUEUE_HEAP_H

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

#endif
