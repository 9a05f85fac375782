/* SPDX-License-Identifier: Apache-2.0 */
/* The main server at the top level, and the same keys for each vhost. */
#include "aka/report/formats.h"

#include <inttypes.h>

#include "aka/report/activity.h"
#include "aka/report/metrics.h"
#include "aka/version.h"

static void put_string(const struct aka_output *out, const char *indent,
                       const char *key, const char *value)
{
    aka_putf(out, "%s\"%s\": ", indent, key);
    aka_put_quoted(out, value);
    aka_put(out, ",\n");
}

static void put_metric(const struct aka_output *out, const char *indent,
                       const struct aka_metric *metric, uint64_t value)
{
    aka_putf(out, "%s\"%s%s\": ", indent, metric->key,
             metric->unit == AKA_UNIT_DURATION ? "_ms" : "");
    if (metric->unit == AKA_UNIT_FLAG) {
        aka_put(out, value ? "true" : "false");
    }
    else {
        aka_put(out, aka_metric_exact(metric, value, AKA_MS).text);
    }
    aka_put(out, ",\n");
}

static void put_gaps(const struct aka_output *out, const char *indent,
                     const struct aka_vhost_report *vhost)
{
    bool any = false;

    aka_putf(out, "%s\"gap_histogram\": [", indent);
    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        if (vhost->gaps[bin] > 0) {
            aka_putf(out,
                     "%s\n%s  {\"from_ms\": %" PRId64 ", \"to_ms\": %" PRId64
                     ", \"count\": %" PRIu64 "}",
                     any ? "," : "", indent, aka_bin_edge_us(bin) / AKA_MS,
                     aka_bin_edge_us(bin + 1) / AKA_MS, vhost->gaps[bin]);
            any = true;
        }
    }
    aka_putf(out, "%s%s]", any ? "\n" : "", any ? indent : "");
}

static void put_vhost(const struct aka_output *out, const char *indent,
                      const struct aka_snapshot *snapshot,
                      const struct aka_vhost_report *vhost)
{
    put_string(out, indent, "name", vhost->name);
    put_string(out, indent, "mode", aka_mode_name(vhost->mode));
    put_string(out, indent, "policy", aka_policy_name(vhost->policy));
    put_string(out, indent, "activity",
               aka_activity_name(aka_activity_of(snapshot, vhost)));
    put_string(out, indent, "reason", aka_explain(snapshot, vhost).text);
    for (size_t i = 0; i < aka_metric_count; i++) {
        if (vhost == snapshot->vhosts
            || aka_metrics[i].scope == AKA_SCOPE_VHOST) {
            put_metric(out, indent, &aka_metrics[i],
                       aka_metric_value(snapshot, vhost, i));
        }
    }
    put_gaps(out, indent, vhost);
}

void aka_render_json(const struct aka_output *out,
                     const struct aka_snapshot *snapshot)
{
    aka_put(out, "{\n");
    put_string(out, "  ", "version", AKA_VERSION);
    put_string(out, "  ", "host", aka_variant_name(snapshot->variant));
    put_string(out, "  ", "model", aka_model_name(snapshot->model));
    put_string(out, "  ", "sharing", aka_sharing_name(snapshot));
    put_string(out, "  ", "sharing_reason", aka_sharing_reason(snapshot));
    put_vhost(out, "  ", snapshot, snapshot->vhosts);
    aka_put(out, ",\n  \"vhosts\": [");
    for (uint32_t i = 1; i < snapshot->vhost_count; i++) {
        aka_put(out, i > 1 ? ",\n    {\n" : "\n    {\n");
        put_vhost(out, "      ", snapshot, &snapshot->vhosts[i]);
        aka_put(out, "\n    }");
    }
    aka_put(out, snapshot->vhost_count > 1 ? "\n  ]\n}\n" : "]\n}\n");
}
