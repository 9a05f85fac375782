/* SPDX-License-Identifier: Apache-2.0 */
/* Follows the requests that run: measures them, teaches their routes, and tells
 * the other gateways. A brief request ends before any of that is needed. */
#include "learn/ewma.h"
#include "queue/private.h"

static void note_change(const struct aka_queue *queue)
{
    AKA_ADD(&queue->shared->version, 1);
}

/* While it behaves like its route's others, it counts at their
 * average. After that, only what it is seen to do counts. */
static uint16_t cpu_permille_of(const struct aka_run *run)
{
    const struct aka_need *need = &run->need;

    if ((aka_need_is_cached(need) && run->cost.time_us > 0)
        || (run->overdue_us
            && (need->is_timed || run->cost.time_us >= ENDLESS_US))) {
        return 0;
    }
    if (run->cost.time_us == 0
        || (need->is_timed
            && run->cost.sleep_us <= 2 * (aka_us)need->usual.sleep_us
            && run->cost.work_us
                   <= 2 * (aka_us)need->usual.work_us + BRIEF_US)) {
        return aka_load_is_costly(need) ? (uint16_t)aka_load_permille(need) : 0;
    }
    return run->wants_cpu ? 1000 : 0;
}

/* Its size is doubted longer if its route's is unknown, as it may sleep before
 * it grows, and if it may only be waiting for a CPU. */
static struct aka_shared_run describe(const struct aka_queue *queue,
                                      const struct aka_run *run, aka_us now_us)
{
    const struct aka_ticket *ticket = run->ticket;
    const struct aka_need *need = &run->need;
    struct aka_shared_run shared = {
        .route = need->key,
        .application = need->application,
        .senders = {ticket->classes.senders[0], ticket->classes.senders[1]},
        .backend = run->cost.backend && !aka_need_is_cached(need)
                       ? run->cost.backend
                       : need->usual.backend,
        .vouched_us = now_us,
        .hung_us = need->is_timed ? run->overdue_us : run->started_us,
        .is_overdue = run->overdue_us || aka_need_is_cached(need),
        .is_starting = run->cost.time_us == 0,
        .rule =
            ticket->rule.max_running && !ticket->refusal ? ticket->rule.id : 0,
        .cpu_permille = cpu_permille_of(run),
        .time_ms = (uint16_t)(aka_min(aka_max(need->usual.time_us,
                                              now_us - run->started_us),
                                      PATIENCE_US)
                              / AKA_MS),
        .is_runnable = run->wants_cpu,
        .is_helped =
            aka_load_is_helped(need) && run->cost.sleep_us < ENDLESS_US,
        .is_doubtful = run->overdue_us || !need->is_timed
                       || aka_route_is_suspect(queue, need, now_us),
        .is_local = ticket->is_local,
    };

    if (!run->is_settled) {
        shared.is_young = !need->usual.is_sized
                          || now_us - run->started_us - run->grown_us
                                 < (run->wants_cpu ? PATIENCE_US : QUICK_US);
    }
    /* One that usually grows at once may first wait for a lock or a disk. */
    if (!run->is_settled || run->cost.sleep_us < PATIENCE_US / 4) {
        shared.expected_kb = (uint32_t)aka_max(
            need->usual.growth_kb - run->cost.reusable_kb - run->cost.growth_kb,
            0);
    }
    return shared;
}

static void publish(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    struct aka_slot *slot = aka_slot_at(queue, run->ticket->slot);
    struct aka_shared_run shared = describe(queue, run, now_us);
    uint64_t token = run->token;

    queue->brief -= !run->is_published;
    run->is_published = true;
    if ((AKA_LOAD(&slot->token) & ~AKA_PUBLISHED) == token) {
        AKA_WRITE(slot->run, &shared);
        atomic_compare_exchange_strong(&slot->token, &token,
                                       token | AKA_PUBLISHED);
    }
}

uint64_t aka_run_claim(struct aka_queue *queue, uint32_t slot)
{
    uint64_t token =
        2 * (++queue->serial * AKA_GATEWAYS_MAX + queue->options.gateway);

    AKA_STORE(&aka_slot_at(queue, slot)->token, token);
    AKA_STORE(&aka_slot_at(queue, slot)->backend, 0);
    return token;
}

void aka_run_start(struct aka_queue *queue, struct aka_ticket *ticket,
                   uint64_t token, enum aka_hold probe, aka_us now_us)
{
    struct aka_run *run = &queue->own_slots[ticket->slot].run;

    *run = (struct aka_run){
        .ticket = ticket,
        .need = aka_routes_need(queue, &ticket->classes),
        .token = token,
        .started_us = now_us,
        .start_kb = AKA_LOAD(&aka_usage_at(queue, ticket->slot)->private_kb),
        .cost.reusable_kb = aka_child_reusable_kb(queue, ticket->slot),
        .probe = probe,
    };
    aka_link_before(&queue->runs, &run->link);
    queue->brief++;
    aka_load_note_start(queue, &run->need, now_us);
    if (now_us - ticket->arrived_us >= QUICK_US && run->need.is_timed
        && run->need.usual.time_us < PATIENCE_US / 2 && !ticket->refusal) {
        AKA_STORE(&queue->shared->crowded_us, now_us);
    }
    if (!ticket->refusal
        && (!aka_need_is_brief(&run->need) || ticket->rule.max_running
            || aka_route_is_suspect(queue, &run->need, now_us))) {
        publish(queue, run, now_us);
        note_change(queue);
    }
}

/* Returns the most that the child has had since it was last measured, as far as
 * is known, or -1. */
static int64_t measure_child(struct aka_queue *queue, uint32_t slot,
                             bool *wants_cpu, aka_us now_us)
{
    struct aka_usage *usage = aka_usage_at(queue, slot);
    struct aka_footprint footprint;
    int64_t fresh_kb = AKA_LOAD(&usage->fresh_kb);
    bool has_peaked;

    queue->own_slots[slot].measured_us = now_us;
    if (!queue->options.host->measure(slot, &footprint)) {
        *wants_cpu = false;
        return -1;
    }
    has_peaked = footprint.peak_kb > AKA_LOAD(&usage->peak_kb);
    aka_usage_note(usage, &footprint);
    /* A gateway that starts later finds the child's first size there already.
     */
    if (fresh_kb == 0 || fresh_kb > footprint.private_kb) {
        AKA_STORE(&usage->fresh_kb, (uint32_t)footprint.private_kb);
    }
    *wants_cpu = footprint.wants_cpu;
    return footprint.private_kb + (has_peaked ? footprint.released_kb : 0);
}

void aka_queue_add_child(struct aka_queue *queue, uint32_t slot, aka_us now_us)
{
    bool unused;

    measure_child(queue, slot, &unused, now_us);
    note_change(queue);
}

void aka_queue_remove_child(struct aka_queue *queue, uint32_t slot)
{
    aka_usage_note(aka_usage_at(queue, slot), &(struct aka_footprint){0});
    AKA_STORE(&aka_usage_at(queue, slot)->fresh_kb, 0);
    note_change(queue);
}

/* If it has changed since the last look, that is taken to have been halfway. */
static void add_time(const struct aka_queue *queue, struct aka_run *run,
                     bool wanted_cpu, aka_us now_us)
{
    aka_us interval_us = now_us - run->started_us - run->cost.time_us;
    aka_us awake_us =
        interval_us
        * (run->wants_cpu + (run->cost.time_us ? wanted_cpu : run->wants_cpu))
        / 2;
    int64_t cpus = queue->allowance.cpus;

    run->cost.time_us += interval_us;
    run->cost.sleep_us += interval_us - awake_us;
    run->cost.work_us +=
        awake_us * cpus / aka_max(AKA_LOAD(&queue->shared->runnable), cpus);
    run->cost.backend =
        AKA_LOAD(&aka_slot_at(queue, run->ticket->slot)->backend);
}

static void measure(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    struct aka_cost *cost = &run->cost;
    bool wanted_cpu = run->wants_cpu;
    int64_t more_kb =
        measure_child(queue, run->ticket->slot, &run->wants_cpu, now_us)
        - run->start_kb - cost->growth_kb;

    if (more_kb >= SMALL_KB) {
        cost->growth_us = cost->sleep_us;
    }
    cost->growth_kb += aka_max(more_kb, 0);
    add_time(queue, run, wanted_cpu, now_us);
    run->grown_us = more_kb > 0 ? cost->time_us : run->grown_us;
}

/* It goes by sleep, as waiting for a CPU brings a request no nearer its peak.
 */
static bool has_settled(const struct aka_run *run)
{
    const struct aka_route *usual = &run->need.usual;

    return run->cost.sleep_us
               > (usual->is_sized ? 2 * (aka_us)usual->growth_us : PATIENCE_US)
           || run->cost.time_us - run->grown_us
                  >= 2 * aka_max(usual->time_us, PATIENCE_US);
}

/* An old request changes slowly. But few compute at once, and the limit of the
 * CPUs is wrong until they are seen to start or stop. */
static aka_us measure_due_us(const struct aka_run *run)
{
    aka_us step_us =
        run->cost.time_us / (run->wants_cpu || cpu_permille_of(run) ? 16 : 4);

    return run->started_us + run->cost.time_us
           + aka_clamp(step_us, BRIEF_US, PATIENCE_US);
}

static void follow(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    struct aka_cost before = run->cost;
    bool was_settled = run->is_settled;

    measure(queue, run, now_us);
    run->is_settled |= has_settled(run);
    if (!run->ticket->refusal
        && (run->cost.growth_kb > before.growth_kb
            || run->cost.backend != before.backend
            || run->is_settled != was_settled)) {
        aka_routes_note_progress(queue, run, now_us);
    }
}

aka_us aka_runs_follow(struct aka_queue *queue, aka_us now_us)
{
    aka_us due_us = AKA_NEVER;
    bool has_published = false;

    AKA_EACH (aka_run, run, &queue->runs) {
        if (now_us >= measure_due_us(run)) {
            follow(queue, run, now_us);
        }
        due_us = aka_min(due_us, measure_due_us(run));
    }
    /* What one has just taught its route holds for all. */
    AKA_EACH (aka_run, run, &queue->runs) {
        if (run->cost.time_us == 0 && !run->is_published) {
            continue;
        }
        run->need = aka_routes_need(queue, &run->ticket->classes);
        if (now_us - run->started_us < aka_need_overdue_us(&run->need)) {
            run->overdue_us = 0;
        }
        else if (!run->overdue_us) {
            run->overdue_us = now_us;
        }
        publish(queue, run, now_us);
        has_published = true;
    }
    if (has_published) {
        note_change(queue);
    }
    return due_us;
}

/* An average over working time, and so the size to expect of a busy child. */
static void note_child_size(struct aka_queue *queue, const struct aka_run *run)
{
    int64_t size_kb =
        run->start_kb + run->cost.growth_kb
        + AKA_LOAD(&aka_usage_at(queue, run->ticket->slot)->sharing_kb);
    double alpha =
        (double)AKA_SECOND / (double)(AKA_SECOND + run->cost.time_us);

    queue->child_kb = aka_ewma(queue->child_kb, aka_max(size_kb, 0),
                               queue->child_kb ? alpha : 0);
}

void aka_run_learn(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    const struct aka_ticket *ticket = run->ticket;
    aka_us time_us = now_us - run->started_us;

    if (ticket->refusal) {
        return;
    }
    add_time(queue, run, run->wants_cpu, now_us);
    if (time_us >= BRIEF_US
        || now_us - queue->own_slots[ticket->slot].measured_us >= PATIENCE_US) {
        measure(queue, run, now_us);
        note_child_size(queue, run);
    }
    aka_routes_note_end(queue, run, now_us);
    aka_admit_note_end(queue, run, now_us);
}

void aka_run_end(struct aka_queue *queue, struct aka_run *run)
{
    aka_unlink(&run->link);
    if (!run->is_published) {
        queue->brief--;
    }
    else {
        atomic_compare_exchange_strong(
            &aka_slot_at(queue, run->ticket->slot)->token,
            &(uint64_t){run->token | AKA_PUBLISHED}, 0);
        note_change(queue);
    }
    run->ticket = NULL;
}

static void note_hung(struct aka_run_count *count, aka_us hung_us)
{
    if (hung_us && (!count->hung_us || hung_us < count->hung_us)) {
        count->hung_us = hung_us;
    }
}

static void tally_run(struct aka_survey *survey,
                      const struct aka_shared_run *run)
{
    struct aka_run_count *count = aka_tally_add(&survey->tally, run->route);
    bool is_first_hung = run->hung_us && count->hung++ == 0;

    count->doubtful += run->is_doubtful != 0;
    note_hung(count, run->hung_us);
    count = aka_tally_add(&survey->tally, run->application);
    count->hung += is_first_hung;
    note_hung(count, run->hung_us);
    if (run->senders[0] && run->is_doubtful) {
        aka_tally_add(&survey->tally, run->senders[0]);
        aka_tally_add(&survey->tally, run->senders[1]);
    }
    if (run->rule) {
        aka_tally_add(&survey->tally, run->rule);
    }
    if (run->backend
        && aka_tally_add(&survey->tally, run->backend)->running == 1
        && survey->backend_count < AKA_BACKENDS) {
        survey->backends[survey->backend_count++] = run->backend;
    }
}

static void survey_run(struct aka_survey *survey,
                       const struct aka_shared_run *run, int64_t grown_kb)
{
    tally_run(survey, run);
    if (run->is_doubtful) {
        survey->hung_us = aka_max(
            survey->hung_us, run->hung_us ? run->hung_us : run->vouched_us);
    }
    survey->running++;
    survey->doubtful += run->is_doubtful != 0;
    survey->starting += run->is_starting != 0;
    survey->local += run->is_local != 0;
    survey->runnable += run->is_runnable != 0;
    survey->runnable_overdue +=
        run->is_runnable && run->is_overdue && !run->cpu_permille;
    survey->helped += run->is_helped != 0;
    survey->asleep_overdue +=
        run->is_helped && !run->is_runnable && run->is_overdue;
    survey->asleep += run->is_helped && !run->is_runnable;
    survey->cpu_permille += run->cpu_permille;
    if (run->cpu_permille || run->is_helped) {
        survey->limited++;
        survey->limited_ms += run->time_ms;
    }
    survey->expected_kb += run->expected_kb;
    if (run->is_young) {
        survey->young++;
        survey->doubt_kb += aka_max(DOUBT_KB - grown_kb - run->expected_kb, 0);
    }
}

static void survey_size(struct aka_survey *survey,
                        const struct aka_usage *usage)
{
    survey->used_kb += aka_child_size_kb(usage);
    survey->swap_kb += AKA_LOAD(&usage->swap_kb);
}

void aka_runs_survey(struct aka_queue *queue, aka_us now_us)
{
    struct aka_survey *survey = &queue->survey;
    const struct aka_slots *slots = &queue->options.slots;

    *survey =
        (struct aka_survey){.tally = survey->tally,
                            .version = atomic_load(&queue->shared->version)};
    survey->tally.round++;
    for (uint32_t index = 0; index < slots->count; index++) {
        const struct aka_slot *slot = &slots->slots[index];
        struct aka_shared_run run;

        survey_size(survey, &slot->usage);
        if (!aka_slot_is_published(slot)) {
            continue;
        }
        AKA_READ(&run, slot->run);
        if (aka_since(run.vouched_us, now_us) < 2 * PATIENCE_US) {
            survey_run(survey, &run, aka_child_reusable_kb(queue, index));
        }
    }
    survey_size(survey, &slots->head->gateways[queue->options.gateway].usage);
    for (uint32_t i = 0; i < queue->other_count; i++) {
        survey_size(survey, &slots->head->gateways[queue->others[i]].usage);
    }
}

void aka_runs_refresh(struct aka_queue *queue, aka_us now_us)
{
    if (atomic_load(&queue->shared->version) != queue->survey.version) {
        aka_runs_survey(queue, now_us);
    }
}
