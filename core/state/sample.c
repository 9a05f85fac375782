/* SPDX-License-Identifier: Apache-2.0 */
#include "state/sample.h"

#include <string.h>

#include "aka/digest.h"
#include "state/layout.h"

/* Only traffic refreshes a group's pressure, so an old reading means none. */
#define PRESSURE_VALID_US (2 * AKA_SECOND)

/* A few ticks. */
#define JUST_NOW_US (250 * AKA_MS)

static void add_delay(struct aka_workers *workers, aka_us delay_us)
{
    workers->delay_us =
        aka_clamp(delay_us, workers->delay_us, AKA_DURATION_MAX);
}

static void add_pressure(struct aka_workers *workers,
                         const struct aka_pressure *pressure, aka_us now_us)
{
    aka_us quiet_us = aka_since(AKA_LOAD(&pressure->ticked_us), now_us);
    int64_t announce_ppm = aka_min(AKA_LOAD(&pressure->announce_ppm), AKA_PPM);

    workers->is_short |= aka_pressure_is_short(pressure, now_us);
    workers->is_queueing |=
        aka_since(AKA_LOAD(&pressure->short_us), now_us) < JUST_NOW_US;
    workers->is_stalled &= quiet_us >= AKA_STALL_US;
    if (quiet_us > PRESSURE_VALID_US) {
        return;
    }
    workers->waiting = aka_bounded_count((int64_t)workers->waiting
                                         + AKA_LOAD(&pressure->waiting));
    workers->announce_ppm =
        (uint32_t)aka_max(workers->announce_ppm, announce_ppm);
    add_delay(workers, AKA_LOAD(&pressure->delay_us));
}

uint32_t aka_history_admitted(const struct aka_state *state)
{
    uint32_t admitted = 0;

    for (uint32_t i = 0; i < state->shape.groups; i++) {
        admitted += AKA_LOAD(&aka_group_at(state, i).head->pressure.served);
    }
    return admitted;
}

aka_us aka_history_standing_us(const struct aka_state *state, aka_us now_us)
{
    const struct aka_history *history = &state->header->history;
    aka_us since_us = AKA_LOAD(&history->standing_us);

    return since_us > 0
                   && AKA_LOAD(&history->standing_at)
                          == aka_history_admitted(state)
               ? aka_since(since_us, now_us)
               : 0;
}

/* A queue alone proves nothing, since every connection passes through it. */
static void add_observation(struct aka_workers *workers,
                            const struct aka_state *state,
                            const struct aka_observation *seen, aka_us now_us)
{
    aka_us waited_us =
        aka_max(seen->waited_us,
                seen->backlog ? aka_history_standing_us(state, now_us) : 0);
    /* A server of unknown size may be full at any number of workers. */
    bool is_blocked =
        seen->backlog > 0 && workers->occupied >= aka_max(workers->capacity, 1);

    workers->waiting =
        aka_bounded_count(aka_max(workers->waiting, seen->backlog));
    workers->is_stalled &= is_blocked;
    workers->is_queueing |= workers->is_stalled || waited_us >= AKA_STALL_US
                            || (workers->capacity > 0 && is_blocked);
    workers->is_short |= workers->is_queueing;
    add_delay(workers, waited_us);
}

/* A gateway empties the listeners' queues, and knows every wait. */
static void add_gateway(struct aka_workers *workers,
                        const struct aka_gateway_gauges *gauges,
                        const struct aka_observation *seen)
{
    workers->waiting =
        aka_bounded_count((int64_t)gauges->queued + seen->backlog);
    workers->is_stalled = false;
    workers->is_queueing |= gauges->oldest_wait_us >= AKA_TICK_US;
    workers->is_short |= workers->is_queueing;
    add_delay(workers, gauges->oldest_wait_us);
    for (unsigned i = 0; i < AKA_HOLDS; i++) {
        if (gauges->waiting_for[i]
            > gauges->waiting_for[workers->wait_reason]) {
            workers->wait_reason = i;
        }
    }
}

static struct aka_workers
count_workers(const struct aka_state *state,
              const struct aka_gateway_report *gateway,
              const struct aka_observation *seen, aka_us now_us)
{
    struct aka_census census = aka_census_of_server(state);
    struct aka_workers workers = {
        .capacity = aka_bounded_count(AKA_LOAD(&state->header->capacity)),
        .occupied = aka_census_occupied(&census),
        .wait_reason = AKA_HOLD_WORKERS,
        .is_stalled = true, /* until something speaks against it */
    };

    memcpy(workers.in_state, census.counts, sizeof workers.in_state);
    for (uint32_t i = 0; i < state->shape.groups; i++) {
        add_pressure(&workers, &aka_group_at(state, i).head->pressure, now_us);
    }
    if (gateway->processes > 0) {
        add_gateway(&workers, &gateway->gauges, seen);
    }
    else {
        add_observation(&workers, state, seen, now_us);
    }
    return workers;
}

static int64_t configuration_of(const struct aka_state *state)
{
    const struct aka_header *header = state->header;
    const int64_t settings[] = {
        AKA_LOAD(&header->capacity),
        AKA_LOAD(&header->model),
        AKA_LOAD(&header->gateway.status),
        AKA_LOAD(&state->vhosts->mode),
        AKA_LOAD(&state->vhosts->policy),
        /* The shim finds this out as it goes. */
        AKA_LOAD(&header->variant) == AKA_VARIANT_MODULE
            ? aka_state_ceiling_us(state)
            : 0,
    };

    return (uint32_t)aka_digest(AKA_DIGEST_START, settings, sizeof settings);
}

struct aka_sample aka_sample_take(const struct aka_state *state,
                                  const struct aka_observation *seen,
                                  aka_us now_us)
{
    struct aka_sample sample = {
        .gateway = aka_gateway_report_read(state, now_us),
        .memory = aka_memory_report(state, now_us),
        .configuration = configuration_of(state),
        .model = AKA_LOAD(&state->header->model),
        .variant = AKA_LOAD(&state->header->variant),
    };

    sample.workers = count_workers(state, &sample.gateway, seen, now_us);
    if (aka_vhost_is_used(state, 0)) {
        sample.timeout_us = aka_vhost_reported_us(state, 0);
    }
    return sample;
}
