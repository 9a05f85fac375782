/* SPDX-License-Identifier: Apache-2.0 */
/* How long requests take, and from that, when one counts as slow: when those
 * that have run so long mostly go on for longer than a reconnect would take. */
#ifndef AKA_DURATIONS_H
#define AKA_DURATIONS_H

#include "aka/histogram.h"

#define AKA_SLOW_MIN_US (100 * AKA_MS)
#define AKA_SLOW_MAX_US (350 * AKA_MS)

/* Shared. All zeroes is the state before the first sample. */
struct aka_durations {
    _Atomic aka_us slow_us;
    _Atomic uint32_t samples;
    struct aka_histogram histogram;
};

void aka_durations_record(struct aka_durations *durations, aka_us duration_us);
aka_us aka_durations_slow_us(const struct aka_durations *durations);

#endif
