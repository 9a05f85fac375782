/* SPDX-License-Identifier: Apache-2.0 */
#include "policy/reclaim.h"

/* The workers that have closed their connections and have yet to accept. One
 * that takes longer than a tick is no longer expected. */
static uint32_t count_freed(const struct aka_pressure *pressure, uint32_t until,
                            aka_us now_us)
{
    return aka_since(AKA_LOAD(&pressure->freed_us), now_us) > AKA_TICK_US
               ? 0
               : aka_pressure_ahead_of(pressure, until);
}

/* How long the queue has been seen to stand with no more workers joining. */
static aka_us time_queue(struct aka_pressure *pressure,
                         const struct aka_load *load, aka_us now_us)
{
    aka_us unseen_us =
        aka_elect(&pressure->checked_us, AKA_CHECK_SHORT_US / 2, now_us);
    aka_us since_us = AKA_LOAD(&pressure->standing_us);

    if (since_us == 0 || unseen_us > AKA_TICK_US / 2
        || load->occupied > AKA_LOAD(&pressure->standing_at)) {
        AKA_STORE(&pressure->standing_us, now_us);
        AKA_STORE(&pressure->standing_at, load->occupied);
        return 0;
    }
    return aka_since(since_us, now_us);
}

/* Nearly all workers run requests, and the queue could fill them again. Closing
 * the rest would hardly shorten it, and would put their visitors at its end. */
static bool is_futile(const struct aka_load *load)
{
    return load->capacity > 0 && load->waiting >= load->capacity
           && load->serving > load->capacity / 2
           && load->serving >= load->capacity - 2 * aka_few_of(load);
}

bool aka_reclaim_is_due(struct aka_pressure *pressure,
                        const struct aka_load *load, uint32_t rank,
                        aka_us now_us)
{
    uint32_t coming =
        count_freed(pressure, AKA_LOAD(&pressure->freed_until), now_us);
    bool is_full = load->capacity > 0 && load->occupied >= load->capacity;
    aka_us stood_us;

    if (load->waiting <= coming) {
        AKA_STORE(&pressure->standing_us, 0);
        return false;
    }
    /* Every connection passes through the queue. So unless the group is known
     * to be full, only a queue that stands shows a shortage. */
    stood_us = time_queue(pressure, load, now_us);
    if (!is_full
        && stood_us < (load->free >= load->waiting ? AKA_FREE_PATIENCE_US
                                                   : AKA_TICK_US / 2)) {
        return false;
    }
    aka_pressure_note_shortage(pressure, now_us);
    /* The longest idle go first. They may be asleep or stopped, so after a tick
     * any worker goes in their place. */
    return !is_futile(load)
           && (rank < load->waiting - coming || stood_us >= AKA_TICK_US);
}

bool aka_reclaim_commit(struct aka_pressure *pressure,
                        const struct aka_load *load, aka_us now_us)
{
    uint32_t until = atomic_load(&pressure->freed_until);
    uint32_t coming = count_freed(pressure, until, now_us);

    if (coming >= load->waiting) {
        return false;
    }
    AKA_STORE(&pressure->freed_us, now_us);
    return atomic_compare_exchange_strong(&pressure->freed_until, &until,
                                          AKA_LOAD(&pressure->served) + coming
                                              + 1);
}

aka_us aka_reclaim_period_us(const struct aka_pressure *pressure,
                             const struct aka_load *load, uint32_t rank,
                             aka_us now_us)
{
    return (rank + 1)
           * (load->waiting > 0 || aka_pressure_is_short(pressure, now_us)
                  ? AKA_CHECK_SHORT_US
                  : AKA_CHECK_US);
}
