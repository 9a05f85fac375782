/* SPDX-License-Identifier: Apache-2.0 */
/* One child's life under the memory budget: it waits its turn, and measures
 * itself as it works. */
#include "os/memory.h"

#include <stdlib.h>

#include "os/footprint.h"

/* A child measures itself after this much work, which keeps the cost of that
 * near a thousandth. A request that allocates much takes longer by itself. */
#define MEASURE_AFTER_US (10 * AKA_MS)
#define MEASURE_PERIOD_US AKA_SECOND

/* Where the CPU is short, brief requests add up to that much by waiting for it.
 * They allocate little, so they bring on a measurement only this often. */
#define BRIEF_US (2 * AKA_MS)
#define BRIEF_PERIOD_US (100 * AKA_MS)

/* A child copies its parent's pages mostly while it is young, so its
 * proportional set size is read each time that its age has doubled. */
#define PSS_PERIOD_MIN_US (100 * AKA_MS)
#define PSS_PERIOD_MAX_US (20 * AKA_SECOND)

/* Between them, the held children look about this often. */
#define LOOK_PERIOD_US (10 * AKA_MS)
#define LOOK_PERIOD_MAX_US (500 * AKA_MS)

/* With no request finished for this long, they look at who is running too. */
#define SUSPECT_AFTER_US (500 * AKA_MS)

struct aka_memory *aka_memory_create(const struct aka_memory_options *options)
{
    struct aka_memory *memory = calloc(1, sizeof *memory);

    if (memory) {
        memory->options = *options;
        memory->shared = &options->process->state.header->memory;
        memory->generation =
            AKA_LOAD(&options->process->state.header->generation);
        memory->peak_fd = -1;
        aka_limits_find(&memory->files, "");
    }
    return memory;
}

void aka_memory_destroy(struct aka_memory *memory)
{
    free(memory);
}

/* Without it, a child's peak is that of its whole life, which errs safely. */
void aka_memory_prepare(struct aka_memory *memory)
{
    memory->peak_fd = aka_footprint_open_peak();
}

static bool is_pss_due(const struct aka_memory *memory, aka_us now_us)
{
    return memory->pss_read_us == 0
           || now_us - memory->pss_read_us
                  >= aka_clamp(memory->pss_read_us - memory->started_us,
                               PSS_PERIOD_MIN_US, PSS_PERIOD_MAX_US);
}

/* Puts its size in its record. Returns its peak since the last call, or -1. */
static int64_t measure(struct aka_memory *memory, aka_us now_us)
{
    struct aka_record *record = aka_record_of(memory->options.worker);
    struct aka_footprint own = aka_footprint_own(memory->files.proc);
    int64_t size_kb = own.anonymous_kb + memory->pss_offset_kb;

    if (is_pss_due(memory, now_us)) {
        size_kb = aka_footprint_pss_kb(memory->files.proc);
    }
    if (own.anonymous_kb < 0 || size_kb < 0) {
        return -1;
    }
    if (is_pss_due(memory, now_us)) {
        memory->pss_offset_kb = size_kb - own.anonymous_kb;
        memory->pss_read_us = now_us;
    }
    if (record) {
        AKA_STORE(&record->memory_kb, (uint32_t)size_kb);
        AKA_STORE(&record->anonymous_kb, (uint32_t)own.anonymous_kb);
    }
    if (own.released_kb > 0) {
        aka_footprint_reset_peak(memory->peak_fd);
    }
    return size_kb + own.released_kb;
}

static void start(struct aka_memory *memory, aka_us now_us)
{
    memory->started_us = now_us;
    memory->fresh_kb = measure(memory, now_us);
    memory->is_blind = memory->fresh_kb < 0;
    if (memory->is_blind) {
        AKA_STORE(&memory->shared->status, AKA_MEMORY_UNREADABLE);
        aka_memory_notify(memory, AKA_MEMORY_NOTICE_UNREADABLE,
                          "/proc/self/smaps_rollup");
    }
}

static bool is_any_running(const struct aka_memory *memory)
{
    const struct aka_group *group = &memory->options.process->group;

    for (uint32_t i = 0, used = aka_group_used(group); i < used; i++) {
        const struct aka_record *record = &group->records[i];

        if (AKA_LOAD(&record->state) == AKA_WORKER_SERVING
            && aka_footprint_is_running(
                memory->files.proc, aka_claim_pid(AKA_LOAD(&record->claim)))) {
            return true;
        }
    }
    return false;
}

static enum aka_stall_risk risk_of_one_more(struct aka_memory *memory,
                                            uint32_t serving, aka_us now_us)
{
    const struct aka_memory_state *shared = memory->shared;
    int64_t cost_kb = aka_child_cost_assumed_kb(&shared->cost);

    if (is_any_running(memory)) {
        memory->running_us = now_us;
    }
    if (aka_since(memory->running_us, now_us) < AKA_SECOND
        || AKA_LOAD(&shared->available_kb) < 2 * cost_kb) {
        return AKA_STALL_HARMS;
    }
    return AKA_LOAD(&shared->used_kb)
                   <= aka_max(AKA_LOAD(&shared->budget_kb), 0)
                          - cost_kb * (serving + 1)
               ? AKA_STALL_FITS
               : AKA_STALL_OVERDRAWS;
}

/* It goes by the queue and not by the free children, so that records which are
 * not true cannot keep everyone out. */
static void watch_for_stall(struct aka_memory *memory,
                            const struct aka_memory_census *census,
                            aka_us now_us)
{
    const struct aka_process *process = memory->options.process;
    struct aka_stall *stall = &process->group.head->stall;

    if (aka_listeners_backlog(&process->listeners) == 0) {
        memory->waiting_since_us = 0;
    }
    else if (memory->waiting_since_us == 0) {
        memory->waiting_since_us = now_us;
    }
    else if (aka_since(AKA_LOAD(&stall->finished_us), now_us)
                 >= SUSPECT_AFTER_US
             && aka_stall_check(
                 stall, census->working, now_us - memory->waiting_since_us,
                 risk_of_one_more(memory, census->serving, now_us), now_us)) {
        aka_memory_notify(memory, AKA_MEMORY_NOTICE_STALL, NULL);
    }
}

/* It counts again once it has signed in. So of two that race for one place, at
 * most one gets it. */
static bool take_place(const struct aka_memory *memory,
                       struct aka_record *record, uint32_t working,
                       aka_us now_us)
{
    uint32_t limit = aka_memory_limit(memory, now_us);
    bool has_place = working < limit;

    if (has_place) {
        atomic_store(&record->admission, AKA_ADMISSION_WORKING);
        has_place =
            aka_memory_census(&memory->options.process->group).working <= limit;
    }
    if (!has_place) {
        atomic_store(&record->admission, AKA_ADMISSION_NONE);
    }
    return has_place;
}

/* Returns 0 if the child has a place, or else how long to wait. */
static aka_us ask_for_place(struct aka_memory *memory,
                            struct aka_record *record, aka_us now_us)
{
    const struct aka_process *process = memory->options.process;
    struct aka_memory_census census = aka_memory_census(&process->group);

    if (take_place(memory, record, census.working, now_us)) {
        return 0;
    }
    /* If every working child has been killed, nobody else sweeps up. */
    aka_process_tick(process, NULL, now_us);
    watch_for_stall(memory, &census, now_us);
    if (now_us - memory->measured_us >= MEASURE_PERIOD_US) {
        memory->measured_us = now_us;
        measure(memory, now_us);
    }
    return aka_min(LOOK_PERIOD_US * (census.held_back + 1), LOOK_PERIOD_MAX_US);
}

aka_us aka_memory_admit(struct aka_memory *memory, aka_us now_us)
{
    struct aka_worker *worker = memory->options.worker;
    struct aka_record *record;
    aka_us wait_us = 0;

    aka_worker_take(worker, &memory->options.process->group,
                    AKA_WORKER_HELD_BACK);
    record = aka_record_of(worker);
    if (memory->started_us == 0) {
        start(memory, now_us);
    }
    if (record && !memory->is_blind) {
        aka_memory_review(memory, now_us);
        if (memory->options.is_enforced) {
            wait_us = ask_for_place(memory, record, now_us);
        }
        else {
            AKA_STORE(&record->admission, AKA_ADMISSION_WORKING);
        }
    }
    if (wait_us == 0) {
        memory->measured_us = 0;
    }
    aka_worker_set_state(worker,
                         wait_us ? AKA_WORKER_HELD_BACK : AKA_WORKER_FREE);
    return wait_us;
}

bool aka_memory_elect_leaver(const struct aka_memory *memory, aka_us now_us)
{
    return aka_elect(&memory->shared->left_us, LOOK_PERIOD_US, now_us) != 0;
}

static void learn(struct aka_memory *memory, aka_us now_us)
{
    int64_t peak_kb = measure(memory, now_us);

    if (peak_kb >= 0) {
        aka_child_cost_learn(
            &memory->shared->cost, peak_kb, memory->unmeasured_us,
            aka_memory_is_short(memory->shared, now_us), now_us);
    }
    memory->measured_us = now_us;
    memory->unmeasured_us = 0;
}

void aka_memory_finish_request(struct aka_memory *memory, aka_us busy_us,
                               aka_us now_us)
{
    struct aka_record *record = aka_record_of(memory->options.worker);

    if (memory->is_blind || !record) {
        return;
    }
    /* A record that was damaged has been taken afresh. */
    if (AKA_LOAD(&record->admission) == AKA_ADMISSION_NONE) {
        AKA_STORE(&record->admission, AKA_ADMISSION_WORKING);
    }
    memory->unmeasured_us += aka_clamp(busy_us, 0, AKA_DURATION_MAX);
    if (busy_us < BRIEF_US && now_us - memory->measured_us < BRIEF_PERIOD_US) {
        return;
    }
    aka_stall_note_finished(&memory->options.process->group.head->stall,
                            now_us);
    if (memory->unmeasured_us >= MEASURE_AFTER_US
        || now_us - memory->measured_us >= MEASURE_PERIOD_US) {
        learn(memory, now_us);
    }
    aka_memory_review(memory, now_us);
}

bool aka_memory_must_retire(const struct aka_memory *memory)
{
    const struct aka_record *record = aka_record_of(memory->options.worker);

    /* One that was forked while the generation was damaged is not counted. */
    return memory->options.is_enforced && record
           && (AKA_LOAD(&record->admission) > AKA_ADMISSION_WORKING
               || memory->options.process->group.claim >> 32
                      != memory->generation);
}
