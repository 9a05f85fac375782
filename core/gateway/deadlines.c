/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/gateway/deadlines.h"

static void put(struct aka_deadlines *deadlines, struct aka_deadline *deadline,
                uint32_t place)
{
    deadlines->heap[place] = deadline;
    deadline->place = place;
}

/* Moves the gap at `place` to where the deadline belongs, and fills it. */
static void settle(struct aka_deadlines *deadlines,
                   struct aka_deadline *deadline, uint32_t place)
{
    struct aka_deadline **heap = deadlines->heap;

    for (; place > 1 && heap[place / 2]->due_us > deadline->due_us;
         place /= 2) {
        put(deadlines, heap[place / 2], place);
    }
    for (uint32_t below; (below = 2 * place) <= deadlines->count;
         place = below) {
        below += below < deadlines->count
                 && heap[below + 1]->due_us < heap[below]->due_us;
        if (heap[below]->due_us >= deadline->due_us) {
            break;
        }
        put(deadlines, heap[below], place);
    }
    put(deadlines, deadline, place);
}

void aka_deadline_set(struct aka_deadlines *deadlines,
                      struct aka_deadline *deadline, aka_us due_us)
{
    uint32_t place = deadline->place;

    deadline->due_us = due_us;
    if (due_us != AKA_NEVER) {
        settle(deadlines, deadline, place ? place : ++deadlines->count);
    }
    else if (place) {
        struct aka_deadline *last = deadlines->heap[deadlines->count--];

        deadline->place = 0;
        if (last != deadline) {
            settle(deadlines, last, place);
        }
    }
}
