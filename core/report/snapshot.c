/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "state/layout.h"
#include "state/shared_text.h"

#define REPEAT_MARK '~'

static uint32_t known_or(uint32_t value, uint32_t last, uint32_t fallback)
{
    return value <= last ? value : fallback;
}

/* Prometheus refuses two series of one name, and names that differ in the
 * state may be equal once they are printable. One that has the mark already is
 * numbered as well, so that it cannot equal one that was given a number. */
static void make_names_unique(struct aka_snapshot *snapshot)
{
    for (uint32_t i = snapshot->vhost_count - 1; i > 0; i--) {
        char *name = snapshot->vhosts[i].name;
        size_t length = strlen(name);

        if (length == 0 || strchr(name, REPEAT_MARK)
            || (i > 1 && strcmp(name, snapshot->vhosts[i - 1].name) == 0)) {
            snprintf(name + length, sizeof snapshot->vhosts->name - length,
                     "%c%" PRIu32, REPEAT_MARK, i);
        }
    }
}

static void copy_settings(struct aka_vhost_report *vhost,
                          const struct aka_vhost *shared)
{
    vhost->mode = known_or(AKA_LOAD(&shared->mode), AKA_MODE_OFF, AKA_MODE_OFF);
    vhost->policy =
        known_or(AKA_LOAD(&shared->policy), AKA_POLICY_KNEE, AKA_POLICY_AUTO);
    vhost->floor_us = aka_load_duration(&shared->floor_us);
    vhost->ceiling_us = aka_load_duration(&shared->ceiling_us);
    vhost->max_us = aka_load_duration(&shared->max_us);
    for (unsigned i = 0; i < AKA_COUNTERS; i++) {
        vhost->counters[i] = AKA_LOAD(&shared->counters[i]);
    }
}

static void copy_learned(struct aka_vhost_report *vhost,
                         const struct aka_learned *learned)
{
    vhost->learned |= vhost->policy == AKA_POLICY_AUTO
                      && AKA_LOAD(&learned->waits.timeout_us) != 0;
    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        uint64_t count = AKA_LOAD(&learned->gaps.bins[bin]);

        vhost->gaps[bin] =
            count < AKA_REPORT_BIN_MAX ? count : AKA_REPORT_BIN_MAX;
    }
}

static void add_vhost(struct aka_snapshot *snapshot,
                      const struct aka_state *state, uint32_t place)
{
    struct aka_vhost_report *vhost = &snapshot->vhosts[snapshot->vhost_count++];
    const struct aka_vhost *shared = &state->vhosts[place];

    aka_text_load(vhost->name, (const _Atomic char *)shared->name,
                  AKA_NAME_SIZE);
    for (unsigned i = 0; i < AKA_USAGES; i++) {
        vhost->usage[i] = AKA_LOAD(&shared->usage[i]);
    }
    vhost->learns_apart = place == 0 || AKA_LOAD(&shared->learns_apart);
    if (!vhost->learns_apart) {
        vhost->mode = AKA_MODE_OFF;
        return;
    }
    copy_settings(vhost, shared);
    vhost->timeout_us =
        aka_clamp(aka_vhost_reported_us(state, place), 0, AKA_DURATION_MAX);
    if (snapshot->history.gateway.status == AKA_GATEWAY_ON
        && vhost->mode == AKA_MODE_ON && vhost->policy == AKA_POLICY_AUTO) {
        vhost->gateway_timeout_us = aka_clamp(
            aka_vhost_reported_promise_us(state, place), 0, AKA_DURATION_MAX);
    }
    vhost->learned = vhost->policy == AKA_POLICY_KNEE
                     && vhost->timeout_us < vhost->ceiling_us;
    if (aka_vhost_is_used(state, place)) {
        copy_learned(vhost, &state->learned[place]);
    }
}

static void copy_header(struct aka_snapshot *snapshot,
                        const struct aka_header *header, aka_us now_us)
{
    snapshot->variant = known_or(AKA_LOAD(&header->variant), AKA_VARIANT_SHIM,
                                 AKA_VARIANT_MODULE);
    snapshot->model =
        known_or(AKA_LOAD(&header->model), AKA_MODEL_HTTP1, AKA_MODEL_UNKNOWN);
    snapshot->unix_time = time(NULL);
    snapshot->taken_us = now_us;
    snapshot->age_us = now_us - aka_clamp(header->created_us, 0, now_us);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct aka_vhost_report *)left)->name,
                  ((const struct aka_vhost_report *)right)->name);
}

static void show_busiest(struct aka_snapshot *snapshot)
{
    snapshot->vhosts[0].is_shown = true;
    snapshot->vhosts_hidden = snapshot->vhost_count - 1;
    for (unsigned n = 0; n < AKA_VHOSTS_SHOWN && snapshot->vhosts_hidden; n++) {
        struct aka_vhost_report *busiest = NULL;

        for (uint32_t i = 1; i < snapshot->vhost_count; i++) {
            struct aka_vhost_report *each = &snapshot->vhosts[i];

            if (!each->is_shown
                && (!busiest
                    || each->usage[AKA_USAGE_REQUESTS]
                           > busiest->usage[AKA_USAGE_REQUESTS])) {
                busiest = each;
            }
        }
        if (busiest) {
            busiest->is_shown = true;
            snapshot->vhosts_hidden--;
        }
    }
}

bool aka_snapshot_show_only(struct aka_snapshot *snapshot, const char *name)
{
    size_t length = strlen(name);
    int end = ':';

    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        end = strcasecmp(snapshot->vhosts[i].name, name) == 0 ? '\0' : end;
    }
    snapshot->vhosts_hidden = 0;
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        struct aka_vhost_report *vhost = &snapshot->vhosts[i];

        vhost->is_shown = strncasecmp(vhost->name, name, length) == 0
                          && vhost->name[length] == end;
        snapshot->vhosts_hidden += !vhost->is_shown;
    }
    return snapshot->vhosts_hidden < snapshot->vhost_count;
}

size_t aka_snapshot_bytes(const struct aka_state *state)
{
    size_t vhosts = state ? state->shape.vhosts : 1;

    return sizeof(struct aka_snapshot)
           + vhosts * sizeof(struct aka_vhost_report);
}

void aka_snapshot_take(struct aka_snapshot *snapshot,
                       const struct aka_state *state, enum aka_variant variant,
                       const struct aka_observation *seen, aka_us now_us)
{
    memset(snapshot, 0, aka_snapshot_bytes(state));
    if (!state) {
        snapshot->variant = variant;
        snapshot->stateless = true;
        snapshot->vhost_count = 1;
        snapshot->vhosts[0].mode = AKA_MODE_OFF;
        snapshot->vhosts[0].learns_apart = true;
        snapshot->vhosts[0].is_shown = true;
        return;
    }
    copy_header(snapshot, state->header, now_us);
    snapshot->inactive = aka_state_inactive(state);
    aka_top_read(state, &snapshot->top, now_us);
    aka_history_read(state, seen, &snapshot->top, &snapshot->history, now_us);
    if (snapshot->inactive == AKA_INACTIVE_UNLOADED) {
        snapshot->history.gateway.status = AKA_GATEWAY_OFF;
    }
    aka_gateway_report_read_direct(state, &snapshot->direct);
    snapshot->http2 = aka_gateway_report_read_http2(state);
    for (uint32_t i = 0; i < state->shape.vhosts; i++) {
        if (i == 0 || AKA_LOAD(&state->vhosts[i].in_use)) {
            add_vhost(snapshot, state, i);
        }
    }
    qsort(snapshot->vhosts + 1, snapshot->vhost_count - 1,
          sizeof *snapshot->vhosts, by_name);
    make_names_unique(snapshot);
    show_busiest(snapshot);
}

void aka_snapshot_hide_clients(struct aka_snapshot *snapshot)
{
    snapshot->hides_clients = true;
    memset(snapshot->top.lists, 0, sizeof snapshot->top.lists);
    snapshot->top.long_count = 0;
    for (unsigned i = 0; i < AKA_INCIDENTS; i++) {
        snapshot->history.incidents[i].culprit = (struct aka_culprit){0};
    }
    snapshot->history.last.culprit = (struct aka_culprit){0};
    snapshot->history.for_advice.culprit = (struct aka_culprit){0};
}

uint32_t aka_day_peak(const struct aka_snapshot *snapshot, enum aka_peak peak)
{
    int64_t highest = 0;

    for (unsigned i = 0; i < AKA_SCALE_STEPS; i++) {
        highest = aka_max(
            highest, snapshot->history.periods[AKA_SCALE_DAY][i].peaks[peak]);
    }
    return (uint32_t)highest;
}

aka_us aka_shortage_ago_us(const struct aka_snapshot *snapshot,
                           const struct aka_shortage *shortage)
{
    return shortage->began_us > 0
               ? aka_max(snapshot->taken_us - shortage->ended_us, 0)
               : 0;
}

bool aka_vhost_is_active(const struct aka_snapshot *snapshot,
                         const struct aka_vhost_report *vhost)
{
    return snapshot->inactive == AKA_ACTIVE && vhost->mode != AKA_MODE_OFF;
}

const char *aka_variant_name(enum aka_variant variant)
{
    return variant == AKA_VARIANT_SHIM ? "shim" : "module";
}

const char *aka_model_name(enum aka_model model)
{
    static const char *const names[] = {
        [AKA_MODEL_UNKNOWN] = "unknown", [AKA_MODEL_PREFORK] = "blocking",
        [AKA_MODEL_WORKER] = "blocking", [AKA_MODEL_EVENT] = "event",
        [AKA_MODEL_HTTP1] = "http1",
    };

    return names[model];
}
