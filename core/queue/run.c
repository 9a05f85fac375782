/* SPDX-License-Identifier: Apache-2.0 */
/* Follows the requests that run: measures them, teaches their routes, and tells
 * the other gateways. A brief request ends before any of that is needed. */
#include <string.h>

#include "learn/ewma.h"
#include "queue/private.h"

/* Even an old request is measured, and vouched for, this often. */
#define MEASURE_MAX_US AKA_SECOND

/* A run as the other gateways see it. It is one word, since a gateway may hear
 * of its end only after another has given that child the next. */
union shared_run {
    uint64_t word;
    struct {
        uint32_t expected_kb;
        unsigned route : 12;
        unsigned address : 12;
        unsigned is_running : 1;
        unsigned is_slow : 1;
        unsigned is_own : 1;
        unsigned is_runnable : 1;
        unsigned is_young : 1;
    };
};

_Static_assert(sizeof(union shared_run) == 8 && AKA_BUCKETS == 1 << 12,
               "a run fits one word");

static struct aka_usage *usage_of(const struct aka_queue *queue,
                                  const struct aka_run *run)
{
    return &queue->options.usages[run->ticket->slot];
}

/* A route of unknown size may sleep before it grows, so it is doubted longer.
 * One that runs far too long does not count against the CPUs, or a few endless
 * loops would stop their route. */
static uint64_t describe(const struct aka_run *run, aka_us now_us)
{
    const struct aka_route *route = run->ticket->route;
    aka_us age_us = now_us - run->started_us;
    union shared_run shared = {0};

    shared.route = route->bucket % AKA_BUCKETS;
    shared.address = run->ticket->address % AKA_BUCKETS;
    shared.is_running = true;
    shared.is_slow = run->is_slow;
    shared.is_own = run->ticket->line == AKA_LINE_OWN;
    shared.is_runnable =
        run->wants_cpu && age_us < aka_route_patience_us(route);
    if (!run->is_settled) {
        shared.is_young = age_us < QUICK_US || !route->is_sized;
        shared.expected_kb = (uint32_t)aka_max(
            route->growth_kb - run->reusable_kb - run->growth_kb, 0);
    }
    return shared.word;
}

static void stop_being_brief(struct aka_queue *queue, const struct aka_run *run)
{
    queue->brief--;
    run->ticket->route->brief--;
}

static void publish(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    struct aka_usage *usage = usage_of(queue, run);
    uint64_t word = describe(run, now_us);

    AKA_STORE(&usage->run_us, now_us);
    if (run->published == 0) {
        stop_being_brief(queue, run);
        AKA_STORE(&usage->run, word);
    }
    else {
        atomic_compare_exchange_strong(&usage->run, &run->published, word);
    }
    run->published = word;
    queue->is_stale = true;
}

void aka_run_start(struct aka_queue *queue, struct aka_ticket *ticket,
                   aka_us now_us)
{
    struct aka_run *run = &queue->places[ticket->slot].run;
    struct aka_route *route = ticket->route;

    *run = (struct aka_run){
        .ticket = ticket,
        .started_us = now_us,
        .measured_us = now_us,
        .start_kb = AKA_LOAD(&queue->options.usages[ticket->slot].private_kb),
        .reusable_kb = aka_child_reusable_kb(queue, ticket->slot),
    };
    aka_link_append(&queue->runs, &run->link);
    queue->brief++;
    route->brief++;
    if (!aka_route_is_brief(route)) {
        run->is_slow = !aka_route_is_quick(route);
        run->wants_cpu = aka_route_is_costly(route);
        publish(queue, run, now_us);
    }
}

/* Returns the most that the child has had since it was last measured, as far as
 * is known, or -1. */
static int64_t measure_child(struct aka_queue *queue, uint32_t slot,
                             bool *wants_cpu, aka_us now_us)
{
    struct aka_usage *usage = &queue->options.usages[slot];
    struct aka_footprint footprint;
    bool has_peaked;

    queue->places[slot].measured_us = now_us;
    if (!queue->options.host->measure(slot, &footprint)) {
        *wants_cpu = false;
        return -1;
    }
    has_peaked = footprint.peak_kb > AKA_LOAD(&usage->peak_kb);
    AKA_STORE(&usage->private_kb, (uint32_t)footprint.private_kb);
    AKA_STORE(&usage->swap_kb, (uint32_t)footprint.swap_kb);
    AKA_STORE(&usage->peak_kb, (uint32_t)footprint.peak_kb);
    queue->is_stale = true;
    *wants_cpu = footprint.wants_cpu;
    return footprint.private_kb + (has_peaked ? footprint.released_kb : 0);
}

void aka_queue_add_child(struct aka_queue *queue, uint32_t slot, aka_us now_us)
{
    bool unused;

    queue->places[slot].fresh_kb =
        measure_child(queue, slot, &unused, now_us) < 0
            ? 0
            : AKA_LOAD(&queue->options.usages[slot].private_kb);
}

void aka_queue_remove_child(struct aka_queue *queue, uint32_t slot)
{
    AKA_STORE(&queue->options.usages[slot].private_kb, 0);
    AKA_STORE(&queue->options.usages[slot].swap_kb, 0);
    queue->is_stale = true;
}

static void measure(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    int64_t growth_kb =
        measure_child(queue, run->ticket->slot, &run->wants_cpu, now_us)
        - run->start_kb;

    if (growth_kb >= run->growth_kb + SMALL_KB) {
        run->growth_us = run->slept_us;
    }
    run->growth_kb = aka_max(run->growth_kb, growth_kb);
    run->slept_us += run->wants_cpu ? 0 : now_us - run->measured_us;
    run->measured_us = now_us;
}

/* It goes by sleep, as waiting for a CPU brings a request no nearer its peak.
 */
static bool has_settled(const struct aka_run *run, aka_us now_us)
{
    const struct aka_route *route = run->ticket->route;
    aka_us age_us = now_us - run->started_us;

    if (!route->is_sized) {
        return run->slept_us >= PATIENCE_US / 2 || age_us >= PATIENCE_US;
    }
    return run->slept_us > 2 * route->growth_us
           || age_us >= aka_route_patience_us(route);
}

static void follow(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    const struct aka_ticket *ticket = run->ticket;
    aka_us age_us = now_us - run->started_us;
    aka_us interval_us = now_us - run->measured_us;

    measure(queue, run, now_us);
    run->is_settled |= has_settled(run, now_us);
    run->is_slow |= age_us >= QUICK_US;
    if (!run->is_late
        && age_us >= aka_max(QUICK_US, 2 * ticket->route->time_us)) {
        run->is_late = true;
        aka_route_note_late(ticket->route, 1, now_us);
    }
    for (unsigned level = 0; level <= ticket->level; level++) {
        struct aka_route *route = aka_routes_at(&queue->routes, ticket, level);

        if (route) {
            aka_route_note_cpu(route, run->wants_cpu, interval_us);
            aka_route_note_growth(route, run->is_settled ? 0 : run->growth_kb,
                                  run->is_settled ? 0 : run->growth_us);
            route->is_sized |= run->is_settled && level == ticket->level;
        }
    }
}

static aka_us measure_due_us(const struct aka_run *run)
{
    return run->measured_us
           + aka_clamp((run->measured_us - run->started_us) / AGE_STEP,
                       BRIEF_US, MEASURE_MAX_US);
}

aka_us aka_runs_follow(struct aka_queue *queue, aka_us now_us)
{
    aka_us due_us = AKA_NEVER;

    AKA_EACH (aka_run, run, &queue->runs) {
        if (now_us >= measure_due_us(run)) {
            follow(queue, run, now_us);
        }
        due_us = aka_min(due_us, measure_due_us(run));
    }
    /* What one has just taught its route holds for all. */
    AKA_EACH (aka_run, run, &queue->runs) {
        if (run->measured_us > run->started_us || run->published) {
            publish(queue, run, now_us);
        }
    }
    return due_us;
}

void aka_run_learn(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    const struct aka_ticket *ticket = run->ticket;
    aka_us time_us = now_us - run->started_us;

    if (time_us >= BRIEF_US
        || now_us - queue->places[ticket->slot].measured_us >= MEASURE_MAX_US) {
        measure(queue, run, now_us);
        queue->child_kb =
            aka_ewma(queue->child_kb,
                     aka_max(run->start_kb + run->growth_kb
                                 + AKA_LOAD(&usage_of(queue, run)->sharing_kb),
                             0),
                     queue->child_kb
                         ? (double)AKA_SECOND / (double)(AKA_SECOND + time_us)
                         : 0);
    }
    for (unsigned level = 0; level <= ticket->level; level++) {
        struct aka_route *route = aka_routes_at(&queue->routes, ticket, level);

        if (route) {
            aka_route_note_finish(route, time_us, run->growth_kb,
                                  run->growth_us, now_us);
        }
    }
    if (ticket->is_escape && time_us < PATIENCE_US) {
        ticket->route->escaped_us = now_us;
    }
}

void aka_run_end(struct aka_queue *queue, struct aka_run *run)
{
    aka_link_remove(&run->link);
    if (run->published == 0) {
        stop_being_brief(queue, run);
    }
    else {
        atomic_compare_exchange_strong(&usage_of(queue, run)->run,
                                       &run->published, 0);
        queue->is_stale = true;
    }
    if (run->is_late) {
        aka_route_note_late(run->ticket->route, -1, 0);
    }
    run->ticket = NULL;
}

static void survey_run(struct aka_survey *survey, union shared_run run,
                       int64_t grown_kb)
{
    survey->by_route[run.route]++;
    survey->by_address[run.address]++;
    survey->heaviest =
        (uint32_t)aka_max(survey->heaviest, survey->by_route[run.route]);
    survey->running++;
    survey->slow += run.is_slow;
    survey->own += run.is_own;
    survey->runnable += run.is_runnable;
    survey->expected_kb += run.expected_kb;
    if (run.is_young) {
        survey->young++;
        survey->doubt_kb += aka_max(DOUBT_KB - grown_kb - run.expected_kb, 0);
    }
}

/* The runs of a gateway that has died drop out, as nobody vouches for them. */
void aka_runs_survey(struct aka_queue *queue, aka_us now_us)
{
    struct aka_survey *survey = &queue->survey;

    memset(survey, 0, sizeof *survey);
    for (uint32_t slot = 0; slot < queue->options.slots; slot++) {
        const struct aka_usage *usage = &queue->options.usages[slot];
        union shared_run run = {.word = AKA_LOAD(&usage->run)};

        survey->used_kb += aka_child_size_kb(usage);
        survey->swap_kb += AKA_LOAD(&usage->swap_kb);
        if (run.is_running
            && aka_since(AKA_LOAD(&usage->run_us), now_us)
                   < 2 * MEASURE_MAX_US) {
            survey_run(survey, run, aka_child_reusable_kb(queue, slot));
        }
    }
    queue->is_stale = false;
}
