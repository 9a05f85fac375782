/* What `auto` learns: how likely a connection that has been idle for a given
 * time is to be reused, and from that, when a page's burst is over. */
#ifndef AKA_REUSE_H
#define AKA_REUSE_H

#include "aka/histogram.h"

/* The timeout until something is learned. */
#define AKA_CAUTIOUS_US (500 * AKA_MS)

/* How an idle wait ended. */
enum aka_outcome {
    AKA_REUSED,    /* a request came: the wait was a gap */
    AKA_ABANDONED, /* the client closed: no request would ever have come */
    AKA_CUT,       /* the server closed: the gap is longer than the wait */
    AKA_OUTCOMES
};

/* Shared. All zeroes is the state before the first sample. */
struct aka_reuse {
    _Atomic aka_us timeout_us;
    _Atomic aka_us updated_us;
    _Atomic uint64_t added; /* weight, since the last update */
    _Atomic uint64_t fresh; /* the same, had every wait a full say */
    struct aka_histogram waits[AKA_OUTCOMES];
    _Atomic uint32_t promise[AKA_BINS];
};

aka_us aka_reuse_timeout_us(const struct aka_reuse *reuse, aka_us floor_us,
                            aka_us ceiling_us);

/* Adds a wait, and updates the estimates when due. `say_used` belongs to the
 * connection, starts at 0, and limits how much that one can teach. */
void aka_reuse_record(struct aka_reuse *reuse, enum aka_outcome outcome,
                      aka_us waited_us, uint32_t *say_used, aka_us floor_us,
                      aka_us ceiling_us, aka_us now_us);

/* The reuses to expect per 1000 s of keeping a connection of this age. */
uint32_t aka_reuse_promise(const struct aka_reuse *reuse, aka_us idle_us);

#endif
