/* SPDX-License-Identifier: Apache-2.0 */
/* Lists whose links are embedded in their members. APR's rings would do, but
 * they need a compiler that is told to overlook their aliasing. */
#ifndef AKA_LIST_H
#define AKA_LIST_H

#include "aka/base.h"

/* A member's link, which is all zeroes outside a list, or a list's own. */
struct aka_link {
    struct aka_link *next;
    struct aka_link *previous;
};

#define AKA_EMPTY_LIST(list)                                                   \
    {                                                                          \
        &(list), &(list)                                                       \
    }

static inline void aka_list_init(struct aka_link *list)
{
    *list = (struct aka_link){list, list};
}

/* Before a list's own link is at its end. */
static inline void aka_link_before(struct aka_link *place,
                                   struct aka_link *link)
{
    *link = (struct aka_link){place, place->previous};
    place->previous->next = link;
    place->previous = link;
}

static inline void aka_unlink(struct aka_link *link)
{
    if (link->next) {
        link->next->previous = link->previous;
        link->previous->next = link->next;
        *link = (struct aka_link){NULL, NULL};
    }
}

static inline bool aka_list_is_empty(const struct aka_link *list)
{
    return list->next == list;
}

/* For a struct whose first member is its `link`. The body may remove `item`. */
#define AKA_EACH(type, item, list)                                             \
    for (struct type * (item) = (struct type *)(list)->next,                   \
                       *item##_next = (struct type *)(item)->link.next;        \
         &(item)->link != (list);                                              \
         (item) = item##_next, item##_next = (struct type *)(item)->link.next)

#endif
