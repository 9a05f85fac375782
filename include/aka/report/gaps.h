/* SPDX-License-Identifier: Apache-2.0 */
/* The gap histogram on a logarithmic axis, for any medium. A position counts
 * thousandths of a doubling, and the first thousand are 0 to 8 ms. */
#ifndef AKA_REPORT_GAPS_H
#define AKA_REPORT_GAPS_H

#include "aka/report/output.h"
#include "aka/report/snapshot.h"

struct aka_tick {
    aka_us at_us;
    bool minor; /* may be left out where there is little room */
};

/* Round durations to label the axis with, in order. */
extern const struct aka_tick aka_gap_ticks[];
extern const size_t aka_gap_tick_count;

unsigned aka_gap_position(aka_us duration_us);

/* A position beyond every gap, the timeout and the ceiling. */
unsigned aka_gap_axis_end(const struct aka_vhost_report *vhost);

/* The gaps between two positions, with each bin's spread evenly over it. Bins
 * differ in width, so their bare counts would draw a saw's teeth. */
double aka_gaps_between(const struct aka_vhost_report *vhost, unsigned from,
                        unsigned to);

uint64_t aka_gaps_total(const struct aka_vhost_report *vhost);

/* "92% of 1,204 gaps were shorter than the timeout", or with no learned timeout
 * in force, only how many there were. */
struct aka_sentence aka_describe_gaps(const struct aka_vhost_report *vhost,
                                      bool has_timeout);

#endif
