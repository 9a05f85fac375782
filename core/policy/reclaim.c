/* SPDX-License-Identifier: Apache-2.0 */
#include "policy/reclaim.h"

/* A worker that was picked has a tick to take its newcomer. */
static uint32_t on_their_way(const struct aka_pressure *pressure, aka_us now_us)
{
    if (aka_since(AKA_LOAD(&pressure->picked_us), now_us) > AKA_TICK_US) {
        return 0;
    }
    return aka_pressure_ahead_of(pressure, AKA_LOAD(&pressure->picked_until));
}

/* Every connection passes through the queue. In a group that is below its size,
 * or whose size is not known, it has to stand with no more workers joining. */
static bool is_proven(struct aka_pressure *pressure,
                      const struct aka_load *load, aka_us unseen_us,
                      aka_us now_us)
{
    if (AKA_LOAD(&pressure->standing_us) == 0 || unseen_us > AKA_TICK_US / 2
        || load->occupied > AKA_LOAD(&pressure->standing_at)) {
        AKA_STORE(&pressure->standing_us, now_us);
        AKA_STORE(&pressure->standing_at, load->occupied);
    }
    return (load->capacity > 0 && load->occupied >= load->capacity)
           || aka_since(AKA_LOAD(&pressure->standing_us), now_us)
                  >= AKA_TICK_US / 2;
}

/* Nearly all workers run requests, and the queue could fill them again. Closing
 * the rest would hardly shorten it, and would put their visitors at its end. */
static bool is_futile(const struct aka_load *load)
{
    return load->capacity > 0 && load->waiting >= load->capacity
           && load->serving > load->capacity / 2
           && load->serving >= load->capacity - 2 * aka_few_of(load);
}

uint32_t aka_reclaim_need(struct aka_pressure *pressure,
                          const struct aka_load *load, aka_us now_us)
{
    uint32_t coming = on_their_way(pressure, now_us);
    aka_us unseen_us;

    if (load->waiting <= coming) {
        AKA_STORE(&pressure->standing_us, 0);
        return 0;
    }
    /* Of two watchers, only one is to act on what both see. */
    unseen_us = aka_elect(&pressure->looked_us, AKA_LOOK_PERIOD_US / 2, now_us);
    if (unseen_us == 0 || !is_proven(pressure, load, unseen_us, now_us)) {
        return 0;
    }
    AKA_STORE(&pressure->short_us, now_us);
    return is_futile(load) ? 0 : load->waiting - coming;
}

void aka_reclaim_picked(struct aka_pressure *pressure, aka_us now_us)
{
    AKA_STORE(&pressure->picked_until,
              AKA_LOAD(&pressure->served) + on_their_way(pressure, now_us) + 1);
    AKA_STORE(&pressure->picked_us, now_us);
}

void aka_reclaim_declined(struct aka_pressure *pressure)
{
    AKA_ADD(&pressure->picked_until, UINT32_MAX);
}
