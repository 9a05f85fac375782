/* SPDX-License-Identifier: Apache-2.0 */
/* The limits of the CPUs and of backends. No more requests start than the
 * bottleneck can work on, so that the rest wait here, where there is an order.
 *
 * The machine's busy threads are of three kinds. Children are measured one by
 * one. Helpers, such as a local database, work for a child that sleeps, so more
 * requests would get no more done. Neighbours have nothing to do with the site,
 * and take less of the CPUs the more requests run. */
#include "learn/ewma.h"
#include "queue/private.h"

/* A request that wants less than this much of a CPU only waits. */
#define COSTLY_PERMILLE 20

static int64_t most_runnable(const struct aka_queue *queue)
{
    return (int64_t)queue->allowance.cpus * RUNNABLE_PER_CPU
           + (int64_t)AKA_LOAD(&queue->shared->rivals) * RUNNABLE_PER_NEIGHBOUR;
}

uint32_t aka_load_permille(const struct aka_need *need)
{
    int64_t work_us = need->usual.work_us;

    if (!need->is_timed) {
        return 1000;
    }
    return (uint32_t)(1000 * work_us / (work_us + need->usual.sleep_us + 1));
}

bool aka_load_is_costly(const struct aka_need *need)
{
    return !aka_need_is_brief(need)
           && aka_load_permille(need) >= COSTLY_PERMILLE;
}

bool aka_load_is_helped(const struct aka_need *need)
{
    return !aka_need_is_brief(need) && need->usual.unhelped_permille < 850
           && need->usual.sleep_us >= need->usual.work_us / 16;
}

bool aka_load_is_limit(const struct aka_queue *queue,
                       const struct aka_need *need)
{
    return need->is_timed && aka_load_is_costly(need)
           && queue->survey.runnable > queue->allowance.cpus;
}

/* `excess` is how many more are waiting at the bottleneck than it needs to stay
 * busy. If it is short of that, it gets as many more as it lacks. */
static void set_gauge(struct aka_gauge *gauge, int64_t running, int64_t excess,
                      int64_t least, aka_us now_us)
{
    int64_t room = aka_max(running - excess, least);

    if (excess >= 0) {
        AKA_STORE(&gauge->full_us, now_us);
    }
    else {
        room = aka_max(room, AKA_LOAD(&gauge->room));
    }
    AKA_STORE(&gauge->room, (uint32_t)aka_min(room, UINT32_MAX));
}

static bool is_full(const struct aka_gauge *gauge, int64_t running,
                    int64_t times, aka_us now_us)
{
    return aka_since(AKA_LOAD(&gauge->full_us), now_us) < PATIENCE_US
           && running >= times * AKA_LOAD(&gauge->room);
}

/* They wake whenever a worker comes free, and then wait for a CPU. */
static int64_t count_other_bidders(const struct aka_queue *queue)
{
    int64_t count = 0;

    for (uint32_t i = 0; i < queue->other_count; i++) {
        count +=
            AKA_LOAD(&queue->shared->gateways[queue->others[i]].bid_count) > 0;
    }
    return count;
}

/* It rounds up from three quarters, as a rising average is slow to arrive. */
static int64_t neighbours_of(const struct aka_shared *shared)
{
    return ((int64_t)AKA_LOAD(&shared->neighbours_permille) + 250) / 1000;
}

/* Each helper has a child that sleeps. A child that has yet to be measured may
 * be busy itself, and so may another gateway. Threads beyond those are
 * neighbours.
 *
 * Their average rises ten times as slowly as it falls, so only threads that are
 * busy most of the time count. One with little to do is runnable while it waits
 * for a CPU, and the more requests run, the longer it waits. If it counted, the
 * limit would raise itself again and again. */
static void average_neighbours(struct aka_queue *queue, int64_t others,
                               aka_us interval_us)
{
    struct aka_shared *shared = queue->shared;
    int64_t average = AKA_LOAD(&shared->neighbours_permille);
    int64_t unexplained = others - queue->survey.asleep - queue->survey.starting
                          - queue->brief - count_other_bidders(queue);
    int64_t sample = aka_clamp(average, 1000 * unexplained, 1000 * others);
    double weight = (double)aka_min(interval_us, QUICK_US)
                    / (double)(sample > average ? PATIENCE_US : QUICK_US);

    AKA_STORE(&shared->neighbours_permille,
              (uint32_t)aka_ewma(average, sample, 1 - weight));
}

/* On a busy site, enough children always sleep to explain a neighbour that has
 * just come. So threads that have stayed busy for a second under the limit are
 * put to a test: nothing starts that they could work for, until one of them
 * stops. If the children wake and they go on, they are neighbours. */
static void test_helpers(struct aka_queue *queue, int64_t others, aka_us now_us)
{
    struct aka_shared *shared = queue->shared;
    int64_t steady = aka_min(AKA_LOAD(&shared->steady), others);
    int64_t suspects = AKA_LOAD(&shared->suspects);
    int64_t asleep = queue->survey.asleep - queue->survey.asleep_overdue;
    bool is_new_second = aka_elect(&shared->steady_us, PATIENCE_US, now_us);

    if (suspects > others) {
        suspects = 0;
    }
    else if (suspects > 0
             && (is_new_second
                 || queue->survey.helped + neighbours_of(shared) < suspects)) {
        if (!is_new_second || 2 * asleep < AKA_LOAD(&shared->tested_asleep)) {
            AKA_STORE(&shared->neighbours_permille,
                      (uint32_t)(1000 * suspects));
            AKA_STORE(&shared->helpers.full_us, 0);
        }
        suspects = 0;
    }
    else if (is_new_second && steady > neighbours_of(shared)
             && aka_since(AKA_LOAD(&shared->helpers.full_us), now_us) < QUICK_US
             && aka_elect(&shared->tested_us, ENDLESS_US / 2, now_us)) {
        suspects = steady;
        AKA_STORE(&shared->tested_asleep, (uint32_t)asleep);
    }
    AKA_STORE(&shared->steady, (uint32_t)(is_new_second ? others : steady));
    AKA_STORE(&shared->suspects, (uint32_t)suspects);
}

/* Helpers and children share one limit. But threads that are far fewer than the
 * sleeping children are not what those wait for. Overdue requests are left out
 * up to a point, as in are_cpus_full(). */
static void sample_helpers(struct aka_queue *queue, int64_t helpers,
                           int64_t most, aka_us now_us)
{
    const struct aka_survey *survey = &queue->survey;
    struct aka_shared *shared = queue->shared;
    int64_t excess;

    helpers = survey->asleep > 4 * helpers + most ? 0 : helpers;
    AKA_STORE(&shared->helping, (uint32_t)helpers);
    helpers = aka_min(helpers, survey->asleep);
    excess = helpers + survey->runnable - most
             - aka_min(survey->runnable_overdue
                           + aka_min(survey->asleep_overdue, helpers),
                       3 * most);
    if (helpers > 0 || excess < 0) {
        set_gauge(&shared->helpers, survey->helped, excess,
                  queue->allowance.cpus + 1, now_us);
    }
    if (helpers + survey->runnable >= queue->allowance.cpus) {
        AKA_STORE(&shared->busy_us, now_us);
    }
}

static void sample_machine(struct aka_queue *queue, aka_us interval_us,
                           aka_us now_us)
{
    const struct aka_survey *survey = &queue->survey;
    struct aka_shared *shared = queue->shared;
    struct aka_machine_load load;
    int64_t cpus = queue->allowance.cpus;
    int64_t others;
    int64_t neighbours;

    if (!queue->options.host->read_load(&load) || load.cpus == 0) {
        load = (struct aka_machine_load){survey->runnable, (uint32_t)cpus};
    }
    others = aka_max((int64_t)load.runnable - survey->runnable, 0);
    test_helpers(queue, others, now_us);
    average_neighbours(queue, others, interval_us);
    neighbours = neighbours_of(shared);
    sample_helpers(queue, aka_max(others - neighbours, 0),
                   (int64_t)load.cpus * RUNNABLE_PER_CPU
                       + neighbours * RUNNABLE_PER_NEIGHBOUR,
                   now_us);

    /* Under a quota, the rest of a large machine may have room for them. */
    if (load.runnable <= load.cpus) {
        others = neighbours = 0;
    }
    AKA_STORE(&shared->rivals,
              (uint32_t)((neighbours * cpus + load.cpus / 2) / load.cpus));
    AKA_STORE(&shared->runnable,
              (uint32_t)(survey->runnable + others * cpus / load.cpus));
}

static struct aka_gauge *gauge_of(const struct aka_queue *queue,
                                  uint64_t backend)
{
    for (uint32_t i = 0; i < AKA_BACKENDS; i++) {
        if (AKA_LOAD(&queue->shared->backends[i].key) == backend) {
            return &queue->shared->backends[i];
        }
    }
    return NULL;
}

static struct aka_gauge *add_gauge(const struct aka_queue *queue,
                                   uint64_t backend, aka_us now_us)
{
    for (uint32_t i = 0; i < AKA_BACKENDS; i++) {
        struct aka_gauge *gauge = &queue->shared->backends[i];

        if (aka_since(AKA_LOAD(&gauge->full_us), now_us) >= PATIENCE_US) {
            AKA_STORE(&gauge->key, backend);
            return gauge;
        }
    }
    return NULL;
}

/* A few connections are left in a backend's listen queue, so that none of its
 * workers waits for the gateway. If more wait there than are ours, another
 * server uses it too, and would get every turn that we held back. */
static void sample_backend(const struct aka_queue *queue, uint64_t backend,
                           aka_us now_us)
{
    int64_t backlog = queue->options.host->read_backlog(backend);
    int64_t running = aka_running(queue, backend);
    int64_t excess = backlog > running ? running - backlog
                                       : backlog - 1 - (running - backlog) / 8;
    struct aka_gauge *gauge = gauge_of(queue, backend);

    if (!gauge && excess >= 0) {
        gauge = add_gauge(queue, backend, now_us);
    }
    if (gauge && backlog >= 0) {
        set_gauge(gauge, running, excess, 2, now_us);
    }
}

/* This tells the routes that wait for a local database from those that wait
 * for something else, and so can run however full the CPUs are. */
static void count_naps(struct aka_queue *queue, aka_us now_us)
{
    int64_t helpers = AKA_LOAD(&queue->shared->helping);
    const struct aka_survey *survey = &queue->survey;
    int64_t asleep = survey->running - survey->runnable;

    AKA_EACH (aka_run, run, &queue->runs) {
        if (!run->wants_cpu && run->cost.time_us == now_us - run->started_us) {
            run->cost.naps++;
            run->cost.unhelped_naps += helpers == 0;
            run->cost.helped_naps += helpers >= asleep;
        }
    }
}

void aka_load_sample(struct aka_queue *queue, aka_us now_us)
{
    aka_us interval_us =
        aka_since(AKA_LOAD(&queue->shared->sampled_us), now_us);

    if (queue->survey.running == 0) {
        AKA_STORE(&queue->shared->busy_us, now_us);
        return;
    }
    if (aka_elect(&queue->shared->sampled_us, BRIEF_US / 2, now_us)) {
        sample_machine(queue, interval_us, now_us);
        for (uint32_t i = 0; i < queue->survey.backend_count; i++) {
            sample_backend(queue, queue->survey.backends[i], now_us);
        }
    }
    count_naps(queue, now_us);
}

/* The next start is due when the CPUs have worked this one off, if just enough
 * are runnable, and a third sooner if none is. A steeper rule would swing. */
void aka_load_note_start(const struct aka_queue *queue,
                         const struct aka_need *need, aka_us now_us)
{
    struct aka_shared *shared = queue->shared;
    int64_t most = most_runnable(queue);
    int64_t runnable = aka_min(queue->survey.runnable, most);

    if (aka_load_is_costly(need)) {
        AKA_STORE(
            &shared->next_us,
            aka_clamp(AKA_LOAD(&shared->next_us), now_us - BRIEF_US, now_us)
                + aka_min(need->usual.work_us, PATIENCE_US)
                      * (runnable + 2 * most)
                      / (3 * most * queue->allowance.cpus));
    }
}

/* Requests that sleep as well as compute fall into step, and the CPUs idle
 * while all of them sleep. So under the limit, those start one by one. */
static bool is_too_soon(const struct aka_queue *queue,
                        const struct aka_need *need, aka_us now_us)
{
    aka_us next_us = AKA_LOAD(&queue->shared->next_us);

    return need->usual.sleep_us > need->usual.work_us / 4 && next_us > now_us
           && next_us <= now_us + PATIENCE_US;
}

/* Requests that compute far longer than their route's others do not count, up
 * to a point, or a few reports would stop the small calls of their script. A
 * route with nothing running may pass the limit if no start has been due for a
 * while, or it would wait for the end of a long computation. And while a CPU is
 * idle, what the running requests were expected to do is not believed. */
static bool are_cpus_full(const struct aka_queue *queue,
                          const struct aka_need *need, aka_us now_us)
{
    const struct aka_survey *survey = &queue->survey;
    const struct aka_shared *shared = queue->shared;
    const struct aka_stall *stall = &shared->stalls[AKA_HOLD_CPU];
    int64_t most = most_runnable(queue);
    int64_t wanted = survey->cpu_permille / 1000
                     + aka_max(survey->runnable_overdue - 3 * most, 0);
    aka_us idle_us = aka_since(AKA_LOAD(&shared->busy_us), now_us)
                     - aka_since(AKA_LOAD(&shared->sampled_us), now_us);
    bool is_alone = aka_running(queue, need->key) == 0;
    int64_t times =
        is_alone && aka_since(AKA_LOAD(&stall->moved_us), now_us) >= QUICK_US
            ? 2
            : 1;

    if (aka_load_is_helped(need)
        && (is_full(&shared->helpers, survey->helped, times, now_us)
            || (AKA_LOAD(&shared->suspects) > 0 && survey->helped > 0))) {
        return true;
    }
    if (!aka_load_is_costly(need)) {
        return false;
    }
    if (wanted < times * most) {
        return !is_alone
               && aka_since(AKA_LOAD(&stall->held_us), now_us) < QUICK_US
               && is_too_soon(queue, need, now_us);
    }
    return idle_us <= 0 || survey->starting >= most
           || (idle_us < aka_clamp(2 * (aka_us)need->usual.sleep_us, QUICK_US,
                                   PATIENCE_US)
               && is_too_soon(queue, need, now_us));
}

/* The kernel would let it pass requests that take four times as long. The more
 * of its kind run, the lower that average is, so they cannot become a crowd. */
static bool is_light(const struct aka_queue *queue, const struct aka_need *need)
{
    return need->is_timed
           && 4 * (need->usual.time_us / AKA_MS) * queue->survey.limited
                  < queue->survey.limited_ms;
}

enum aka_hold aka_load_admit(const struct aka_queue *queue,
                             const struct aka_need *need, aka_us now_us)
{
    uint64_t backend = need->usual.backend;
    const struct aka_gauge *gauge;

    if (aka_need_is_brief(need) && !aka_route_is_stuck(queue, need, now_us)) {
        return AKA_HOLD_NONE;
    }
    gauge = backend ? gauge_of(queue, backend) : NULL;
    if (gauge && is_full(gauge, aka_running(queue, backend), 1, now_us)) {
        return AKA_HOLD_BACKEND;
    }
    return !is_light(queue, need) && are_cpus_full(queue, need, now_us)
               ? AKA_HOLD_CPU
               : AKA_HOLD_NONE;
}
