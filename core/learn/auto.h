/* SPDX-License-Identifier: Apache-2.0 */
/* What `auto` learns: how likely a connection that has been idle for a given
 * time is to be reused. From the short waits, that tells when a page's burst is
 * over. From the long ones, the pauses, it tells how long a connection that
 * costs no worker is worth keeping. */
#ifndef AKA_AUTO_H
#define AKA_AUTO_H

#include "aka/learn/histogram.h"
#include "learn/tuning.h"

/* How an idle wait ended. */
enum aka_outcome {
    AKA_REUSED,    /* a request came: the wait was a gap */
    AKA_ABANDONED, /* the client closed: no request would ever have come */
    AKA_CUT,       /* the server closed: the gap is longer than the wait */
    AKA_OUTCOMES
};

/* Shared. All zeroes is the state before the first sample. */
struct aka_auto {
    _Atomic aka_us timeout_us;
    _Atomic aka_us updated_us;
    _Atomic uint64_t added; /* weight, since the last update */
    struct aka_histogram ended[AKA_OUTCOMES];
};

aka_us aka_auto_timeout_us(const struct aka_auto *waits, aka_us floor_us,
                           aka_us ceiling_us);

/* Adds a wait, and updates the timeout when due. `earlier_us` is the sum of the
 * connection's gaps so far, which limits how much that one can teach. */
void aka_auto_record(struct aka_auto *waits, enum aka_outcome outcome,
                     aka_us waited_us, aka_us earlier_us, aka_us floor_us,
                     aka_us ceiling_us, aka_us now_us);

/* The same two for pauses, which are the waits that outlast `floor_us`. The
 * timeout starts at the ceiling. */
aka_us aka_pause_timeout_us(const struct aka_auto *pauses, aka_us floor_us,
                            aka_us ceiling_us);
void aka_pause_record(struct aka_auto *pauses, enum aka_outcome outcome,
                      aka_us waited_us, aka_us earlier_us, aka_us floor_us,
                      aka_us ceiling_us, aka_us now_us);

/* What is left of such a timeout if a pause may last only `spare_us` beyond
 * `floor_us`, on average. Beyond the floor it is in whole seconds. */
aka_us aka_pause_promise_us(const struct aka_auto *pauses, aka_us timeout_us,
                            aka_us floor_us, aka_us spare_us);

/* Whether the wait with this number is one of those that are left longer than
 * the timeout, to see whether that has become too short. The number is
 * scrambled, so that pages of a regular length cannot keep those waits off
 * their last object. */
static inline bool aka_is_left_longer(uint64_t number)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);

    return number * golden_ratio < UINT64_MAX / AKA_LONGER_EVERY;
}

#endif
