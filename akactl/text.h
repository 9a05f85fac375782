/* SPDX-License-Identifier: Apache-2.0 */
/* The views for a terminal, in printable ASCII. */
#ifndef AKACTL_TEXT_H
#define AKACTL_TEXT_H

#include "aka/report/formats.h"

struct aka_text_style {
    unsigned columns;
    unsigned top_rows; /* of each list */
    bool cuts_lines;   /* as the screen does */
};

typedef void aka_text_fn(const struct aka_writer *out,
                         const struct aka_snapshot *snapshot,
                         const struct aka_text_style *style);

/* Each begins with the verdict, and the flow of requests. */
aka_text_fn aka_text_top;
aka_text_fn aka_text_advice; /* then the peaks, and what the gateway does */
aka_text_fn aka_text_watch;  /* then every vhost that is shown */
aka_text_fn aka_text_status; /* then both */

#endif
