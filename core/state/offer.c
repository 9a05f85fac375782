/* SPDX-License-Identifier: Apache-2.0 */
#include "state/offer.h"

#include "state/layout.h"

/* A record's offer is its kind and these flags. */
#define KIND 3U
#define PICKED 4U
#define ASLEEP 8U
#define WOKEN 16U
#define ACCEPTED 32U
#define APPOINTED 64U /* to a post that it has not tried to take yet */

/* How many offers are compared to pick one. */
#define PICK_SAMPLE 32U

/* A post is the millisecond at which it expires, and the record's index. */
#define INDEX_BITS 24U
#define POST_LIFE_MS (AKA_WATCH_PERIOD_US * 3 / 2 / AKA_MS)

void aka_offer_make(const struct aka_worker *worker,
                    const struct aka_offer_terms *terms)
{
    struct aka_record *record = aka_record_of(worker);
    uint32_t offer;

    if (!record) {
        return;
    }
    AKA_STORE(&record->expires_us, terms->expires_us);
    AKA_STORE(&record->vhost, terms->vhost);
    AKA_STORE(&record->idle_since_us, terms->idle_since_us);
    offer = atomic_load(&record->offer);
    while ((offer & KIND) != terms->kind
           && !atomic_compare_exchange_weak(&record->offer, &offer,
                                            (offer & ~KIND) | terms->kind)) {
    }
}

enum aka_offer aka_offer_withdraw(const struct aka_worker *worker,
                                  bool *was_appointed)
{
    struct aka_record *record = aka_record_of(worker);
    uint32_t offer = record && AKA_LOAD(&record->offer) != 0
                         ? atomic_exchange(&record->offer, 0)
                         : 0;

    *was_appointed = offer & APPOINTED;
    return (enum aka_offer)(offer & KIND);
}

void aka_worker_offer_room(const struct aka_worker *worker, bool has_room,
                           aka_us now_us)
{
    const struct aka_offer_terms terms = {
        .kind = has_room ? AKA_OFFER_ROOM : AKA_OFFER_NONE,
        .expires_us = now_us + AKA_ROOM_PERIOD_US * 3 / 2};

    aka_offer_make(worker, &terms);
}

enum aka_offer aka_offer_picked(const struct aka_worker *worker)
{
    const struct aka_record *record = aka_record_of(worker);
    uint32_t offer = record ? atomic_load(&record->offer) : 0;

    return (offer & (PICKED | ACCEPTED)) == PICKED
               ? (enum aka_offer)(offer & KIND)
               : AKA_OFFER_NONE;
}

void aka_offer_accept(const struct aka_worker *worker)
{
    if (aka_offer_picked(worker) != AKA_OFFER_NONE) {
        atomic_fetch_or(&worker->record->offer, ACCEPTED);
    }
}

enum aka_offer aka_offer_of(const struct aka_group *group,
                            const struct aka_record *record, aka_us now_us)
{
    uint32_t offer = atomic_load(&record->offer);
    aka_us expires_us = AKA_LOAD(&record->expires_us);
    uint64_t claim = AKA_LOAD(&record->claim);

    /* A child from before a restart can still free its place, but no more. */
    if (offer & PICKED || claim == 0 || expires_us <= now_us
        || expires_us > now_us + AKA_DURATION_MAX
        || ((offer & KIND) != AKA_OFFER_CLOSE
            && !aka_claim_is_current(group, claim))) {
        return AKA_OFFER_NONE;
    }
    return (enum aka_offer)(offer & KIND);
}

void aka_offer_sleep(const struct aka_worker *worker, int32_t thread)
{
    if (aka_record_of(worker)) {
        AKA_STORE(&worker->record->thread, thread);
        atomic_fetch_or(&worker->record->offer, ASLEEP);
    }
}

bool aka_offer_awake(const struct aka_worker *worker)
{
    _Atomic int32_t *stalled_pid;

    if (!aka_record_of(worker)) {
        return false;
    }
    stalled_pid = &worker->group->head->stalled_pid;
    if (AKA_LOAD(stalled_pid) == aka_claim_pid(worker->group->claim)) {
        AKA_STORE(stalled_pid, 0);
    }
    return atomic_fetch_and(&worker->record->offer, ~(ASLEEP | WOKEN)) & WOKEN;
}

/* Sets `flags` on an offer that is open, and wakes its worker if need be. */
static bool call_on(struct aka_record *record, uint32_t flags,
                    aka_wake_fn *wake)
{
    uint32_t offer = atomic_load(&record->offer);

    do {
        if (!(offer & KIND) || offer & PICKED) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(
        &record->offer, &offer, offer | flags | (offer & ASLEEP ? WOKEN : 0)));
    if ((offer & (ASLEEP | WOKEN)) == ASLEEP) {
        wake(AKA_LOAD(&record->thread));
    }
    return true;
}

static int32_t pid_of(const struct aka_record *record)
{
    return aka_claim_pid(AKA_LOAD(&record->claim));
}

/* A process that does not answer comes last. */
static uint64_t cost_of(const struct aka_group *group,
                        const struct aka_record *record, aka_us now_us)
{
    const struct aka_state *state = group->state;
    uint32_t vhost = AKA_LOAD(&record->vhost) % state->shape.vhosts;

    if (pid_of(record) == AKA_LOAD(&group->head->stalled_pid)) {
        return UINT64_MAX;
    }
    return UINT64_C(1) << 63
           | aka_auto_rank(&state->learned[vhost].waits,
                           aka_since(AKA_LOAD(&record->idle_since_us), now_us))
                 >> 1;
}

static void note_stall(const struct aka_group *group, uint32_t used)
{
    const struct aka_record *last =
        &group->records[AKA_LOAD(&group->head->last_picked) % used];

    if (AKA_LOAD(&last->offer) & PICKED) {
        AKA_STORE(&group->head->stalled_pid, pid_of(last));
    }
}

static struct aka_record *cheapest(const struct aka_group *group, uint32_t used,
                                   aka_us now_us)
{
    uint32_t next = AKA_LOAD(&group->head->pick_cursor) % used;
    struct aka_record *best = NULL;
    uint64_t lowest = UINT64_MAX;
    uint32_t seen = 0;

    for (uint32_t i = 0; i < used && seen < PICK_SAMPLE; i++) {
        struct aka_record *record = &group->records[next];
        enum aka_offer offer = aka_offer_of(group, record, now_us);

        next = next + 1 < used ? next + 1 : 0;
        if (offer == AKA_OFFER_CLOSE) {
            uint64_t cost = cost_of(group, record, now_us);

            seen += cost != UINT64_MAX;
            best = cost <= lowest ? record : best;
            lowest = cost <= lowest ? cost : lowest;
        }
    }
    AKA_STORE(&group->head->pick_cursor, next);
    return best;
}

bool aka_offer_pick(const struct aka_group *group, bool is_overdue,
                    aka_wake_fn *wake, aka_us now_us)
{
    uint32_t used = aka_group_used(group);
    struct aka_record *record;

    if (used == 0) {
        return false;
    }
    if (is_overdue) {
        note_stall(group, used);
    }
    record = cheapest(group, used, now_us);
    if (!record) {
        return false;
    }
    AKA_STORE(&group->head->last_picked, (uint32_t)(record - group->records));
    return call_on(record, PICKED, wake);
}

static struct aka_record *holder_of(const struct aka_group *group,
                                    uint64_t post)
{
    uint32_t index = (uint32_t)(post & ((1U << INDEX_BITS) - 1));

    return post != 0 && index < aka_group_used(group) ? &group->records[index]
                                                      : NULL;
}

static int64_t left_ms(uint64_t post, aka_us now_us)
{
    return (int64_t)(post >> INDEX_BITS) - now_us / AKA_MS;
}

/* NULL if the post is vacant. Its holder may have read the clock after us. */
static struct aka_record *watcher_at(const struct aka_group *group,
                                     uint64_t post, aka_us now_us)
{
    struct aka_record *record = holder_of(group, post);

    return record && left_ms(post, now_us) > 0
                   && left_ms(post, now_us) <= 2 * POST_LIFE_MS
                   && AKA_LOAD(&record->offer) & KIND
               ? record
               : NULL;
}

enum aka_post aka_watch_take(const struct aka_worker *worker, aka_us now_us)
{
    const struct aka_group *group = worker->group;
    struct aka_record *own = aka_record_of(worker);
    unsigned vacant = AKA_WATCHERS;
    uint64_t old = 0;

    if (own && AKA_LOAD(&own->offer) & APPOINTED) {
        atomic_fetch_and(&own->offer, ~APPOINTED);
    }
    for (unsigned i = 0; own && i < AKA_WATCHERS; i++) {
        uint64_t post = atomic_load(&group->head->watchers[i]);
        const struct aka_record *watcher = watcher_at(group, post, now_us);

        if (watcher == own && left_ms(post, now_us) > POST_LIFE_MS * 9 / 10) {
            return AKA_POST_KEPT;
        }
        if (watcher && watcher != own && pid_of(watcher) == pid_of(own)) {
            return AKA_POST_NONE;
        }
        if (!watcher || watcher == own) {
            vacant = i;
            old = post;
        }
        if (watcher == own) {
            break;
        }
    }
    return vacant < AKA_WATCHERS
                   && atomic_compare_exchange_strong(
                       &group->head->watchers[vacant], &old,
                       (uint64_t)(now_us / AKA_MS + POST_LIFE_MS) << INDEX_BITS
                           | (uint64_t)(own - group->records))
               ? AKA_POST_RENEWED
               : AKA_POST_NONE;
}

bool aka_watch_leave(const struct aka_worker *worker)
{
    bool had_post = false;

    for (unsigned i = 0; aka_record_of(worker) && i < AKA_WATCHERS; i++) {
        _Atomic uint64_t *watcher = &worker->group->head->watchers[i];
        uint64_t post = atomic_load(watcher);

        had_post |= holder_of(worker->group, post) == worker->record
                    && atomic_compare_exchange_strong(watcher, &post, 0);
    }
    return had_post;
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

        if (aka_offer_of(group, record, now_us) == AKA_OFFER_CLOSE
            && pid_of(record) != watching_pid
            && !(AKA_LOAD(&record->offer) & (WOKEN | APPOINTED))
            && call_on(record, APPOINTED, wake)) {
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
            call_on(watcher, 0, wake);
        }
    }
}
