/* SPDX-License-Identifier: Apache-2.0 */
/* The peaks and the last shortages, in the shared state. */
#ifndef AKA_STATE_HISTORY_H
#define AKA_STATE_HISTORY_H

#include "aka/state/history.h"

/* Point `step % AKA_SCALE_STEPS` of a scale has the peaks of that step. */
struct aka_point {
    _Atomic uint32_t step;
    _Atomic uint32_t peaks[AKA_PEAKS];
};

#define AKA_SHORTAGE_WORDS                                                     \
    (offsetof(struct aka_shortage, culprit.names) / sizeof(int64_t))

struct aka_kept_shortage {
    _Atomic int64_t words[AKA_SHORTAGE_WORDS];
    _Atomic char names[AKA_TOP_KINDS][AKA_TEXT_SIZE];
};

/* Two samples may overlap, and then one of them is partly lost. */
struct aka_history {
    _Atomic aka_us sampled_us;
    _Atomic aka_us timed_us; /* when a newcomer's wait was last read */

    /* Since when there has been a queue, with nobody admitted from it. */
    _Atomic aka_us standing_us;
    _Atomic uint32_t standing_at;

    /* The first of two readings; see aka/runtime/cpu.h. */
    _Atomic int32_t cpu_pid;
    _Atomic aka_us cpu_due_us;
    _Atomic aka_us cpu_read_us;
    _Atomic aka_us cpu_runnable_us;
    _Atomic aka_us cpu_idle_us;

    _Atomic aka_us warned_us[AKA_BOTTLENECKS];
    struct aka_kept_shortage last;
    struct aka_kept_shortage last_severe;
    struct aka_point points[AKA_SCALES][AKA_SCALE_STEPS];
};

/* Whether a sample has seen a shortage, or a severe one, in the last seconds.
 */
bool aka_history_is_short(const struct aka_state *state, aka_us now_us);
bool aka_history_is_severe(const struct aka_state *state, aka_us now_us);

#endif
