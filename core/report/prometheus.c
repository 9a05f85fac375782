/* SPDX-License-Identifier: Apache-2.0 */
/* Prometheus's text format. The main server's series have no vhost label. */
#include "aka/report/formats.h"

#include <stdio.h>

#include "aka/report/activity.h"
#include "aka/report/advice.h"
#include "aka/report/metrics.h"
#include "aka/version.h"

/* One bucket to each doubling keeps the series few. */
#define BUCKET_BINS AKA_BINS_PER_OCTAVE

static void put_family(const struct aka_writer *out, const char *name,
                       const char *type, const char *help)
{
    aka_putf(out, "# HELP aka_%s %s.\n# TYPE aka_%s %s\n", name, help, name,
             type);
}

/* `labels` are those besides vhost, or "". */
static void put_sample(const struct aka_writer *out, const char *name,
                       const struct aka_snapshot *snapshot, uint32_t vhost,
                       const char *labels, struct aka_figure value)
{
    bool labelled = vhost > 0 || *labels;

    aka_putf(out, "aka_%s%s", name, labelled ? "{" : "");
    if (vhost > 0) {
        aka_put(out, "vhost=");
        aka_put_quoted(out, snapshot->vhosts[vhost].name);
        aka_put(out, *labels ? "," : "");
    }
    aka_putf(out, "%s%s %s\n", labels, labelled ? "}" : "", value.text);
}

/* The next virtual host that learns apart, or the count of all. */
static uint32_t next_learner(const struct aka_snapshot *snapshot,
                             uint32_t index)
{
    do {
        index++;
    } while (index < snapshot->vhost_count
             && !snapshot->vhosts[index].learns_apart);
    return index;
}

static void put_info(const struct aka_writer *out,
                     const struct aka_snapshot *snapshot)
{
    char labels[192];

    put_family(out, "info", "gauge", "The version and the settings");
    for (uint32_t i = 0; i < snapshot->vhost_count;
         i = next_learner(snapshot, i)) {
        snprintf(labels, sizeof labels,
                 "version=\"%s\",host=\"%s\",model=\"%s\",mode=\"%s\","
                 "policy=\"%s\",sharing=\"%s\",memory=\"%s\",gateway=\"%s\"",
                 AKA_VERSION, aka_variant_name(snapshot->variant),
                 aka_model_name(snapshot->model),
                 aka_mode_name(snapshot->vhosts[i].mode),
                 aka_policy_name(snapshot->vhosts[i].policy),
                 aka_gateway_of(snapshot)->state,
                 aka_budget_of(snapshot)->state,
                 aka_gateway_of(snapshot)->name);
        put_sample(out, "info", snapshot, i, labels, aka_decimal(1, 1));
    }
}

static void put_advice(const struct aka_writer *out,
                       const struct aka_snapshot *snapshot)
{
    char labels[96];

    snprintf(labels, sizeof labels, "verdict=\"%s\",bottleneck=\"%s\"",
             aka_verdict_name(aka_advice_of(snapshot).verdict),
             aka_bottleneck_name(&snapshot->history.for_advice));
    put_family(out, "advice", "gauge",
               "The verdict, and the bottleneck behind it");
    put_sample(out, "advice", snapshot, 0, labels, aka_decimal(1, 1));
}

static void put_metric(const struct aka_writer *out,
                       const struct aka_snapshot *snapshot, size_t index)
{
    const struct aka_metric *metric = &aka_metrics[index];
    uint32_t vhosts =
        metric->scope == AKA_SCOPE_VHOST ? snapshot->vhost_count : 1;
    char name[64];

    snprintf(name, sizeof name, "%s%s", metric->key,
             metric->unit == AKA_UNIT_DURATION ? "_seconds" : "");
    put_family(out, name, metric->is_counter ? "counter" : "gauge",
               metric->help);
    for (uint32_t i = 0; i < vhosts; i = next_learner(snapshot, i)) {
        uint64_t value =
            aka_metric_value(snapshot, &snapshot->vhosts[i], index);

        put_sample(out, name, snapshot, i, "",
                   aka_metric_exact(metric, value, AKA_SECOND));
    }
}

static void put_usage(const struct aka_writer *out,
                      const struct aka_snapshot *snapshot,
                      enum aka_usage_counter usage)
{
    const struct aka_metric *metric = &aka_usage_metrics[usage];

    put_family(out, metric->key, "counter", metric->help);
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        put_sample(out, metric->key, snapshot, i, "",
                   aka_metric_exact(metric, snapshot->vhosts[i].usage[usage],
                                    AKA_SECOND));
    }
}

/* The gaps' sum is not kept, so each counts as the middle of its bin. */
static struct aka_figure estimate_sum(const struct aka_vhost_report *vhost)
{
    double sum_ms = 0;

    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        aka_us twice_us = aka_bin_edge_us(bin) + aka_bin_edge_us(bin + 1);

        sum_ms += (double)vhost->gaps[bin] * (double)twice_us / (2 * AKA_MS);
    }
    return aka_decimal(sum_ms < 1e19 ? (uint64_t)sum_ms : UINT64_MAX, 1000);
}

static void put_gaps(const struct aka_writer *out,
                     const struct aka_snapshot *snapshot, uint32_t index)
{
    const struct aka_vhost_report *vhost = &snapshot->vhosts[index];
    uint64_t count = 0;
    char label[48];

    for (unsigned edge = 1; edge <= AKA_BINS; edge++) {
        count += vhost->gaps[edge - 1];
        if (edge % BUCKET_BINS != 0) {
            continue;
        }
        /* The last bin also holds whatever is longer. */
        snprintf(label, sizeof label, "le=\"%s\"",
                 edge == AKA_BINS
                     ? "+Inf"
                     : aka_decimal((uint64_t)aka_bin_edge_us(edge), AKA_SECOND)
                           .text);
        put_sample(out, "gap_seconds_bucket", snapshot, index, label,
                   aka_decimal(count, 1));
    }
    put_sample(out, "gap_seconds_sum", snapshot, index, "",
               estimate_sum(vhost));
    put_sample(out, "gap_seconds_count", snapshot, index, "",
               aka_decimal(count, 1));
}

void aka_render_prometheus(const struct aka_writer *out,
                           const struct aka_snapshot *snapshot)
{
    put_info(out, snapshot);
    put_advice(out, snapshot);
    for (size_t i = 0; i < aka_metric_count; i++) {
        put_metric(out, snapshot, i);
    }
    for (unsigned usage = 0; usage < AKA_USAGES; usage++) {
        put_usage(out, snapshot, usage);
    }
    put_family(out, "gap_seconds", "histogram",
               "Time from a response to the next request on its connection");
    for (uint32_t i = 0; i < snapshot->vhost_count;
         i = next_learner(snapshot, i)) {
        put_gaps(out, snapshot, i);
    }
}
