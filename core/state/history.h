/* SPDX-License-Identifier: Apache-2.0 */
/* The last minutes in detail, the last day's peaks, and the last shortages. */
#ifndef AKA_STATE_HISTORY_H
#define AKA_STATE_HISTORY_H

#include "aka/state/history.h"
#include "aka/report/snapshot.h"

/* Point `step % AKA_HISTORY_POINTS` describes the moment `step *
 * AKA_HISTORY_STEP_US`. A step with no sample has no point. */
struct aka_history_point {
    _Atomic uint32_t step;
    _Atomic uint32_t occupied;
    _Atomic uint32_t serving;
    _Atomic uint32_t idle;
    _Atomic uint32_t silent;
};

/* Likewise, by AKA_DAY_POINTS and AKA_DAY_STEP_US. */
struct aka_day_point {
    _Atomic uint32_t step;
    _Atomic uint32_t peaks[AKA_PEAKS];
};

struct aka_kept_shortage {
    _Atomic int64_t words[sizeof(struct aka_shortage) / sizeof(int64_t)];
};

/* Shared. Two samples may overlap, and then one of them is partly lost. */
struct aka_history {
    _Atomic aka_us sampled_us;
    _Atomic aka_us timed_us; /* when a newcomer's wait was last read */

    /* Since when there has been a queue, with nobody admitted from it. */
    _Atomic aka_us standing_us;
    _Atomic uint32_t standing_at;

    /* The first of two readings; see aka/os/cpu.h. */
    _Atomic int32_t cpu_pid;
    _Atomic aka_us cpu_due_us;
    _Atomic aka_us cpu_read_us;
    _Atomic aka_us cpu_runnable_us;
    _Atomic aka_us cpu_idle_us;

    struct aka_kept_shortage last;
    struct aka_kept_shortage last_severe;
    struct aka_history_point points[AKA_HISTORY_POINTS];
    struct aka_day_point day[AKA_DAY_POINTS];
};

/* Whether a sample has seen a shortage in the last seconds. */
bool aka_history_is_short(const struct aka_state *state, aka_us now_us);

/* Fills in the snapshot's workers, memory, day and shortages, as they would be
 * after a sample. It writes nothing to the state. */
void aka_history_read(const struct aka_state *state,
                      const struct aka_look *look,
                      struct aka_snapshot *snapshot, aka_us now_us);

#endif
