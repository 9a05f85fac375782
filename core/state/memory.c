/* SPDX-License-Identifier: Apache-2.0 */
#include "state/memory.h"

#include "state/layout.h"

#define SHORT_FOR_US (2 * AKA_SECOND)

enum aka_memory_role aka_memory_role_of(const struct aka_group *group,
                                        const struct aka_record *record)
{
    uint32_t admission = atomic_load(&record->admission);

    if (!aka_claim_is_current(group, AKA_LOAD(&record->claim))
        || admission > AKA_ADMISSION_WORKING) {
        return AKA_MEMORY_LEAVING;
    }
    return admission == AKA_ADMISSION_WORKING ? AKA_MEMORY_WORKING
                                              : AKA_MEMORY_HELD_BACK;
}

struct aka_memory_census aka_memory_census(const struct aka_group *group)
{
    struct aka_memory_census census = {0};

    for (uint32_t i = 0, used = aka_group_used(group); i < used; i++) {
        struct aka_record *record = &group->records[i];
        enum aka_memory_role role = aka_memory_role_of(group, record);

        if (AKA_LOAD(&record->claim) == 0 || role == AKA_MEMORY_LEAVING) {
            continue;
        }
        if (role == AKA_MEMORY_HELD_BACK) {
            census.held_back +=
                AKA_LOAD(&record->state) == AKA_WORKER_HELD_BACK;
            continue;
        }
        census.working++;
        census.free += AKA_LOAD(&record->state) == AKA_WORKER_FREE;
        census.serving += AKA_LOAD(&record->state) == AKA_WORKER_SERVING;
        if (!census.largest
            || AKA_LOAD(&record->memory_kb)
                   > AKA_LOAD(&census.largest->memory_kb)) {
            census.largest = record;
        }
    }
    return census;
}

bool aka_memory_is_short(const struct aka_memory_state *shared, aka_us now_us)
{
    return aka_since(AKA_LOAD(&shared->short_us), now_us) < SHORT_FOR_US;
}

/* The cost of a child carries over. What the last budget allowed does not. */
void aka_memory_describe(const struct aka_state *state,
                         enum aka_memory_status status)
{
    struct aka_memory_state *shared = &state->header->memory;

    AKA_STORE(&shared->status, status);
    AKA_STORE(&shared->noticed, 0);
    AKA_STORE(&shared->reviewed_us, 0);
    AKA_STORE(&shared->short_us, 0);
    AKA_STORE(&shared->fit.children, 0);
    AKA_STORE(&shared->fit.updated_us, 0);
    AKA_STORE(&shared->fit.cut_us, 0);
}

/* What the children had when each last finished a request. */
static int64_t resting_kb(const struct aka_group *group)
{
    int64_t sum_kb = 0;

    for (uint32_t i = 0, used = aka_group_used(group); i < used; i++) {
        if (AKA_LOAD(&group->records[i].claim) != 0) {
            sum_kb += AKA_LOAD(&group->records[i].memory_kb);
        }
    }
    return sum_kb;
}

static uint64_t bytes_of(int64_t kb)
{
    return (uint64_t)aka_clamp(kb, 0, AKA_MEMORY_MAX_KB) * 1024;
}

struct aka_memory_report aka_memory_report(const struct aka_state *state,
                                           aka_us now_us)
{
    const struct aka_memory_state *shared = &state->header->memory;
    struct aka_memory_report report = {.status = AKA_LOAD(&shared->status)
                                                 % AKA_MEMORY_STATUSES};
    int64_t used_kb = 0;

    if (report.status < AKA_MEMORY_OBSERVING) {
        return report;
    }
    for (uint32_t i = 0; i < state->shape.groups; i++) {
        struct aka_group group = aka_group_at(state, i);

        used_kb += resting_kb(&group);
        report.held_back += aka_memory_census(&group).held_back;
    }
    /* Only a review sees what requests under way have allocated. */
    if (aka_since(AKA_LOAD(&shared->reviewed_us), now_us) < AKA_SECOND) {
        used_kb = aka_max(used_kb, AKA_LOAD(&shared->used_kb));
    }
    report.budget_bytes = bytes_of(AKA_LOAD(&shared->budget_kb));
    report.used_bytes = bytes_of(used_kb);
    report.child_bytes = bytes_of(aka_child_cost_kb(&shared->cost));
    report.children_fit = AKA_LOAD(&shared->fit.children);
    report.is_short = aka_memory_is_short(shared, now_us);
    return report;
}
