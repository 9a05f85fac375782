/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a request may have a free worker. */
#include "queue/private.h"

/* The dynamic threshold of Choudhury and Hahne. Brief requests of other routes
 * are not in `taken`, as their workers are as good as free. */
static bool exceeds(const struct aka_queue *queue, int64_t held, int64_t taken,
                    int64_t share)
{
    return held > share * aka_max(queue->options.workers - taken - 1, 0);
}

static bool exceeds_share(const struct aka_queue *queue, int64_t held,
                          int64_t taken, int64_t share)
{
    return held * LEAST_SHARE >= queue->options.workers
           && exceeds(queue, held, taken, share);
}

static int64_t address_held(const struct aka_queue *queue,
                            const struct aka_line *line)
{
    return queue->survey
        .by_address[aka_line_first(line)->address % AKA_BUCKETS];
}

/* An address is not blamed for the heaviest route. If it is a proxy's, that
 * would turn one stuck route into a stuck site. */
static enum aka_hold admit_by_workers(const struct aka_queue *queue,
                                      const struct aka_line *line,
                                      struct aka_vacancy vacancy)
{
    const struct aka_survey *survey = &queue->survey;
    const struct aka_route *route = line->route;
    int64_t taken =
        survey->running + (int64_t)route->brief * queue->options.gateways;
    bool may_never_end = !route->is_timed || route->late > 0;

    if (exceeds_share(queue, aka_route_held(queue, route), taken,
                      may_never_end ? SHARE / 2 : SHARE)) {
        return AKA_HOLD_ROUTE;
    }
    if (aka_route_is_quick(route)) {
        return AKA_HOLD_NONE;
    }
    if (exceeds(queue, survey->slow, survey->slow, (int64_t)2 * SHARE)) {
        return AKA_HOLD_SLOW;
    }
    if (exceeds_share(queue, address_held(queue, line) - survey->heaviest,
                      taken, SHARE)) {
        return AKA_HOLD_ADDRESS;
    }
    /* Until the pool has grown, its last child is the last worker. */
    return vacancy.is_last && queue->waiting > 1 ? AKA_HOLD_WORKERS
                                                 : AKA_HOLD_NONE;
}

/* More may run for routes that have few, or a flood of long computations would
 * keep every page waiting for one to end. At the limit, starts are spread out,
 * since requests that all sleep at once and then all compute leave CPUs idle.
 */
static bool lacks_cpu(struct aka_queue *queue, const struct aka_route *route,
                      aka_us now_us)
{
    int64_t most = (int64_t)queue->allowance.cpus * RUNNABLE_PER_CPU;

    if (!aka_route_is_costly(route)) {
        return false;
    }
    if (aka_route_held(queue, route) < queue->allowance.cpus) {
        return queue->survey.cpu >= 3 * most * AKA_CPU;
    }
    if (queue->survey.cpu >= most * AKA_CPU) {
        queue->full_us = now_us;
        return true;
    }
    return aka_since(queue->full_us, now_us) < route->cost.time_us
           && now_us - route->started_us < route->cost.cpu_us / (2 * most);
}

/* Each of the other requests may be waiting for one of the server's own. Any
 * more of those, as from a cache's preloader, wait like the rest. */
static bool may_be_awaited(const struct aka_queue *queue,
                           const struct aka_line *line)
{
    return line == &line->route->lines[AKA_LINE_OWN]
           && 2 * queue->survey.own < queue->survey.running;
}

enum aka_hold aka_admit(struct aka_queue *queue, const struct aka_line *line,
                        struct aka_vacancy vacancy, aka_us now_us)
{
    bool is_awaited = may_be_awaited(queue, line);
    enum aka_hold hold =
        is_awaited ? AKA_HOLD_NONE : admit_by_workers(queue, line, vacancy);

    if (hold != AKA_HOLD_NONE || (is_awaited && queue->survey.own == 0)) {
        return hold;
    }
    if (!is_awaited && lacks_cpu(queue, line->route, now_us)) {
        return AKA_HOLD_CPU;
    }
    hold = aka_memory_admit_line(queue, line, vacancy.slot);
    if (hold == AKA_HOLD_MEMORY) {
        queue->short_us = now_us;
        aka_line_first(line)->lacked_memory = true;
    }
    return hold;
}

/* Those that hold little are equals, and go in order of arrival. */
static int64_t weight(const struct aka_queue *queue, int64_t held)
{
    return held * SHARE > queue->survey.running ? held : 0;
}

int64_t aka_rank(const struct aka_queue *queue, const struct aka_line *line)
{
    if (may_be_awaited(queue, line)) {
        return -1;
    }
    return weight(queue,
                  queue->survey.by_route[line->route->bucket % AKA_BUCKETS])
           + weight(queue, address_held(queue, line));
}
