/* SPDX-License-Identifier: Apache-2.0 */
#include "learn/durations.h"

#include "learn/ewma.h"

#define FIRST_SLOW_US (200 * AKA_MS)

/* About what a close costs a browser that has to send its request again. */
#define RECONNECT_US (150 * AKA_MS)

/* Shorter requests say nothing of the threshold, and are by far the most. */
#define COUNTED_FROM_US (20 * AKA_MS)

#define WEIGHT 256U
#define UPDATE_SAMPLES 16U
#define FORGET (1.0 / 32)
#define ALPHA 0.7

aka_us aka_durations_slow_us(const struct aka_durations *durations)
{
    aka_us slow_us = AKA_LOAD(&durations->slow_us);

    return slow_us == 0 ? FIRST_SLOW_US
                        : aka_clamp(slow_us, AKA_SLOW_MIN_US, AKA_SLOW_MAX_US);
}

static double longer_than(const struct aka_histogram *histogram, aka_us age_us)
{
    double weight = 0;

    for (unsigned bin = aka_bin_of(age_us); bin < AKA_BINS; bin++) {
        weight += (double)AKA_LOAD(&histogram->bins[bin]);
    }
    return weight;
}

/* The first age at which at most a quarter of those left end soon. */
static aka_us find_slow_us(const struct aka_histogram *histogram)
{
    unsigned bin = aka_bin_of(AKA_SLOW_MIN_US);

    for (; aka_bin_edge_us(bin) < AKA_SLOW_MAX_US; bin++) {
        aka_us age_us = aka_bin_edge_us(bin);

        if (longer_than(histogram, age_us + RECONNECT_US)
            >= 0.75 * longer_than(histogram, age_us)) {
            break;
        }
    }
    /* The next bin, for a margin over a peak that ends just here. */
    return aka_bin_edge_us(bin + 1);
}

void aka_durations_record(struct aka_durations *durations, aka_us duration_us)
{
    if (duration_us < COUNTED_FROM_US) {
        return;
    }
    aka_histogram_add(&durations->histogram, duration_us, WEIGHT);
    if ((AKA_ADD(&durations->samples, 1) + 1) % UPDATE_SAMPLES == 0) {
        AKA_STORE(&durations->slow_us,
                  aka_ewma(aka_durations_slow_us(durations),
                           find_slow_us(&durations->histogram), ALPHA));
        aka_histogram_decay(&durations->histogram, FORGET);
    }
}
