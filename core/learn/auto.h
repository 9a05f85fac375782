/* SPDX-License-Identifier: Apache-2.0 */
/* What `auto` learns: how likely a connection that has been idle for a given
 * time is to be reused, and from that, when a page's burst is over. */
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

#endif
