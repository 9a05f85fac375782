#include "aka/report/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Only traffic refreshes a pool's pressure, so an old reading means none. */
#define PRESSURE_VALID_US (2 * AKA_SECOND)

#define REPEAT_MARK '~'

static uint32_t bounded_workers(int64_t count)
{
    return (uint32_t)aka_min(count, AKA_REPORT_WORKERS_MAX);
}

static aka_us bounded_us(aka_us duration_us)
{
    return aka_clamp(duration_us, 0, AKA_DURATION_MAX);
}

static uint32_t known_or(uint32_t value, uint32_t last, uint32_t fallback)
{
    return value <= last ? value : fallback;
}

static void add_pressure(struct aka_workers *workers,
                         const struct aka_pressure *pressure, aka_us now_us)
{
    int64_t announce_ppm = aka_min(AKA_LOAD(&pressure->announce_ppm), AKA_PPM);

    workers->is_short |= aka_pressure_is_short(pressure, now_us);
    if (aka_since(AKA_LOAD(&pressure->ticked_us), now_us) > PRESSURE_VALID_US) {
        return;
    }
    workers->crowded |= AKA_LOAD(&pressure->crowded) != 0;
    workers->waiting = bounded_workers((int64_t)workers->waiting
                                       + AKA_LOAD(&pressure->waiting));
    workers->announce_ppm =
        (uint32_t)aka_max(workers->announce_ppm, announce_ppm);
    workers->delay_us =
        aka_max(workers->delay_us, bounded_us(AKA_LOAD(&pressure->delay_us)));
}

static struct aka_workers count_workers(const struct aka_state *state,
                                        aka_us now_us)
{
    struct aka_workers workers = {0};
    int64_t occupied = 0;
    int64_t idle = 0;

    for (uint32_t i = 0; i < state->shape.pools; i++) {
        struct aka_pool pool = aka_state_pool(state, i);

        occupied += aka_pool_load(&pool, 0, 0).occupied;
        idle += aka_pool_count_idle(&pool);
        add_pressure(&workers, &pool.head->pressure, now_us);
    }
    workers.capacity = bounded_workers(AKA_LOAD(&state->header->capacity));
    workers.occupied = bounded_workers(occupied);
    workers.idle = (uint32_t)aka_min(idle, workers.occupied);
    return workers;
}

/* The step that entry `index` of a history describes. Negative for one from
 * before the clock started. */
static int64_t step_of(unsigned index, aka_us now_us)
{
    return now_us / AKA_HISTORY_STEP_US - (AKA_HISTORY_POINTS - 1 - index);
}

static struct aka_moment moment_at(const struct aka_header *header,
                                   int64_t step)
{
    const struct aka_history_point *point =
        &header->history[(uint32_t)step % AKA_HISTORY_POINTS];
    uint32_t occupied;

    if (step <= 0 || atomic_load(&point->step) != (uint32_t)step) {
        return (struct aka_moment){0};
    }
    occupied = bounded_workers(AKA_LOAD(&point->occupied));
    return (struct aka_moment){
        .known = true,
        .occupied = occupied,
        .idle = (uint32_t)aka_min(AKA_LOAD(&point->idle), occupied),
    };
}

/* Host names are ASCII. Anything else could be an escape sequence for the
 * terminal, or make the JSON invalid. */
static void copy_name(char *name, const volatile char *shared)
{
    for (size_t i = 0; i < AKA_NAME_SIZE - 1; i++) {
        unsigned char byte = (unsigned char)shared[i];

        if (byte == '\0') {
            break;
        }
        name[i] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
    }
}

/* Prometheus refuses two series of one name, and names that differ in the
 * state may be equal once they are printable. One that has the mark already is
 * numbered as well, so that it cannot equal one that was given a number. */
static void make_name_unique(struct aka_snapshot *snapshot, uint32_t index)
{
    char *name = snapshot->sites[index].name;
    size_t length = strlen(name);
    bool clashes = length == 0 || strchr(name, REPEAT_MARK) != NULL;

    for (uint32_t i = 1; i < index && !clashes; i++) {
        clashes = strcmp(snapshot->sites[i].name, name) == 0;
    }
    if (clashes) {
        snprintf(name + length, sizeof snapshot->sites->name - length,
                 "%c%" PRIu32, REPEAT_MARK, index);
    }
}

static void copy_settings(struct aka_site *site,
                          const struct aka_learner *learner)
{
    copy_name(site->name, learner->name);
    site->mode = known_or(AKA_LOAD(&learner->mode), AKA_MODE_OFF, AKA_MODE_OFF);
    site->policy =
        known_or(AKA_LOAD(&learner->policy), AKA_POLICY_KNEE, AKA_POLICY_AUTO);
    site->floor_us = bounded_us(AKA_LOAD(&learner->floor_us));
    site->ceiling_us = bounded_us(AKA_LOAD(&learner->ceiling_us));
    site->timeout_us = bounded_us(aka_learner_reported_us(learner));
    site->learned = site->policy == AKA_POLICY_AUTO
                        ? AKA_LOAD(&learner->reuse.timeout_us) != 0
                        : site->timeout_us < site->ceiling_us;
}

static void copy_counts(struct aka_site *site,
                        const struct aka_learner *learner)
{
    for (unsigned i = 0; i < AKA_COUNTERS; i++) {
        site->counters[i] = AKA_LOAD(&learner->counters[i]);
    }
    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        uint64_t count = AKA_LOAD(&learner->gaps.bins[bin]);

        site->gaps[bin] =
            count < AKA_REPORT_BIN_MAX ? count : AKA_REPORT_BIN_MAX;
    }
}

static void add_site(struct aka_snapshot *snapshot,
                     const struct aka_learner *learner, aka_us now_us)
{
    uint32_t index = snapshot->site_count++;
    struct aka_site *site = &snapshot->sites[index];

    copy_settings(site, learner);
    copy_counts(site, learner);
    for (unsigned i = 0; i < AKA_HISTORY_POINTS; i++) {
        uint32_t point = (uint32_t)step_of(i, now_us) % AKA_HISTORY_POINTS;

        if (snapshot->history[i].known) {
            site->history_timeout_ms[i] =
                (uint32_t)aka_min(AKA_LOAD(&learner->history_timeout_ms[point]),
                                  AKA_DURATION_MAX / AKA_MS);
        }
    }
    if (index > 0) {
        make_name_unique(snapshot, index);
    }
}

static void copy_header(struct aka_snapshot *snapshot,
                        const struct aka_header *header, aka_us now_us)
{
    snapshot->host =
        known_or(AKA_LOAD(&header->host), AKA_HOST_SHIM, AKA_HOST_MODULE);
    snapshot->model =
        known_or(AKA_LOAD(&header->model), AKA_MODEL_HTTP1, AKA_MODEL_UNKNOWN);
    snapshot->inactive =
        known_or(AKA_LOAD(&header->inactive), AKA_INACTIVE_NO_WAIT, AKA_ACTIVE);
    snapshot->age_us = now_us - aka_clamp(header->created_us, 0, now_us);
    for (unsigned i = 0; i < AKA_HISTORY_POINTS; i++) {
        snapshot->history[i] = moment_at(header, step_of(i, now_us));
    }
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct aka_site *)left)->name,
                  ((const struct aka_site *)right)->name);
}

size_t aka_snapshot_bytes(const struct aka_state *state)
{
    size_t sites = state ? state->shape.learners : 1;

    return sizeof(struct aka_snapshot) + sites * sizeof(struct aka_site);
}

void aka_snapshot_take(struct aka_snapshot *snapshot,
                       const struct aka_state *state, enum aka_host_kind host,
                       aka_us now_us)
{
    memset(snapshot, 0, aka_snapshot_bytes(state));
    if (!state) {
        snapshot->host = host;
        snapshot->stateless = true;
        snapshot->site_count = 1;
        snapshot->sites[0].mode = AKA_MODE_OFF;
        return;
    }
    copy_header(snapshot, state->header, now_us);
    snapshot->workers = count_workers(state, now_us);
    for (uint32_t i = 0; i < state->shape.learners; i++) {
        if (i == 0 || AKA_LOAD(&state->learners[i].in_use)) {
            add_site(snapshot, &state->learners[i], now_us);
        }
    }
    qsort(snapshot->sites + 1, snapshot->site_count - 1,
          sizeof *snapshot->sites, by_name);
}

bool aka_site_is_active(const struct aka_snapshot *snapshot,
                        const struct aka_site *site)
{
    return snapshot->inactive == AKA_ACTIVE && site->mode != AKA_MODE_OFF;
}

const char *aka_host_name(enum aka_host_kind host)
{
    return host == AKA_HOST_SHIM ? "shim" : "module";
}

const char *aka_model_name(enum aka_model model)
{
    static const char *const names[] = {
        [AKA_MODEL_UNKNOWN] = "unknown",
        [AKA_MODEL_BLOCKING] = "blocking",
        [AKA_MODEL_EVENT] = "event",
        [AKA_MODEL_HTTP1] = "http1",
    };

    return names[model];
}
