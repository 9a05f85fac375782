/* SPDX-License-Identifier: Apache-2.0 */
/* The children take turns at reviewing the budget: how much there is, how much
 * they use, how many fit, and who is to retire. */
#include "os/memory.h"

#include "os/footprint.h"

/* A review reads a file for each child that is serving, so a large pool has
 * fewer of them. */
#define PERIOD_US (100 * AKA_MS)
#define PERIOD_US_PER_RECORD 500

/* The parent may fork no faster. */
#define FAT_PERIOD_US AKA_SECOND

struct survey {
    struct aka_memory_use use;
    int64_t largest_serving_kb;
};

void aka_memory_notify(const struct aka_memory *memory,
                       enum aka_memory_notice notice, const char *file)
{
    uint32_t bit = 1U << notice;

    if (!(atomic_fetch_or(&memory->shared->noticed, bit) & bit)) {
        memory->options.notify(notice, file);
    }
}

uint32_t aka_memory_limit(const struct aka_memory *memory, aka_us now_us)
{
    const struct aka_group *group = &memory->options.process->group;

    return (uint32_t)aka_max(AKA_LOAD(&memory->shared->fit.children)
                                 / memory->options.groups,
                             aka_stall_least(&group->head->stall, now_us));
}

static void survey_child(struct survey *survey, const struct aka_memory *memory,
                         const struct aka_group *group,
                         const struct aka_record *record)
{
    int64_t size_kb = AKA_LOAD(&record->memory_kb);

    if (AKA_LOAD(&record->state) == AKA_WORKER_SERVING) {
        int64_t anonymous_kb = aka_footprint_anonymous_kb(
            memory->files.proc, aka_claim_pid(AKA_LOAD(&record->claim)));

        size_kb += aka_max(anonymous_kb - AKA_LOAD(&record->anonymous_kb), 0);
        survey->largest_serving_kb =
            aka_max(survey->largest_serving_kb, size_kb);
    }
    aka_memory_use_add(&survey->use, &memory->shared->cost,
                       aka_memory_role_of(group, record), size_kb);
}

static struct survey survey_server(const struct aka_memory *memory)
{
    const struct aka_state *state = &memory->options.process->state;
    struct survey survey = {0};

    for (uint32_t g = 0; g < state->shape.groups; g++) {
        struct aka_group group = aka_group_at(state, g);

        for (uint32_t i = 0, used = aka_group_used(&group); i < used; i++) {
            if (AKA_LOAD(&group.records[i].claim) != 0) {
                survey_child(&survey, memory, &group, &group.records[i]);
            }
        }
    }
    return survey;
}

/* AKA_MEMORY_MAX_KB if it rests on limits of which none can be read. */
static int64_t budget_kb_of(const struct aka_memory *memory,
                            const struct aka_limits *limits)
{
    const struct aka_budget *budget = &memory->options.budget;

    if (budget->kind == AKA_BUDGET_BYTES) {
        return aka_min((int64_t)(budget->bytes / 1024), AKA_MEMORY_MAX_KB - 1);
    }
    if (limits->unreadable) {
        aka_memory_notify(memory, AKA_MEMORY_NOTICE_UNREADABLE,
                          limits->unreadable);
    }
    if (budget->kind == AKA_BUDGET_PERCENT
        && limits->total_kb < AKA_MEMORY_MAX_KB) {
        return (int64_t)((double)limits->total_kb * budget->percent / 100);
    }
    return limits->auto_kb;
}

static void publish(const struct aka_memory *memory, int64_t budget_kb,
                    const struct aka_memory_use *use)
{
    struct aka_memory_state *shared = memory->shared;
    enum aka_memory_status status =
        memory->options.is_enforced ? AKA_MEMORY_ON : AKA_MEMORY_OBSERVING;

    AKA_STORE(&shared->status,
              budget_kb < AKA_MEMORY_MAX_KB ? status : AKA_MEMORY_UNREADABLE);
    AKA_STORE(&shared->budget_kb, budget_kb);
    AKA_STORE(&shared->used_kb, aka_memory_use_kb(use));
}

/* Requests tell their cost as they finish. If none does, it takes a look. */
static void learn_from_unfinished(const struct aka_memory *memory,
                                  const struct survey *survey, aka_us now_us)
{
    const struct aka_stall *stall = &memory->options.process->group.head->stall;
    struct aka_child_cost *cost = &memory->shared->cost;

    if (aka_since(AKA_LOAD(&stall->finished_us), now_us) > PERIOD_US
        && survey->largest_serving_kb > aka_child_cost_assumed_kb(cost)) {
        aka_child_cost_learn(cost, survey->largest_serving_kb, PERIOD_US, true,
                             now_us);
    }
}

static void note_shortage(const struct aka_memory *memory, int64_t budget_kb,
                          aka_us now_us)
{
    const struct aka_group *group = &memory->options.process->group;
    struct aka_memory_census census = aka_memory_census(group);
    uint32_t limit = aka_memory_limit(memory, now_us);
    int64_t each_kb =
        aka_max(aka_child_cost_kb(&memory->shared->cost), memory->fresh_kb);

    if (census.working >= limit && limit < group->capacity
        && census.free == 0) {
        AKA_STORE(&memory->shared->short_us, now_us);
    }
    if (!memory->options.is_enforced) {
        return;
    }
    if (each_kb * aka_min(AKA_LEAST_CHILDREN, group->capacity) > budget_kb) {
        aka_memory_notify(memory, AKA_MEMORY_NOTICE_TOO_SMALL, NULL);
    }
    else if (aka_memory_is_short(memory->shared, now_us)) {
        aka_memory_notify(memory, AKA_MEMORY_NOTICE_SHORT, NULL);
    }
}

/* A fat child goes only if its memory is wanted, and another can take over. */
static bool has_fat_child(const struct aka_memory *memory,
                          const struct aka_memory_census *census,
                          const struct aka_memory_use *use, aka_us now_us)
{
    struct aka_memory_state *shared = memory->shared;

    return census->working
               >= AKA_LOAD(&shared->fit.children) / memory->options.groups
           && (census->held_back > 0 || census->free > 1)
           && aka_memory_is_fat(
               &shared->cost, use, AKA_LOAD(&shared->budget_kb),
               AKA_LOAD(&census->largest->memory_kb), memory->fresh_kb)
           && aka_elect(&shared->fat_us, FAT_PERIOD_US, now_us);
}

static void pick_retirees(const struct aka_memory *memory,
                          const struct aka_memory_use *use, aka_us now_us)
{
    const struct aka_group *group = &memory->options.process->group;
    struct aka_memory_census census = aka_memory_census(group);
    int64_t count = (int64_t)census.working - aka_memory_limit(memory, now_us);

    if (count <= 0 && census.largest) {
        count = has_fat_child(memory, &census, use, now_us);
    }
    for (; count > 0 && census.largest; count--) {
        atomic_store(&census.largest->admission, AKA_ADMISSION_RETIRING);
        census = aka_memory_census(group);
    }
}

/* A child sees that it is to retire when it next answers a request. One that
 * waits for a connection runs no code of ours. */
static void dismiss_free_retirees(const struct aka_memory *memory)
{
    const struct aka_group *group = &memory->options.process->group;

    for (uint32_t i = 0, used = aka_group_used(group); i < used; i++) {
        struct aka_record *record = &group->records[i];

        if (AKA_LOAD(&record->admission) == AKA_ADMISSION_RETIRING
            && AKA_LOAD(&record->state) == AKA_WORKER_FREE) {
            AKA_STORE(&record->admission, AKA_ADMISSION_DISMISSED);
            memory->options.dismiss(aka_claim_pid(AKA_LOAD(&record->claim)));
        }
    }
}

/* A child from before a restart has the old settings. If there was no restart,
 * the generation is damaged, and no child would count until it is put back. */
static bool is_current(const struct aka_memory *memory)
{
    _Atomic uint32_t *generation =
        &memory->options.process->state.header->generation;
    uint32_t seen = atomic_load(generation);

    return seen == memory->generation
           || (!memory->options.is_outdated()
               && atomic_compare_exchange_strong(generation, &seen,
                                                 memory->generation));
}

void aka_memory_review(struct aka_memory *memory, aka_us now_us)
{
    const struct aka_group *group = &memory->options.process->group;
    struct aka_memory_state *shared = memory->shared;
    aka_us period_us = aka_max(PERIOD_US, (aka_us)aka_group_used(group)
                                              * PERIOD_US_PER_RECORD);
    struct survey survey;
    struct aka_limits limits;
    int64_t budget_kb;

    if (!is_current(memory)
        || !aka_elect(&shared->reviewed_us, period_us, now_us)) {
        return;
    }
    survey = survey_server(memory);
    limits = aka_limits_read(&memory->files, aka_memory_use_kb(&survey.use));
    if (limits.is_void) {
        return;
    }
    budget_kb = budget_kb_of(memory, &limits);
    aka_child_cost_check(&shared->cost, limits.machine_kb);
    learn_from_unfinished(memory, &survey, now_us);
    aka_fit_update(&shared->fit, &shared->cost, &survey.use, budget_kb, now_us);
    publish(memory, budget_kb, &survey.use);
    AKA_STORE(&shared->available_kb, limits.available_kb);
    note_shortage(memory, budget_kb, now_us);
    if (memory->options.is_enforced) {
        pick_retirees(memory, &survey.use, now_us);
        dismiss_free_retirees(memory);
    }
}
