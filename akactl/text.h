/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of the report for a terminal. None writes an escape sequence. */
#ifndef AKACTL_TEXT_H
#define AKACTL_TEXT_H

#include "aka/report/formats.h"

struct aka_text_style {
    unsigned columns;
    unsigned bar_rows;
    bool unicode; /* draw with block elements, in UTF-8 */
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
                   const struct aka_vhost_report *vhost,
                   const struct aka_text_style *style);

/* How to see the vhosts that are not shown, if there are any. */
void aka_text_hidden(const struct aka_output *out,
                     const struct aka_snapshot *snapshot);

/* All of the above, for every vhost that is shown. */
void aka_text_report(const struct aka_output *out,
                     const struct aka_snapshot *snapshot,
                     const struct aka_text_style *style);

/* The verdict and the figures behind it. */
void aka_text_advice(const struct aka_output *out,
                     const struct aka_snapshot *snapshot,
                     const struct aka_text_style *style);

/* aka_text_report() in ASCII, for 80 columns. */
aka_render_fn aka_render_text;

#endif
