/* SPDX-License-Identifier: Apache-2.0 */
/* What the status page and the terminal both show, in the same words. */
#ifndef AKA_REPORT_HIGHLIGHTS_H
#define AKA_REPORT_HIGHLIGHTS_H

#include "aka/report/output.h"
#include "aka/report/snapshot.h"

#define AKA_HIGHLIGHTS_MAX 8U

/* All of it is our own text, with nothing in it that HTML must escape. */
struct aka_highlight {
    const char *label;
    struct aka_figure value;
    char note[128];
    uint64_t part; /* of a limit, if `whole` is not 0 */
    uint64_t whole;
};

struct aka_highlights {
    unsigned count;
    struct aka_highlight items[AKA_HIGHLIGHTS_MAX];
};

/* The server at this moment, in the order that a request goes through it. */
struct aka_highlights aka_flow_of(const struct aka_snapshot *snapshot);

/* The day's peaks, which show what has been gained. */
struct aka_highlights aka_peaks_of(const struct aka_snapshot *snapshot);

/* What a virtual host has cost, whether or not it learns apart. */
struct aka_highlights aka_usage_of(const struct aka_vhost_report *vhost);

/* The figures that matter in the vhost's mode. */
struct aka_highlights aka_highlights_of(const struct aka_snapshot *snapshot,
                                        const struct aka_vhost_report *vhost);

/* A row of a top list. The first columns are of now, and the rest of the last
 * minutes. */
#define AKA_TOP_COLUMNS 7U
#define AKA_TOP_COLUMNS_NOW 4U

struct aka_top_cells {
    struct aka_figure of[AKA_TOP_COLUMNS];
};

extern const struct aka_top_cells aka_top_headings;
extern const char *const aka_top_titles[AKA_TOP_KINDS];

struct aka_top_cells aka_top_cells_of(const struct aka_top_row *row);

/* "module 0.1.0, event MPM, counting for 3 min" */
struct aka_sentence aka_describe_host(const struct aka_snapshot *snapshot);

#endif
