/* SPDX-License-Identifier: Apache-2.0 */
/* Circular lists. The link is the first member of whatever is listed. */
#ifndef AKA_QUEUE_LINK_H
#define AKA_QUEUE_LINK_H

#include "aka/queue/queue.h"

static inline void aka_link_init(struct aka_link *list)
{
    list->next = list;
    list->previous = list;
}

static inline bool aka_link_is_empty(const struct aka_link *list)
{
    return list->next == list;
}

static inline void aka_link_append(struct aka_link *list, struct aka_link *link)
{
    link->next = list;
    link->previous = list->previous;
    list->previous->next = link;
    list->previous = link;
}

static inline void aka_link_remove(const struct aka_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

/* The body may remove `item`. */
#define AKA_EACH(type, item, list)                                             \
    for (struct type *item = (struct type *)(list)->next,                      \
                     *item##_next = (struct type *)(item)->link.next;          \
         &(item)->link != (list);                                              \
         (item) = item##_next, item##_next = (struct type *)(item)->link.next)

#endif
