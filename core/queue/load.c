/* SPDX-License-Identifier: Apache-2.0 */
/* Admission by CPU. A costly request starts while few are runnable. That would
 * start too many of those that sleep first: they would all sleep at once and
 * then all compute. So once too many have been runnable, starts are paced. */
#include "queue/private.h"

static int64_t most_runnable(const struct aka_queue *queue)
{
    return (int64_t)queue->allowance.cpus * RUNNABLE_PER_CPU;
}

static bool is_pacing(const struct aka_queue *queue, aka_us now_us)
{
    return aka_since(queue->full_us, now_us) < PATIENCE_US / 2;
}

void aka_load_review(struct aka_queue *queue, aka_us now_us)
{
    if (is_pacing(queue, now_us)
            ? queue->survey.runnable >= queue->allowance.cpus
            : queue->survey.runnable > most_runnable(queue)) {
        queue->full_us = now_us;
    }
}

/* More may run for routes that have few, or a flood of long computations would
 * keep every page waiting for one to end. Endless loops count half, so that a
 * few do not stop their route. */
bool aka_load_holds(const struct aka_queue *queue,
                    const struct aka_route *route, aka_us now_us)
{
    const struct aka_survey *survey = &queue->survey;
    int64_t runnable =
        survey->runnable + survey->starting - survey->endless / 2;

    if (!aka_route_is_costly(route)) {
        return false;
    }
    if (runnable >= 3 * most_runnable(queue)) {
        return true;
    }
    if (aka_route_held(queue, route) < queue->allowance.cpus) {
        return false;
    }
    return is_pacing(queue, now_us) ? now_us < route->next_us
                                    : runnable >= most_runnable(queue);
}

bool aka_load_is_limit(const struct aka_queue *queue,
                       const struct aka_route *route)
{
    return aka_route_is_costly(route)
           && queue->survey.runnable > queue->allowance.cpus;
}

/* As fast as the CPUs work them off if just enough are runnable, and half
 * as fast again if none is. A steeper rule would swing. */
void aka_load_note_start(const struct aka_queue *queue, struct aka_route *route,
                         aka_us now_us)
{
    int64_t most = most_runnable(queue);

    route->next_us = aka_clamp(route->next_us, now_us - BRIEF_US, now_us)
                     + route->cost.work_us * (queue->survey.runnable + 2 * most)
                           / (3 * most * queue->allowance.cpus);
}
