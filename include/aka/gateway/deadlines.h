/* SPDX-License-Identifier: Apache-2.0 */
/* A binary heap of deadlines, each embedded in what it is for. */
#ifndef AKA_DEADLINES_H
#define AKA_DEADLINES_H

#include "aka/base.h"

/* All zeroes is one that is not set. */
struct aka_deadline {
    aka_us due_us;
    uint32_t place; /* from 1 */
};

/* `heap` is the caller's, with room for one more than will ever be set. */
struct aka_deadlines {
    struct aka_deadline **heap;
    uint32_t count;
};

/* AKA_NEVER takes it out. */
void aka_deadline_set(struct aka_deadlines *deadlines,
                      struct aka_deadline *deadline, aka_us due_us);

/* The earliest, or NULL. */
static inline struct aka_deadline *
aka_deadline_first(const struct aka_deadlines *deadlines)
{
    return deadlines->count > 0 ? deadlines->heap[1] : NULL;
}

#endif
