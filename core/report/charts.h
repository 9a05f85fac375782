/* SPDX-License-Identifier: Apache-2.0 */
/* The status page's charts, as inline SVG. The page's style sheet has their
 * colours. */
#ifndef AKA_REPORT_CHARTS_H
#define AKA_REPORT_CHARTS_H

#include "aka/report/output.h"
#include "aka/report/snapshot.h"

void aka_chart_gaps(const struct aka_writer *out,
                    const struct aka_vhost_report *vhost);

/* As much of the scale as the server has run for. The workers that were
 * occupied come with those that were serving. */
void aka_chart_peaks(const struct aka_writer *out,
                     const struct aka_snapshot *snapshot, enum aka_scale scale,
                     enum aka_peak peak);

#endif
