/* SPDX-License-Identifier: Apache-2.0 */
/* Whether busy workers wait for a CPU or for something else. The scheduler's
 * own count of the wait takes in quotas, affinity and other programs alike.
 * These read /proc with stdio, so they are not for the shim. */
#ifndef AKA_OS_CPU_H
#define AKA_OS_CPU_H

#include "aka/state/history.h"

/* Running totals, which are negative if they cannot be read. */
struct aka_cpu_reading {
    int32_t pid;
    aka_us read_us;
    aka_us runnable_us; /* of all the threads of the process */
    aka_us idle_us;     /* of the machine's average CPU */
};

/* One of the processes that are serving a request, or 0. The number comes from
 * shared memory. */
int32_t aka_cpu_pick(const struct aka_state *state, aka_us now_us);

struct aka_cpu_reading aka_cpu_read(int32_t pid, aka_us now_us);

/* Reads the same process again. */
struct aka_cpu_use aka_cpu_since(const struct aka_state *state,
                                 const struct aka_cpu_reading *before,
                                 aka_us now_us);

/* In a shortage, true for one caller twice a second, who is then to call the
 * second function. That adds to the shortage in the history. */
bool aka_cpu_is_due(const struct aka_state *state, aka_us now_us);
void aka_cpu_record(const struct aka_state *state, aka_us now_us);

#endif
