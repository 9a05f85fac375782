/* SPDX-License-Identifier: Apache-2.0 */
/* The renderers. Each writes a whole report, and reads only the snapshot. */
#ifndef AKA_REPORT_FORMATS_H
#define AKA_REPORT_FORMATS_H

#include "aka/report/output.h"
#include "aka/report/snapshot.h"

typedef void aka_render_fn(const struct aka_writer *out,
                           const struct aka_snapshot *snapshot);

aka_render_fn aka_render_json;
aka_render_fn aka_render_prometheus;

/* The verdict and the top lists, under the same keys as in the whole. */
aka_render_fn aka_render_top_json;

/* A page that needs no script and no other file. */
aka_render_fn aka_render_html;

/* A page that links to each virtual host's. */
aka_render_fn aka_render_index;

/* For mod_status: a piece of HTML, and "Key: value" lines for its ?auto. */
aka_render_fn aka_render_section;
aka_render_fn aka_render_auto;

#endif
