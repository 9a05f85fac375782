/* SPDX-License-Identifier: Apache-2.0 */
#include "state/offer.h"

#include "state/layout.h"

void aka_offer_make(const struct aka_worker *worker, aka_us idle_since_us)
{
    struct aka_record *record = aka_record_of(worker);

    if (record) {
        AKA_STORE(&record->idle_since_us, idle_since_us);
        atomic_fetch_or(&record->offer, AKA_OFFER_MADE);
    }
}

unsigned aka_offer_withdraw(const struct aka_worker *worker)
{
    struct aka_record *record = aka_record_of(worker);

    return record && AKA_LOAD(&record->offer) != 0
               ? atomic_exchange(&record->offer, 0)
               : 0;
}

bool aka_offer_is_picked(const struct aka_worker *worker)
{
    const struct aka_record *record = aka_record_of(worker);

    return record && atomic_load(&record->offer) & AKA_OFFER_PICKED;
}

static bool is_open(uint32_t offer)
{
    return (offer & (AKA_OFFER_MADE | AKA_OFFER_PICKED)) == AKA_OFFER_MADE;
}

bool aka_offer_is_open(const struct aka_record *record)
{
    return is_open(atomic_load(&record->offer));
}

void aka_offer_sleep(const struct aka_worker *worker, int32_t thread)
{
    if (aka_record_of(worker)) {
        AKA_STORE(&worker->record->thread, thread);
        atomic_fetch_or(&worker->record->offer, AKA_OFFER_ASLEEP);
    }
}

bool aka_offer_awake(const struct aka_worker *worker)
{
    return aka_record_of(worker)
           && atomic_fetch_and(&worker->record->offer,
                               ~(uint32_t)(AKA_OFFER_ASLEEP | AKA_OFFER_WOKEN))
                  & AKA_OFFER_WOKEN;
}

bool aka_offer_call(struct aka_record *record, unsigned flags,
                    aka_wake_fn *wake)
{
    uint32_t offer = atomic_load(&record->offer);

    do {
        if (!is_open(offer)) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(
        &record->offer, &offer,
        offer | flags | (offer & AKA_OFFER_ASLEEP ? AKA_OFFER_WOKEN : 0)));
    if ((offer & (AKA_OFFER_ASLEEP | AKA_OFFER_WOKEN)) == AKA_OFFER_ASLEEP) {
        wake(AKA_LOAD(&record->thread));
    }
    return true;
}

bool aka_offer_pick(const struct aka_group *group, aka_wake_fn *wake)
{
    uint32_t used = aka_group_used(group);
    uint32_t next = AKA_LOAD(&group->head->pick_cursor);
    struct aka_record *oldest = NULL;

    for (uint32_t i = 0, seen = 0; i < used && seen < AKA_PICK_SAMPLE; i++) {
        struct aka_record *record = &group->records[next++ % used];

        if (!aka_offer_is_open(record)) {
            continue;
        }
        if (seen++ == 0
            || AKA_LOAD(&record->idle_since_us)
                   < AKA_LOAD(&oldest->idle_since_us)) {
            oldest = record;
        }
    }
    AKA_STORE(&group->head->pick_cursor, next);
    return oldest && aka_offer_call(oldest, AKA_OFFER_PICKED, wake);
}
