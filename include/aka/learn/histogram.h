/* SPDX-License-Identifier: Apache-2.0 */
/* A histogram of durations, from 1 ms to about 17 minutes. Bins are 1 ms wide
 * up to 16 ms, and after that there are eight to each doubling. */
#ifndef AKA_HISTOGRAM_H
#define AKA_HISTOGRAM_H

#include "aka/base.h"

#define AKA_BINS 144U
#define AKA_BINS_PER_OCTAVE 8U

struct aka_histogram {
    _Atomic uint64_t bins[AKA_BINS];
};

/* Durations out of range fall into the first or the last bin. */
unsigned aka_bin_of(aka_us duration_us);

/* The lower edge of a bin, for 0 <= bin <= AKA_BINS. */
aka_us aka_bin_edge_us(unsigned bin);

void aka_histogram_add(struct aka_histogram *histogram, aka_us duration_us,
                       uint64_t weight);

/* Forgets a share (0 to 1) of every bin. Concurrent additions are kept. */
void aka_histogram_decay(struct aka_histogram *histogram, double share);

#endif
