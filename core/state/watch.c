/* SPDX-License-Identifier: Apache-2.0 */
#include "state/watch.h"

#include "state/layout.h"

/* A lease is the millisecond at which it expires, and the record's index. */
#define INDEX_BITS 24U
#define LEASE_LIFE_MS (AKA_WATCH_PERIOD_US * 3 / 2 / AKA_MS)

static int32_t pid_of(const struct aka_record *record)
{
    return aka_claim_pid(AKA_LOAD(&record->claim));
}

static struct aka_record *holder_of(const struct aka_group *group,
                                    uint64_t lease)
{
    uint32_t index = (uint32_t)(lease & ((1U << INDEX_BITS) - 1));

    return lease != 0 && index < aka_group_used(group) ? &group->records[index]
                                                       : NULL;
}

static int64_t left_ms(uint64_t lease, aka_us now_us)
{
    return (int64_t)(lease >> INDEX_BITS) - now_us / AKA_MS;
}

/* NULL if the lease is vacant. Its holder may have read the clock after us. */
static struct aka_record *watcher_at(const struct aka_group *group,
                                     uint64_t lease, aka_us now_us)
{
    struct aka_record *record = holder_of(group, lease);

    return record && left_ms(lease, now_us) > 0
                   && left_ms(lease, now_us) <= 2 * LEASE_LIFE_MS
                   && AKA_LOAD(&record->offer) & AKA_OFFER_MADE
               ? record
               : NULL;
}

enum aka_lease aka_watch_take(const struct aka_worker *worker, aka_us now_us)
{
    const struct aka_group *group = worker->group;
    struct aka_record *own = aka_record_of(worker);
    unsigned vacant = AKA_WATCHERS;
    uint64_t old = 0;

    if (own && AKA_LOAD(&own->offer) & AKA_OFFER_APPOINTED) {
        atomic_fetch_and(&own->offer, ~(uint32_t)AKA_OFFER_APPOINTED);
    }
    for (unsigned i = 0; own && i < AKA_WATCHERS; i++) {
        uint64_t lease = atomic_load(&group->head->watchers[i]);
        const struct aka_record *watcher = watcher_at(group, lease, now_us);

        if (watcher == own && left_ms(lease, now_us) > LEASE_LIFE_MS * 9 / 10) {
            return AKA_LEASE_KEPT;
        }
        if (watcher && watcher != own && pid_of(watcher) == pid_of(own)) {
            return AKA_LEASE_NONE;
        }
        if (!watcher || watcher == own) {
            vacant = i;
            old = lease;
        }
        if (watcher == own) {
            break;
        }
    }
    return vacant < AKA_WATCHERS
                   && atomic_compare_exchange_strong(
                       &group->head->watchers[vacant], &old,
                       (uint64_t)(now_us / AKA_MS + LEASE_LIFE_MS) << INDEX_BITS
                           | (uint64_t)(own - group->records))
               ? AKA_LEASE_RENEWED
               : AKA_LEASE_NONE;
}

bool aka_watch_leave(const struct aka_worker *worker)
{
    bool had_lease = false;

    for (unsigned i = 0; aka_record_of(worker) && i < AKA_WATCHERS; i++) {
        _Atomic uint64_t *watcher = &worker->group->head->watchers[i];
        uint64_t lease = atomic_load(watcher);

        had_lease |= holder_of(worker->group, lease) == worker->record
                     && atomic_compare_exchange_strong(watcher, &lease, 0);
    }
    return had_lease;
}

void aka_watch_appoint(const struct aka_group *group, aka_wake_fn *wake,
                       aka_us now_us)
{
    uint32_t used = aka_group_used(group);
    int32_t watching_pid = 0;
    unsigned filled = 0;

    for (unsigned i = 0; i < AKA_WATCHERS; i++) {
        const struct aka_record *watcher =
            watcher_at(group, atomic_load(&group->head->watchers[i]), now_us);

        filled += watcher != NULL;
        watching_pid = watcher ? pid_of(watcher) : watching_pid;
    }
    /* One that was woken before and is still asleep may be stopped. */
    for (uint32_t i = 0; i < used && filled < AKA_WATCHERS; i++) {
        struct aka_record *record = &group->records[i];

        if (aka_offer_is_open(record) && pid_of(record) != watching_pid
            && !(AKA_LOAD(&record->offer)
                 & (AKA_OFFER_WOKEN | AKA_OFFER_APPOINTED))
            && aka_offer_call(record, AKA_OFFER_APPOINTED, wake)) {
            return;
        }
    }
}

void aka_watch_alert(const struct aka_group *group, aka_wake_fn *wake,
                     aka_us now_us)
{
    for (unsigned i = 0; i < AKA_WATCHERS; i++) {
        struct aka_record *watcher =
            watcher_at(group, atomic_load(&group->head->watchers[i]), now_us);

        if (watcher) {
            aka_offer_call(watcher, 0, wake);
        }
    }
}
