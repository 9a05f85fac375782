/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/gaps.h"

#define OCTAVE 1000U

const struct aka_tick aka_gap_ticks[] = {
    {10 * AKA_MS, false},      {30 * AKA_MS, true},
    {100 * AKA_MS, false},     {300 * AKA_MS, true},
    {AKA_SECOND, false},       {3 * AKA_SECOND, true},
    {10 * AKA_SECOND, false},  {30 * AKA_SECOND, true},
    {120 * AKA_SECOND, false}, {600 * AKA_SECOND, true},
};
const size_t aka_gap_tick_count = AKA_COUNT_OF(aka_gap_ticks);

static unsigned edge_position(unsigned edge)
{
    /* OCTAVE * log2(1 + n / 8) */
    static const unsigned steps[AKA_BINS_PER_OCTAVE] = {0,   170, 322, 459,
                                                        585, 700, 807, 907};

    if (edge < AKA_BINS_PER_OCTAVE) {
        return edge * OCTAVE / AKA_BINS_PER_OCTAVE;
    }
    return edge / AKA_BINS_PER_OCTAVE * OCTAVE
           + steps[edge % AKA_BINS_PER_OCTAVE];
}

unsigned aka_gap_position(aka_us duration_us)
{
    unsigned bin = aka_bin_of(duration_us);
    aka_us low_us = aka_bin_edge_us(bin);
    aka_us width_us = aka_bin_edge_us(bin + 1) - low_us;
    aka_us into_us = aka_clamp(duration_us, low_us, low_us + width_us) - low_us;
    unsigned width = edge_position(bin + 1) - edge_position(bin);

    return edge_position(bin) + (unsigned)(width * into_us / width_us);
}

unsigned aka_gap_axis_end(const struct aka_vhost_report *vhost)
{
    aka_us end_us =
        aka_max(aka_max(vhost->ceiling_us, vhost->timeout_us), AKA_SECOND);

    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        if (vhost->gaps[bin] > 0) {
            end_us = aka_max(end_us, aka_bin_edge_us(bin + 1));
        }
    }
    return aka_gap_position(end_us) + OCTAVE / 2;
}

double aka_gaps_between(const struct aka_vhost_report *vhost, unsigned from,
                        unsigned to)
{
    double count = 0;

    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        unsigned low = edge_position(bin);
        unsigned high = edge_position(bin + 1);
        int64_t overlap = aka_min(high, to) - aka_max(low, from);

        if (overlap > 0) {
            count += (double)vhost->gaps[bin] * (double)overlap / (high - low);
        }
    }
    return count;
}

uint64_t aka_gaps_total(const struct aka_vhost_report *vhost)
{
    uint64_t total = 0;

    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        total += vhost->gaps[bin];
    }
    return total;
}

struct aka_sentence aka_describe_gaps(const struct aka_vhost_report *vhost,
                                      bool has_timeout)
{
    uint64_t total = aka_gaps_total(vhost);
    double within =
        aka_gaps_between(vhost, 0, aka_gap_position(vhost->timeout_us));
    struct aka_sentence text = aka_sentence("%s seen", aka_grouped(total).text);

    if (has_timeout && total > 0) {
        aka_append(&text, ", %s under the timeout",
                   aka_percent((uint64_t)within, total).text);
    }
    return text;
}
