/* SPDX-License-Identifier: Apache-2.0 */
/* The last minutes, for the charts. */
#ifndef AKA_HISTORY_H
#define AKA_HISTORY_H

#include "aka/report/snapshot.h"

/* Point `step % AKA_HISTORY_POINTS` describes the moment `step *
 * AKA_HISTORY_STEP_US`. A server with no traffic writes no points. */
struct aka_history_point {
    _Atomic uint32_t step;
    _Atomic uint32_t occupied;
    _Atomic uint32_t serving;
    _Atomic uint32_t idle;
    _Atomic uint32_t silent;
};

/* Adds a point, if the current step has none. */
void aka_history_record(const struct aka_state *state, aka_us now_us);

#endif
