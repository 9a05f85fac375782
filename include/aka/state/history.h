/* SPDX-License-Identifier: Apache-2.0 */
/* What the server remembers for reports. Workers add to it as they tick. When
 * all of them are stuck none does, so others have to look from outside. */
#ifndef AKA_HISTORY_H
#define AKA_HISTORY_H

#include "aka/report/shortage.h"

/* What only the caller can see. All zeroes is nothing. */
struct aka_look {
    uint32_t backlog; /* connections in the listeners' queues */
    aka_us waited_us; /* how long a newcomer has been there, or was */
    struct aka_cpu_use cpu;
};

/* Takes a sample, if one is due or the look has news. */
void aka_history_record(const struct aka_state *state,
                        const struct aka_look *look, aka_us now_us);

/* The connections that have left the queue, wrapping. */
uint32_t aka_history_admitted(const struct aka_state *state);

#endif
