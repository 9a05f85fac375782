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

#define AKA_SHORTAGE_FIELDS                                                    \
    (offsetof(struct aka_shortage, culprit.names) / sizeof(int64_t))

struct aka_kept_shortage {
    _Atomic int64_t fields[AKA_SHORTAGE_FIELDS];
    _Atomic char names[AKA_TOP_KINDS * AKA_CULPRITS][AKA_TEXT_SIZE];
};

/* Two samples may overlap, and then one of them is partly lost. */
struct aka_history {
    _Atomic aka_us sampled_us;
    _Atomic aka_us explained_us;
    _Atomic aka_us timed_us; /* when a newcomer's wait was last read */

    /* Since when there has been a queue, with nobody admitted from it. */
    _Atomic aka_us standing_us;
    _Atomic uint32_t standing_at;

    _Atomic aka_us warned_us[AKA_BOTTLENECKS];
    _Atomic aka_us flood_warned_us;
    struct aka_kept_shortage last;
    _Atomic uint32_t newest_incident;
    struct aka_kept_shortage incidents[AKA_INCIDENTS];
    struct aka_point points[AKA_SCALES][AKA_SCALE_STEPS];
};

#endif
