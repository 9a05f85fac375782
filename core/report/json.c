/* SPDX-License-Identifier: Apache-2.0 */
/* The main server at the top level, and the same keys for each vhost. */
#include "aka/report/formats.h"

#include <inttypes.h>

#include "aka/report/activity.h"
#include "aka/report/advice.h"
#include "aka/report/metrics.h"
#include "aka/version.h"

static void put_string(const struct aka_writer *out, const char *indent,
                       const char *key, const char *value)
{
    aka_putf(out, "%s\"%s\": ", indent, key);
    aka_put_quoted(out, value);
    aka_put(out, ",\n");
}

static void put_metric(const struct aka_writer *out, const char *indent,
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

static void put_gaps(const struct aka_writer *out, const char *indent,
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

static void put_vhost(const struct aka_writer *out, const char *indent,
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

static void put_advice(const struct aka_writer *out,
                       const struct aka_snapshot *snapshot)
{
    const struct aka_shortage *shortage = &snapshot->history.for_advice;
    const struct aka_culprit *culprit = &shortage->culprit;
    struct aka_advice advice = aka_advice_of(snapshot);

    put_string(out, "  ", "verdict", aka_verdict_name(advice.verdict));
    put_string(out, "  ", "bottleneck", aka_bottleneck_name(shortage));
    put_string(out, "  ", "culprit_route", culprit->names[AKA_TOP_ROUTES][0]);
    put_string(out, "  ", "culprit_address",
               culprit->names[AKA_TOP_ADDRESSES][0]);
    put_string(out, "  ", "finding", advice.finding.text);
    put_string(out, "  ", "advice", advice.remedy.text);
    put_string(out, "  ", "rule", advice.rule.text);
}

static void put_list(const struct aka_writer *out, const char *key,
                     const struct aka_top_list *list)
{
    aka_putf(out, ",\n    \"%s\": [", key);
    for (uint32_t i = 0; i < list->count; i++) {
        const struct aka_top_row *row = &list->rows[i];

        aka_putf(out, "%s\n      {\"name\": ", i > 0 ? "," : "");
        aka_put_quoted(out, row->name);
        aka_putf(out,
                 ", \"running\": %" PRId64 ", \"waiting\": %" PRId64
                 ", \"oldest_ms\": %" PRId64 ", \"memory_bytes\": %" PRId64
                 ", \"requests\": %" PRId64 ", \"worker_ms\": %" PRId64
                 ", \"largest_bytes\": %" PRId64 "}",
                 row->running, row->waiting, row->oldest_us / AKA_MS,
                 row->running_kb * 1024, row->requests, row->worker_us / AKA_MS,
                 row->peak_kb * 1024);
    }
    aka_put(out, "]");
}

static void put_top(const struct aka_writer *out,
                    const struct aka_snapshot *snapshot)
{
    const struct aka_top *top = &snapshot->top;

    aka_putf(out, "  \"top\": {\"window_ms\": %" PRId64,
             top->window_us / AKA_MS);
    put_list(out, "routes", &top->lists[AKA_TOP_ROUTES]);
    put_list(out, "addresses", &top->lists[AKA_TOP_ADDRESSES]);
    aka_put(out, ",\n    \"long_running\": [");
    for (uint32_t i = 0; i < top->long_count; i++) {
        const struct aka_note *note = &top->long_running[i];

        aka_putf(out,
                 "%s\n      {\"pid\": %" PRId32 ", \"age_ms\": %" PRId64
                 ", \"request\": ",
                 i > 0 ? "," : "", note->pid,
                 aka_since(note->stamp_us, snapshot->taken_us) / AKA_MS);
        aka_put_quoted(out, note->text);
        aka_put(out, "}");
    }
    aka_put(out, "]}");
}

static void put_incidents(const struct aka_writer *out,
                          const struct aka_snapshot *snapshot)
{
    static const char *const keys[AKA_TOP_KINDS] = {"routes", "addresses"};

    aka_put(out, "  \"incidents\": [");
    for (uint32_t i = 0; i < snapshot->history.incident_count; i++) {
        const struct aka_shortage *each = &snapshot->history.incidents[i];

        aka_putf(out,
                 "%s\n    {\"began\": %" PRId64 ", \"duration_ms\": %" PRId64
                 ", \"delay_ms\": %" PRId64 ", \"bottleneck\": \"%s\"",
                 i > 0 ? "," : "", aka_shortage_time(snapshot, each),
                 aka_shortage_length_us(each) / AKA_MS, each->delay_us / AKA_MS,
                 aka_bottleneck_name(each));
        for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
            aka_putf(out, ", \"%s\": [", keys[kind]);
            for (unsigned n = 0;
                 n < AKA_CULPRITS && *each->culprit.names[kind][n]; n++) {
                aka_put(out, n > 0 ? ", " : "");
                aka_put_quoted(out, each->culprit.names[kind][n]);
            }
            aka_put(out, "]");
        }
        aka_put(out, "}");
    }
    aka_put(out, "],\n");
}

void aka_render_top_json(const struct aka_writer *out,
                         const struct aka_snapshot *snapshot)
{
    aka_put(out, "{\n");
    put_advice(out, snapshot);
    put_top(out, snapshot);
    aka_put(out, "\n}\n");
}

static void put_day(const struct aka_writer *out,
                    const struct aka_snapshot *snapshot)
{
    const struct aka_period *day = snapshot->history.periods[AKA_SCALE_DAY];
    const aka_us step_us = aka_scale_step_us(AKA_SCALE_DAY);
    const char *separator = "";

    aka_put(out, "  \"history\": [");
    for (unsigned i = 0; i < AKA_SCALE_STEPS; i++) {
        const uint32_t *peaks = day[i].peaks;
        aka_us age_us =
            (AKA_SCALE_STEPS - 1 - i) * step_us + snapshot->taken_us % step_us;

        if (day[i].known) {
            aka_putf(out,
                     "%s\n    {\"age_ms\": %" PRId64
                     ", \"workers_serving\": %" PRIu32
                     ", \"workers_occupied\": %" PRIu32
                     ", \"queue_delay_ms\": %" PRIu32
                     ", \"memory_used_bytes\": %" PRIu64 "}",
                     separator, age_us / AKA_MS, peaks[AKA_PEAK_SERVING],
                     peaks[AKA_PEAK_OCCUPIED], peaks[AKA_PEAK_DELAY_MS],
                     peaks[AKA_PEAK_MEMORY_MB] * AKA_MB);
            separator = ",";
        }
    }
    aka_put(out, "\n  ],\n");
}

static void put_gateway(const struct aka_writer *out,
                        const struct aka_snapshot *snapshot)
{
    const struct aka_gateway_report *gateway = &snapshot->history.gateway;

    aka_putf(out,
             "  \"gateway\": {\"status\": \"%s\", \"processes\": %" PRIu32
             ", \"held\": %" PRIu32 ", \"direct\": %" PRIu32
             ", \"queued\": %" PRIu32 ", \"sending\": %" PRIu32
             ", \"restarts\": %" PRIu32 ", \"direct_reasons\": [",
             aka_gateway_of(snapshot)->name, gateway->processes,
             gateway->gauges.held, gateway->gauges.direct,
             gateway->gauges.queued, gateway->gauges.sending,
             gateway->restarts);
    for (uint32_t i = 0; i < snapshot->direct.count; i++) {
        aka_putf(out, "%s\n    {\"server\": ", i > 0 ? "," : "");
        aka_put_quoted(out, snapshot->direct.items[i].server);
        aka_put(out, ", \"reason\": ");
        aka_put_quoted(out, snapshot->direct.items[i].reason);
        aka_put(out, "}");
    }
    aka_put(out, "]},\n");
}

static void put_usage(const struct aka_writer *out,
                      const struct aka_snapshot *snapshot)
{
    aka_put(out, "  \"usage\": [");
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        aka_putf(out, "%s\n    {\"name\": ", i > 0 ? "," : "");
        aka_put_quoted(out, snapshot->vhosts[i].name);
        for (unsigned usage = 0; usage < AKA_USAGES; usage++) {
            const struct aka_metric *metric = &aka_usage_metrics[usage];

            aka_putf(out, ", \"%s\": %s", metric->key,
                     aka_metric_exact(metric, snapshot->vhosts[i].usage[usage],
                                      AKA_MS)
                         .text);
        }
        aka_put(out, "}");
    }
    aka_put(out, "],\n");
}

void aka_render_json(const struct aka_writer *out,
                     const struct aka_snapshot *snapshot)
{
    const char *separator = "";

    aka_put(out, "{\n");
    put_string(out, "  ", "version", AKA_VERSION);
    put_string(out, "  ", "host", aka_variant_name(snapshot->variant));
    put_string(out, "  ", "model", aka_model_name(snapshot->model));
    put_string(out, "  ", "sharing", aka_gateway_of(snapshot)->state);
    put_string(out, "  ", "sharing_reason", aka_gateway_of(snapshot)->reason);
    put_string(out, "  ", "memory", aka_budget_of(snapshot)->state);
    put_string(out, "  ", "memory_reason", aka_budget_of(snapshot)->reason);
    put_string(out, "  ", "http2",
               snapshot->http2.is_on          ? "on"
               : *snapshot->http2.explanation ? "off"
                                              : "unknown");
    put_string(out, "  ", "http2_reason", snapshot->http2.explanation);
    put_gateway(out, snapshot);
    put_advice(out, snapshot);
    put_string(out, "  ", "shortage_bottleneck",
               aka_bottleneck_name(&snapshot->history.last));
    put_top(out, snapshot);
    aka_put(out, ",\n");
    put_incidents(out, snapshot);
    put_day(out, snapshot);
    put_usage(out, snapshot);
    put_vhost(out, "  ", snapshot, snapshot->vhosts);
    aka_put(out, ",\n  \"vhosts\": [");
    for (uint32_t i = 1; i < snapshot->vhost_count; i++) {
        if (snapshot->vhosts[i].learns_apart) {
            aka_putf(out, "%s\n    {\n", separator);
            put_vhost(out, "      ", snapshot, &snapshot->vhosts[i]);
            aka_put(out, "\n    }");
            separator = ",";
        }
    }
    aka_put(out, *separator ? "\n  ]\n}\n" : "]\n}\n");
}
