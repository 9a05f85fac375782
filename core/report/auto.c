/* SPDX-License-Identifier: Apache-2.0 */
/* The keys follow mod_status's own: CamelCase, and [N] for one of several. */
#include "aka/report/formats.h"

#include <inttypes.h>

#include "aka/report/activity.h"
#include "aka/report/advice.h"
#include "aka/report/metrics.h"

static void put_key(const struct aka_writer *out, uint32_t vhost,
                    const char *key)
{
    aka_put(out, "AdaptiveKeepAlive");
    if (vhost > 0) {
        aka_putf(out, "Vhost[%" PRIu32 "]", vhost - 1);
    }
    for (const char *c = key; *c; c++) {
        bool starts_word = c == key || c[-1] == '_';

        if (*c != '_') {
            aka_putf(out, "%c", starts_word ? *c - 'a' + 'A' : *c);
        }
    }
}

static void put_word(const struct aka_writer *out, uint32_t vhost,
                     const char *key, const char *value)
{
    put_key(out, vhost, key);
    aka_putf(out, ": %s\n", value);
}

/* `index` counts the virtual hosts that learn apart. */
static void put_vhost(const struct aka_writer *out,
                      const struct aka_snapshot *snapshot,
                      const struct aka_vhost_report *vhost, uint32_t index)
{
    put_word(out, index, "name", vhost->name);
    put_word(out, index, "mode", aka_mode_name(vhost->mode));
    put_word(out, index, "policy", aka_policy_name(vhost->policy));
    put_word(out, index, "activity",
             aka_activity_name(aka_activity_of(snapshot, vhost)));
    for (size_t i = 0; i < aka_metric_count; i++) {
        const struct aka_metric *metric = &aka_metrics[i];
        uint64_t value = aka_metric_value(snapshot, vhost, i);

        if (index == 0 || metric->scope == AKA_SCOPE_VHOST) {
            put_key(out, index, metric->key);
            aka_putf(out, "%s: %s\n",
                     metric->unit == AKA_UNIT_DURATION ? "Ms" : "",
                     aka_metric_exact(metric, value, AKA_MS).text);
        }
    }
}

void aka_render_auto(const struct aka_writer *out,
                     const struct aka_snapshot *snapshot)
{
    for (uint32_t i = 0, index = 0; i < snapshot->vhost_count; i++) {
        const struct aka_vhost_report *vhost = &snapshot->vhosts[i];

        if (vhost->learns_apart && vhost->is_shown) {
            put_vhost(out, snapshot, vhost, index);
        }
        index += vhost->learns_apart;
    }
    put_word(out, 0, "vhosts_hidden",
             aka_decimal(snapshot->vhosts_hidden, 1).text);
    put_word(out, 0, "sharing", aka_gateway_of(snapshot)->state);
    put_word(out, 0, "gateway", aka_gateway_of(snapshot)->name);
    put_word(out, 0, "memory", aka_budget_of(snapshot)->state);
    put_word(out, 0, "verdict",
             aka_verdict_name(aka_advice_of(snapshot).verdict));
}
