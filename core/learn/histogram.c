/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/learn/histogram.h"

#define OCTAVE_BITS 3U

_Static_assert(1U << OCTAVE_BITS == AKA_BINS_PER_OCTAVE, "bins per octave");

unsigned aka_bin_of(aka_us duration_us)
{
    aka_us last_us = aka_bin_edge_us(AKA_BINS - 1);
    uint32_t ms = (uint32_t)(aka_clamp(duration_us, 0, last_us) / AKA_MS);
    unsigned shift;

    if (ms < AKA_BINS_PER_OCTAVE) {
        return ms;
    }
    shift = 31U - (unsigned)__builtin_clz(ms) - OCTAVE_BITS;
    return shift * AKA_BINS_PER_OCTAVE + (ms >> shift);
}

aka_us aka_bin_edge_us(unsigned bin)
{
    unsigned octave = bin / AKA_BINS_PER_OCTAVE;
    aka_us step = bin % AKA_BINS_PER_OCTAVE;

    if (octave == 0) {
        return step * AKA_MS;
    }
    return ((AKA_BINS_PER_OCTAVE + step) << (octave - 1)) * AKA_MS;
}

void aka_histogram_add(struct aka_histogram *histogram, aka_us duration_us,
                       uint64_t weight)
{
    AKA_ADD(&histogram->bins[aka_bin_of(duration_us)], weight);
}

void aka_histogram_decay(struct aka_histogram *histogram, double share)
{
    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        uint64_t weight = AKA_LOAD(&histogram->bins[bin]);
        uint64_t kept;

        do {
            /* No traffic reaches the bound. It makes garbage fade as well. */
            uint64_t bounded = weight > UINT32_MAX ? UINT32_MAX : weight;

            kept = (uint64_t)((double)bounded * (1 - share));
        } while (weight != 0
                 && !atomic_compare_exchange_weak(&histogram->bins[bin],
                                                  &weight, kept));
    }
}
