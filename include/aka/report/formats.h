/* The renderers. Each writes a whole report, and reads only the snapshot. */
#ifndef AKA_REPORT_FORMATS_H
#define AKA_REPORT_FORMATS_H

#include "aka/report/output.h"
#include "aka/report/snapshot.h"

typedef void aka_render_fn(const struct aka_output *out,
                           const struct aka_snapshot *snapshot);

aka_render_fn aka_render_json;
aka_render_fn aka_render_prometheus;

/* "Key: value" lines for mod_status's ?auto. */
aka_render_fn aka_render_auto;

#endif
