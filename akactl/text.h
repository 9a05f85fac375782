/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of the report for a terminal. None writes an escape sequence. */
#ifndef AKACTL_TEXT_H
#define AKACTL_TEXT_H

#include "aka/report/formats.h"

struct aka_text_style {
    unsigned columns;
    unsigned bar_rows;
    unsigned top_rows; /* of each list */
    bool unicode;      /* draw with block elements, in UTF-8 */
};

void aka_text_title(const struct aka_output *out,
                    const struct aka_snapshot *snapshot);

/* The vhost's name and sentence and, if it is active, its figures. */
void aka_text_summary(const struct aka_output *out,
                      const struct aka_snapshot *snapshot,
                      const struct aka_vhost_report *vhost,
                      const struct aka_text_style *style);

/* The histogram, with the timeout marked. */
void aka_text_gaps(const struct aka_output *out,
                   const struct aka_snapshot *snapshot,
                   const struct aka_vhost_report *vhost,
                   const struct aka_text_style *style);

/* How to see the vhosts that are not shown, if there are any. */
void aka_text_hidden(const struct aka_output *out,
                     const struct aka_snapshot *snapshot);

typedef void aka_text_fn(const struct aka_output *out,
                         const struct aka_snapshot *snapshot,
                         const struct aka_text_style *style);

/* The title, the verdict and the flow, with which each of the next three
 * begins. */
aka_text_fn aka_text_verdict;

aka_text_fn aka_text_top;
aka_text_fn aka_text_advice;
aka_text_fn aka_text_report; /* the advice, and every vhost that is shown */

/* The report and the top lists in ASCII, for 80 columns. */
aka_render_fn aka_render_text;

#endif
