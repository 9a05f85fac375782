/* SPDX-License-Identifier: Apache-2.0 */
#include "runtime/demand.h"

#include "state/layout.h"

/* The most offers that one look picks. */
#define PICK_BATCH 64U

uint32_t aka_event_excess(const struct aka_event_load *load)
{
    /* The MPM's own limit, were a few more threads to become busy. */
    int64_t margin = aka_max(load->threads / 8, 2);
    int64_t idle =
        aka_max((int64_t)load->threads - load->busy_threads - margin, 0);

    return (uint32_t)aka_max(
        (int64_t)load->connections - load->threads - idle * load->factor, 0);
}

bool aka_event_has_room(const struct aka_event_load *load)
{
    struct aka_event_load later = *load;

    later.connections += later.connections / 3 + 1;
    return aka_event_excess(&later) == 0;
}

struct aka_load aka_load_of(const struct aka_group *group, uint32_t backlog,
                            aka_us now_us)
{
    struct aka_census census = aka_census_recent(group, now_us);
    struct aka_load load = {
        .capacity = group->capacity,
        .occupied = aka_census_occupied(&census),
        .free = group->lists_free ? census.counts[AKA_WORKER_FREE]
                                  : AKA_FREE_UNKNOWN,
        .offers = census.counts[AKA_CENSUS_OFFERS],
        .with_room = census.counts[AKA_CENSUS_WITH_ROOM],
        .pinned = census.counts[AKA_CENSUS_PINNED],
        .waiting = backlog + census.counts[AKA_CENSUS_QUEUED],
    };

    return load;
}

static uint32_t demand_of(const struct aka_group *group,
                          const struct aka_load *load, uint32_t excess,
                          aka_us now_us)
{
    struct aka_pressure *pressure = &group->head->pressure;

    /* While a sibling has room, an event child can just stop accepting. */
    if (excess > 0 && load->with_room == 0) {
        aka_pressure_note_shortage(pressure, now_us);
        return excess;
    }
    return aka_pressure_need(pressure, load, now_us);
}

uint32_t aka_demand(const struct aka_group *group, struct aka_signs signs,
                    aka_us now_us)
{
    struct aka_load load = aka_load_of(group, signs.backlog, now_us);

    return demand_of(group, &load, signs.excess, now_us);
}

bool aka_demand_meet(const struct aka_group *group, uint32_t backlog,
                     aka_wake_fn *wake, aka_us now_us)
{
    struct aka_pressure *pressure = &group->head->pressure;
    struct aka_load load = aka_load_of(group, backlog, now_us);
    uint32_t need;

    /* Of two watchers, only one is to act on what both see. */
    if (load.waiting > 0
        && !aka_elect(&pressure->looked_us, AKA_LOOK_PERIOD_US / 2, now_us)) {
        return true;
    }
    need = demand_of(group, &load, 0, now_us);
    for (uint32_t i = 0; i < need && i < PICK_BATCH; i++) {
        /* Noted before the worker is woken, as it may be back at once. */
        bool is_overdue = aka_pressure_picked(pressure, now_us);

        if (!aka_offer_pick(group, is_overdue, wake, now_us)) {
            aka_pressure_declined(pressure);
            break;
        }
    }
    return load.waiting > 0;
}

bool aka_group_is_short(const struct aka_group *group, aka_us now_us)
{
    return aka_pressure_is_short(&group->head->pressure, now_us);
}

bool aka_group_was_short(const struct aka_group *group, aka_us now_us)
{
    return aka_since(AKA_LOAD(&group->head->pressure.short_us), now_us)
           < 60 * AKA_SECOND;
}
