/* SPDX-License-Identifier: Apache-2.0 */
#include "state/layout.h"

static void clear(struct aka_worker_record *record)
{
    AKA_STORE(&record->idle_since_us, 0);
    AKA_STORE(&record->threads, 0);
    AKA_STORE(&record->quota, 0);
    AKA_STORE(&record->has_room, 0);
    AKA_STORE(&record->queued, 0);
    AKA_STORE(&record->request.stamp_us, 0);
}

static bool claim(const struct aka_group *group, uint32_t index)
{
    struct aka_worker_record *record = &group->records[index];
    uint64_t vacant = 0;

    if (AKA_LOAD(&record->claim) != 0
        || !atomic_compare_exchange_strong(&record->claim, &vacant,
                                           group->claim)) {
        return false;
    }
    aka_raise(&group->head->used, index + 1);
    clear(record);
    return true;
}

/* Low ones are preferred, which keeps a census short. */
static struct aka_worker_record *claim_any(const struct aka_group *group,
                                           uint32_t below)
{
    uint32_t hint = AKA_LOAD(&group->head->last_released);

    if (hint < aka_min(aka_group_used(group), below) && claim(group, hint)) {
        return &group->records[hint];
    }
    for (uint32_t i = 0; i < below; i++) {
        if (claim(group, i)) {
            return &group->records[i];
        }
    }
    return NULL;
}

void aka_worker_take(struct aka_worker *worker, const struct aka_group *group,
                     enum aka_worker_state state)
{
    if (aka_record_of(worker)) {
        return;
    }
    *worker = (struct aka_worker){
        group, claim_any(group, group->state->shape.records)};
    aka_worker_set_state(worker, state);
    aka_worker_set_threads(worker, 1);
}

void aka_worker_borrow(struct aka_worker *worker, const struct aka_group *group)
{
    *worker = (struct aka_worker){
        group, claim_any(group, group->state->shape.records / 2)};
}

/* The claim goes last, so that nobody takes the record halfway through. */
static void vacate(const struct aka_group *group,
                   struct aka_worker_record *record, uint64_t owner)
{
    clear(record);
    atomic_compare_exchange_strong(&record->claim, &owner, 0);
    AKA_STORE(&group->head->last_released, (uint32_t)(record - group->records));
}

void aka_worker_release(struct aka_worker *worker)
{
    struct aka_worker_record *record = aka_record_of(worker);

    if (record) {
        vacate(worker->group, record, worker->group->claim);
    }
    worker->record = NULL;
}

void aka_worker_set_state(const struct aka_worker *worker,
                          enum aka_worker_state state)
{
    struct aka_worker_record *record = aka_record_of(worker);

    if (!record) {
        return;
    }
    AKA_STORE(&record->state, (uint8_t)state);
    AKA_STORE(&record->idle_since_us, 0);
    /* Under mpm_itk, a connection's process may die with these set. */
    if (state == AKA_WORKER_FREE) {
        AKA_STORE(&record->quota, 0);
        AKA_STORE(&record->request.stamp_us, 0);
    }
}

void aka_worker_set_reclaimable(const struct aka_worker *worker,
                                aka_us idle_since_us)
{
    if (aka_record_of(worker)) {
        AKA_STORE(&worker->record->idle_since_us, idle_since_us);
    }
}

void aka_worker_set_threads(const struct aka_worker *worker, uint32_t count)
{
    if (aka_record_of(worker)) {
        AKA_STORE(&worker->record->threads, count);
    }
}

void aka_worker_set_queued(const struct aka_worker *worker, uint32_t count)
{
    if (aka_record_of(worker)) {
        AKA_STORE(&worker->record->queued, count);
    }
}

void aka_worker_set_room(const struct aka_worker *worker, bool has_room)
{
    if (aka_record_of(worker)) {
        AKA_STORE(&worker->record->has_room, has_room);
    }
}

void aka_group_sweep(const struct aka_group *group, uint32_t count,
                     aka_alive_fn *is_alive)
{
    uint32_t used = aka_group_used(group);

    for (uint32_t i = 0; i < count && i < used; i++) {
        struct aka_worker_record *record =
            &group->records[AKA_ADD(&group->head->sweep_cursor, 1) % used];
        uint64_t owner = atomic_load(&record->claim);
        int32_t pid = aka_claim_pid(owner);

        /* It is taken over first, in case another process sweeps too. */
        if (owner != 0 && owner != group->claim && (pid <= 0 || !is_alive(pid))
            && atomic_compare_exchange_strong(&record->claim, &owner,
                                              group->claim)) {
            vacate(group, record, group->claim);
        }
    }
}
