/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a request may have a free worker. */
#include "queue/private.h"

/* The dynamic threshold of Choudhury and Hahne. */
static bool exceeds(const struct aka_queue *queue, int64_t held, int64_t taken,
                    int64_t share)
{
    return held > share * aka_max(queue->options.workers - taken - 1, 0);
}

static bool exceeds_share(const struct aka_queue *queue, int64_t held,
                          int64_t taken)
{
    return held * LEAST_SHARE >= queue->options.workers
           && exceeds(queue, held, taken, SHARE);
}

/* Brief requests of other routes are left out, as their workers are as good as
 * free. */
static int64_t workers_taken(const struct aka_queue *queue,
                             const struct aka_route *route)
{
    return queue->survey.running
           + (int64_t)route->brief * queue->options.gateways;
}

/* One whose requests may never end leaves a worker more, for paths never seen.
 * A small pool cannot spare that one, nor any from a quick route. */
static bool route_has_its_share(const struct aka_queue *queue,
                                const struct aka_route *route)
{
    int64_t held = aka_route_held(queue, route);
    int64_t taken = workers_taken(queue, route);

    if (queue->options.workers < 2 * LEAST_SHARE) {
        return !aka_route_is_quick(route) && exceeds_share(queue, held, taken);
    }
    return exceeds_share(queue, held,
                         taken + (!route->is_timed || route->late > 0));
}

static int64_t address_held(const struct aka_queue *queue,
                            const struct aka_line *line)
{
    return aka_tally_of(&queue->survey.by_address,
                        aka_line_first(line)->address);
}

/* Requests that are merely slow look like those that wait for one in this line.
 * So the wait doubles with each escape that has not ended. It is far longer if
 * others get their turns, if none of the line came after its last start, as a
 * call would, or if memory would really run out. */
static bool is_stalled(const struct aka_queue *queue,
                       const struct aka_line *line, aka_us now_us)
{
    const struct aka_route *route = line->route;
    const struct aka_ticket *newest =
        (struct aka_ticket *)line->tickets.previous;
    aka_us patience_us = aka_route_patience_us(route)
                         << aka_min(route->escapes, 16);
    aka_us waited_us =
        now_us - aka_max(aka_line_first(line)->arrived_us, route->started_us);
    aka_us still_us = now_us - queue->moved_us;

    if (route->cost.growth_kb >= queue->allowance.available_kb) {
        return aka_min(waited_us, still_us) >= RELUCTANCE * patience_us;
    }
    if (route->escapes == 0
        && aka_since(route->escaped_us, now_us) < PATIENCE_US) {
        return true;
    }
    if (still_us >= PATIENCE_US && newest->arrived_us > route->started_us) {
        return waited_us >= patience_us;
    }
    return waited_us >= RELUCTANCE * patience_us
           && (queue->escapes == 0 || still_us >= PATIENCE_US);
}

/* An address is not blamed for the heaviest route. If it is a proxy's, that
 * would turn one stuck route into a stuck site. */
static enum aka_hold admit_by_workers(const struct aka_queue *queue,
                                      struct aka_line *line,
                                      struct aka_vacancy vacancy, aka_us now_us)
{
    const struct aka_survey *survey = &queue->survey;
    int64_t taken = workers_taken(queue, line->route);

    /* An escape still leaves a worker for the quick, and one for the rest. */
    if (route_has_its_share(queue, line->route)) {
        line->is_stalled = taken + 2 < queue->options.workers
                           && is_stalled(queue, line, now_us);
        if (!line->is_stalled) {
            return AKA_HOLD_ROUTE;
        }
    }
    if (aka_route_is_quick(line->route)) {
        return AKA_HOLD_NONE;
    }
    if (exceeds(queue, survey->slow, survey->slow, (int64_t)2 * SHARE)) {
        return AKA_HOLD_SLOW;
    }
    if (exceeds_share(queue, address_held(queue, line) - survey->heaviest,
                      taken)) {
        return AKA_HOLD_ADDRESS;
    }
    /* Until the pool has grown, its last child is the last worker. */
    return vacancy.is_last && queue->waiting > 1 ? AKA_HOLD_WORKERS
                                                 : AKA_HOLD_NONE;
}

/* Each of the other requests may be waiting for one of the server's own. Any
 * more of those, as from a cache's preloader, wait like the rest. */
static bool may_be_awaited(const struct aka_queue *queue,
                           const struct aka_line *line)
{
    return line == &line->route->lines[AKA_LINE_OWN]
           && 2 * queue->survey.own < queue->survey.running;
}

enum aka_hold aka_admit(struct aka_queue *queue, struct aka_line *line,
                        struct aka_vacancy vacancy, aka_us now_us)
{
    bool is_awaited = may_be_awaited(queue, line);
    enum aka_hold hold;

    line->is_stalled = false;
    hold = is_awaited ? AKA_HOLD_NONE
                      : admit_by_workers(queue, line, vacancy, now_us);
    if (hold != AKA_HOLD_NONE || (is_awaited && queue->survey.own == 0)) {
        return hold;
    }
    if (!is_awaited && aka_load_holds(queue, line->route, now_us)) {
        return AKA_HOLD_CPU;
    }
    hold = aka_memory_admit_line(queue, line, vacancy.slot);
    if (hold == AKA_HOLD_MEMORY) {
        queue->short_us = now_us;
        aka_line_first(line)->lacked_memory = true;
        line->is_stalled = is_stalled(queue, line, now_us);
        return line->is_stalled ? AKA_HOLD_NONE : hold;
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
                  aka_tally_of(&queue->survey.by_route, line->route->key))
           + weight(queue, address_held(queue, line));
}
