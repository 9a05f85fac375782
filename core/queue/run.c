/* SPDX-License-Identifier: Apache-2.0 */
/* Follows the requests that run: measures them, teaches their routes, and tells
 * the other gateways. A brief request ends before any of that is needed. */
#include "learn/ewma.h"
#include "queue/private.h"

/* A run as the other gateways see it. It is one word, and has a stamp, since a
 * gateway may hear of its end only after another has given that child the next.
 */
union shared_run {
    uint64_t word;
    struct {
        unsigned stamp : 31;
        unsigned is_running : 1;
        unsigned expected_kb : 26;
        unsigned is_runnable : 1;
        unsigned is_endless : 1;
        unsigned is_starting : 1;
        unsigned is_slow : 1;
        unsigned is_own : 1;
        unsigned is_young : 1;
    };
};

_Static_assert(sizeof(union shared_run) == 8, "a run fits one word");

static struct aka_usage *usage_of(const struct aka_queue *queue,
                                  const struct aka_run *run)
{
    return &queue->options.usages[run->ticket->slot];
}

static aka_us slept_us(const struct aka_cost *cost)
{
    return cost->time_us - cost->cpu_us;
}

/* A request is doubted longer if its route is of unknown size, as it may sleep
 * before it grows, and if it may only be waiting for a CPU. */
static uint64_t describe(const struct aka_queue *queue,
                         const struct aka_run *run, aka_us now_us)
{
    const struct aka_route *route = run->ticket->route;
    aka_us age_us = now_us - run->started_us;
    union shared_run shared = {0};

    shared.stamp = (unsigned)(run->started_us & INT32_MAX);
    shared.is_running = true;
    shared.is_slow = run->is_slow;
    shared.is_own = queue->options.host->is_own(run->ticket);
    shared.is_runnable = run->wants_cpu;
    shared.is_endless =
        run->wants_cpu && age_us >= aka_route_patience_us(route);
    shared.is_starting = run->cost.time_us == 0 && aka_route_is_costly(route);
    if (!run->is_settled) {
        shared.is_young = !route->is_sized
                          || age_us - run->grown_us
                                 < QUICK_US * (run->wants_cpu ? RELUCTANCE : 1);
        shared.expected_kb = (unsigned)aka_clamp(
            route->cost.growth_kb - run->cost.reusable_kb - run->cost.growth_kb,
            0, (1 << 26) - 1);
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
    uint64_t word = describe(queue, run, now_us);

    AKA_STORE(&usage->run_us, now_us);
    if (run->published == 0) {
        stop_being_brief(queue, run);
        AKA_STORE(&usage->run, word);
    }
    if (run->published == 0
        || atomic_compare_exchange_strong(&usage->run, &run->published, word)) {
        AKA_STORE(&usage->route, run->ticket->route->key);
        AKA_STORE(&usage->address, run->ticket->address);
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
        .start_kb = AKA_LOAD(&queue->options.usages[ticket->slot].private_kb),
        .cost.reusable_kb = aka_child_reusable_kb(queue, ticket->slot),
    };
    aka_link_before(&queue->runs, &run->link);
    queue->brief++;
    route->brief++;
    if (ticket->level > 0 || !aka_route_is_brief(route)) {
        run->is_slow = !aka_route_is_quick(route);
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
    aka_usage_note(usage, &footprint);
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
    aka_usage_note(&queue->options.usages[slot], &(struct aka_footprint){0});
    queue->is_stale = true;
}

/* If it has changed since the last look, that is taken to have been halfway. */
static void add_time(const struct aka_queue *queue, struct aka_run *run,
                     bool wanted_cpu, aka_us now_us)
{
    aka_us interval_us = now_us - run->started_us - run->cost.time_us;
    aka_us cpu_us =
        interval_us
        * (run->wants_cpu + (run->cost.time_us ? wanted_cpu : run->wants_cpu))
        / 2;
    int64_t cpus = queue->allowance.cpus;

    run->cost.time_us += interval_us;
    run->cost.cpu_us += cpu_us;
    run->cost.work_us += cpu_us * cpus / aka_max(queue->survey.runnable, cpus);
}

/* Returns whether it has grown. */
static bool measure(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    struct aka_cost *cost = &run->cost;
    bool wanted_cpu = run->wants_cpu;
    int64_t more_kb =
        measure_child(queue, run->ticket->slot, &run->wants_cpu, now_us)
        - run->start_kb - cost->growth_kb;

    if (more_kb >= SMALL_KB) {
        cost->growth_us = slept_us(cost);
    }
    cost->growth_kb += aka_max(more_kb, 0);
    add_time(queue, run, wanted_cpu, now_us);
    run->grown_us = more_kb > 0 ? cost->time_us : run->grown_us;
    return more_kb > 0;
}

/* It goes by sleep, as waiting for a CPU brings a request no nearer its peak.
 */
static bool has_settled(const struct aka_run *run)
{
    const struct aka_route *route = run->ticket->route;

    return slept_us(&run->cost)
               > (route->is_sized ? 2 * route->cost.growth_us : PATIENCE_US / 2)
           || run->cost.time_us - run->grown_us >= aka_route_patience_us(route);
}

/* The first request for a path belongs with the others, once there are any. */
static void join_own_route(struct aka_queue *queue, struct aka_run *run)
{
    struct aka_ticket *ticket = run->ticket;
    struct aka_route *route = aka_routes_at(&queue->routes, ticket, 0);

    if (route && route->tickets > 0 && !run->is_late && !ticket->is_escape) {
        ticket->route->tickets--;
        ticket->route = route;
        ticket->level = 0;
        route->tickets++;
    }
}

static void follow(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    const struct aka_ticket *ticket = run->ticket;
    bool has_grown = measure(queue, run, now_us);

    join_own_route(queue, run);
    run->is_settled |= has_settled(run);
    run->is_slow |= run->cost.time_us >= QUICK_US;
    ticket->route->is_sized |= run->is_settled;
    if (!run->is_late
        && run->cost.time_us
               >= aka_max(QUICK_US, 2 * ticket->route->cost.time_us)) {
        run->is_late = true;
        aka_route_note_late(ticket->route, 1, now_us);
    }
    for (unsigned level = 0; level <= ticket->level; level++) {
        struct aka_route *route = aka_routes_at(&queue->routes, ticket, level);

        if (route && has_grown) {
            aka_route_note_growth(route, &run->cost, now_us);
        }
        if (route && (!run->is_late || !route->is_timed)) {
            aka_route_note_progress(route, &run->cost);
        }
    }
}

/* Few want a CPU at once, and it stands idle until they are seen to stop. */
static aka_us measure_due_us(const struct aka_run *run)
{
    aka_us step = run->wants_cpu ? AGE_STEP * AGE_STEP : AGE_STEP;

    return run->started_us + run->cost.time_us
           + aka_clamp(run->cost.time_us / step, BRIEF_US, MEASURE_MAX_US);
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
        if (run->cost.time_us > 0 || run->published) {
            publish(queue, run, now_us);
        }
    }
    return due_us;
}

/* An average over working time, and so the size to expect of a busy child. */
static void note_child_size(struct aka_queue *queue, const struct aka_run *run)
{
    int64_t size_kb = run->start_kb + run->cost.growth_kb
                      + AKA_LOAD(&usage_of(queue, run)->sharing_kb);
    double alpha =
        (double)AKA_SECOND / (double)(AKA_SECOND + run->cost.time_us);

    queue->child_kb = aka_ewma(queue->child_kb, aka_max(size_kb, 0),
                               queue->child_kb ? alpha : 0);
}

void aka_run_learn(struct aka_queue *queue, struct aka_run *run, aka_us now_us)
{
    const struct aka_ticket *ticket = run->ticket;
    aka_us time_us = now_us - run->started_us;

    add_time(queue, run, run->wants_cpu, now_us);
    if (time_us >= BRIEF_US
        || now_us - queue->places[ticket->slot].measured_us >= MEASURE_MAX_US) {
        measure(queue, run, now_us);
        note_child_size(queue, run);
    }
    for (unsigned level = 0; level <= ticket->level; level++) {
        struct aka_route *route = aka_routes_at(&queue->routes, ticket, level);

        if (route) {
            aka_route_note_finish(route, &run->cost, now_us);
        }
    }
    if (ticket->is_escape && time_us < PATIENCE_US) {
        ticket->route->escaped_us = now_us;
    }
}

void aka_run_end(struct aka_queue *queue, struct aka_run *run)
{
    aka_unlink(&run->link);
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

static void survey_run(struct aka_survey *survey, const struct aka_usage *usage,
                       union shared_run run, int64_t grown_kb)
{
    uint32_t held = aka_tally_add(&survey->by_route, AKA_LOAD(&usage->route));

    aka_tally_add(&survey->by_address, AKA_LOAD(&usage->address));
    survey->heaviest = (uint32_t)aka_max(survey->heaviest, held);
    survey->running++;
    survey->slow += run.is_slow;
    survey->own += run.is_own;
    survey->runnable += run.is_runnable;
    survey->endless += run.is_endless;
    survey->starting += run.is_starting;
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

    *survey = (struct aka_survey){.by_route = survey->by_route,
                                  .by_address = survey->by_address};
    aka_tally_clear(&survey->by_route);
    aka_tally_clear(&survey->by_address);
    for (uint32_t slot = 0; slot < queue->options.slots + queue->options.seats;
         slot++) {
        const struct aka_usage *usage = &queue->options.usages[slot];
        union shared_run run = {.word = AKA_LOAD(&usage->run)};

        survey->used_kb += aka_child_size_kb(usage);
        survey->swap_kb += AKA_LOAD(&usage->swap_kb);
        if (run.is_running && slot < queue->options.slots
            && aka_since(AKA_LOAD(&usage->run_us), now_us)
                   < 2 * MEASURE_MAX_US) {
            survey_run(survey, usage, run, aka_child_reusable_kb(queue, slot));
        }
    }
    queue->is_stale = false;
}
