/* SPDX-License-Identifier: Apache-2.0 */
/* What the status page and the terminal both put first, in the same words. */
#ifndef AKA_REPORT_HIGHLIGHTS_H
#define AKA_REPORT_HIGHLIGHTS_H

#include "aka/report/output.h"
#include "aka/report/snapshot.h"

#define AKA_HIGHLIGHTS_MAX 9U

/* All of it is our own text, with nothing in it that HTML must escape. */
struct aka_highlight {
    const char *label;
    struct aka_figure value;
    char note[96];
};

struct aka_highlights {
    unsigned count;
    struct aka_highlight items[AKA_HIGHLIGHTS_MAX];
};

/* The figures that matter in the vhost's mode. */
struct aka_highlights aka_highlights_of(const struct aka_snapshot *snapshot,
                                        const struct aka_vhost_report *vhost);

/* The figures behind the advice. */
struct aka_highlights aka_advice_figures(const struct aka_snapshot *snapshot);

/* "module 0.1.0, event MPM, counting for 3 min" */
void aka_put_variant(const struct aka_output *out,
                     const struct aka_snapshot *snapshot);

/* "20 serving, 8 idle, 2 silent, 2 free of 32; 3 waiting" */
struct aka_sentence aka_describe_workers(const struct aka_workers *workers);

#endif
