/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/heap.h"

/* Both are roots, and either may be NULL. */
static struct aka_heap_node *meld(struct aka_heap_node *a,
                                  struct aka_heap_node *b)
{
    struct aka_heap_node *root;
    struct aka_heap_node *child;

    if (!a || !b) {
        return a ? a : b;
    }
    root = aka_heap_precedes(b, a) ? b : a;
    child = root == a ? b : a;
    child->previous = root;
    child->next = root->child;
    if (child->next) {
        child->next->previous = child;
    }
    root->child = child;
    return root;
}

static struct aka_heap_node *take_first(struct aka_heap_node **list)
{
    struct aka_heap_node *first = *list;

    if (first) {
        *list = first->next;
        first->next = first->previous = NULL;
    }
    return first;
}

/* In pairs from the left, and then those from the right. */
static struct aka_heap_node *meld_siblings(struct aka_heap_node *siblings)
{
    struct aka_heap_node *pairs = NULL;
    struct aka_heap_node *root = NULL;

    while (siblings) {
        struct aka_heap_node *first = take_first(&siblings);
        struct aka_heap_node *pair = meld(first, take_first(&siblings));

        pair->next = pairs;
        pairs = pair;
    }
    while (pairs) {
        root = meld(root, take_first(&pairs));
    }
    return root;
}

void aka_heap_add(struct aka_heap_node **heap, struct aka_heap_node *node)
{
    node->child = node->next = node->previous = NULL;
    *heap = meld(*heap, node);
}

void aka_heap_remove(struct aka_heap_node **heap, struct aka_heap_node *node)
{
    struct aka_heap_node *children = meld_siblings(node->child);

    if (node == *heap) {
        *heap = children;
        return;
    }
    if (node->previous->child == node) {
        node->previous->child = node->next;
    }
    else {
        node->previous->next = node->next;
    }
    if (node->next) {
        node->next->previous = node->previous;
    }
    node->previous = NULL;
    *heap = meld(*heap, children);
}

void aka_timer_set(struct aka_heap_node **timers, struct aka_heap_node *timer,
                   aka_us due_us)
{
    if (timer == *timers || timer->previous) {
        aka_heap_remove(timers, timer);
    }
    timer->key = due_us;
    if (due_us != AKA_NEVER) {
        aka_heap_add(timers, timer);
    }
}
