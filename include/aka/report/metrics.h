/* SPDX-License-Identifier: Apache-2.0 */
/* The numbers that every format reports: the gauges, then the counters. */
#ifndef AKA_REPORT_METRICS_H
#define AKA_REPORT_METRICS_H

#include "aka/report/output.h"
#include "aka/report/snapshot.h"

enum aka_unit {
    AKA_UNIT_COUNT,
    AKA_UNIT_EVENTS, /* a count that only grows */
    AKA_UNIT_FLAG,
    AKA_UNIT_PPM,      /* reported as a share of 1 */
    AKA_UNIT_DURATION, /* microseconds, reported in each format's own unit */
    AKA_UNIT_TOTAL_US  /* reported in seconds, as the key says */
};

enum aka_scope {
    AKA_SCOPE_VHOST,
    AKA_SCOPE_SERVER
};

struct aka_metric {
    const char *key; /* a duration's lacks the unit */
    const char *help;
    enum aka_unit unit;
    enum aka_scope scope;
    bool is_counter;
};

extern const struct aka_metric aka_metrics[];
extern const size_t aka_metric_count;
extern const struct aka_metric aka_usage_metrics[AKA_USAGES];

/* As stored, for aka_metrics[index]. */
uint64_t aka_metric_value(const struct aka_snapshot *snapshot,
                          const struct aka_vhost_report *vhost, size_t index);

/* A value as programs read it, with durations in `duration_unit_us`. */
struct aka_figure aka_metric_exact(const struct aka_metric *metric,
                                   uint64_t value, aka_us duration_unit_us);

#endif
