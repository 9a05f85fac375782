/* SPDX-License-Identifier: Apache-2.0 */
/* The lines in which requests wait. Picking the next looks at each line, of
 * which there are a bounded number, and never at the requests behind. */
#include <stdlib.h>

#include "queue/private.h"

struct aka_queue *aka_queue_create(const struct aka_queue_options *options)
{
    struct aka_queue *queue =
        calloc(1, sizeof *queue + options->slots * sizeof *queue->places);

    if (!queue) {
        return NULL;
    }
    queue->survey.by_route = aka_tally_create(options->slots);
    queue->survey.by_address = aka_tally_create(options->slots);
    if (!queue->survey.by_route.entries || !queue->survey.by_address.entries) {
        aka_queue_destroy(queue);
        return NULL;
    }
    queue->options = *options;
    queue->allowance =
        (struct aka_allowance){AKA_MEMORY_MAX_KB, AKA_MEMORY_MAX_KB, 1, NULL};
    aka_list_init(&queue->lines);
    aka_list_init(&queue->parked);
    aka_list_init(&queue->runs);
    aka_routes_init(&queue->routes, options->seed);
    return queue;
}

void aka_queue_destroy(struct aka_queue *queue)
{
    free(queue->survey.by_route.entries);
    free(queue->survey.by_address.entries);
    free(queue);
}

void aka_queue_trust(struct aka_queue *queue, const char *path)
{
    if (queue->routes.trusted_count < AKA_TRUSTED_MAX) {
        queue->routes.trusted[queue->routes.trusted_count++] = path;
    }
}

static void join(struct aka_queue *queue, struct aka_ticket *ticket,
                 enum aka_line_kind kind)
{
    struct aka_line *line = &ticket->route->lines[kind];

    if (aka_list_is_empty(&line->tickets)) {
        aka_link_before(&queue->lines, &line->link);
        line->hold = AKA_HOLD_WORKERS;
    }
    aka_link_before(&line->tickets, &ticket->link);
    ticket->line = (uint8_t)kind;
    queue->waiting++;
}

static void leave(struct aka_queue *queue, struct aka_ticket *ticket)
{
    struct aka_line *line = &ticket->route->lines[ticket->line];

    aka_unlink(&ticket->link);
    if (aka_list_is_empty(&line->tickets)) {
        aka_unlink(&line->link);
    }
    queue->waiting--;
}

void aka_queue_add(struct aka_queue *queue, struct aka_ticket *ticket,
                   const struct aka_request *request, aka_us now_us)
{
    enum aka_line_kind kind;

    *ticket = (struct aka_ticket){.arrived_us = now_us};
    aka_routes_assign(&queue->routes, ticket, request, now_us);
    kind = ++queue->tickets_by_address[ticket->address % AKA_ADDRESS_BUCKETS]
                   > BROWSER_REQUESTS
               ? AKA_LINE_MANY
               : AKA_LINE_FEW;
    if (!aka_route_is_brief(ticket->route)) {
        kind = queue->options.host->is_own(ticket) ? AKA_LINE_OWN : kind;
        /* Another gateway may have taken workers since the last survey. */
        queue->is_stale = true;
    }
    join(queue, ticket, kind);
    queue->due_us = aka_min(queue->due_us, now_us + BRIEF_US);
}

void aka_queue_mark_gone(struct aka_ticket *ticket, aka_us now_us)
{
    ticket->gone_us = ticket->gone_us ? ticket->gone_us : now_us;
}

static void survey(struct aka_queue *queue, aka_us now_us)
{
    aka_runs_survey(queue, now_us);
    AKA_EACH (aka_line, line, &queue->parked) {
        aka_link_before(&queue->lines, &line->link);
        line->hold = AKA_HOLD_WORKERS;
    }
    aka_list_init(&queue->parked);
}

/* The ticket of this line that may start, or NULL. An escape goes to the
 * newest, since one that the others wait for came after them. */
static struct aka_ticket *candidate(struct aka_queue *queue,
                                    struct aka_line *line,
                                    struct aka_vacancy vacancy, aka_us now_us)
{
    enum aka_hold hold = aka_admit(queue, line, vacancy, now_us);

    line->hold = hold == AKA_HOLD_NONE ? AKA_HOLD_WORKERS : hold;
    if (hold == AKA_HOLD_NONE) {
        return line->is_stalled ? (struct aka_ticket *)line->tickets.previous
                                : aka_line_first(line);
    }
    /* Brief requests then come and go without a look at it. */
    if (!aka_route_is_brief(line->route)) {
        aka_unlink(&line->link);
        aka_link_before(&queue->parked, &line->link);
    }
    return NULL;
}

struct aka_ticket *aka_queue_next(struct aka_queue *queue,
                                  struct aka_vacancy vacancy, aka_us now_us)
{
    struct aka_ticket *best = NULL;
    int64_t best_rank = INT64_MAX;

    if (queue->is_stale) {
        survey(queue, now_us);
    }
    queue->offered_slot = vacancy.slot;
    AKA_EACH (aka_line, line, &queue->lines) {
        struct aka_ticket *ticket = candidate(queue, line, vacancy, now_us);
        int64_t rank = ticket ? aka_rank(queue, line) : INT64_MAX;

        if (rank < best_rank
            || (ticket && best && rank == best_rank
                && ticket->arrived_us < best->arrived_us)) {
            best = ticket;
            best_rank = rank;
        }
    }
    return best;
}

void aka_queue_start(struct aka_queue *queue, struct aka_ticket *ticket,
                     uint32_t slot, aka_us now_us)
{
    struct aka_route *route = ticket->route;
    struct aka_ticket *last = queue->places[slot].run.ticket;

    /* A child may be seen to be free before its answer is read. */
    if (last) {
        aka_queue_finish(queue, last, now_us);
    }
    ticket->is_escape = route->lines[ticket->line].is_stalled;
    if (ticket->lacked_memory || ticket->is_escape) {
        queue->moved_us = now_us;
    }
    route->escapes += ticket->is_escape;
    queue->escapes += ticket->is_escape;
    route->started_us = now_us;
    aka_load_note_start(queue, route, now_us);
    leave(queue, ticket);
    ticket->slot = slot;
    ticket->is_running = true;
    aka_run_start(queue, ticket, now_us);
    queue->due_us = aka_min(queue->due_us, now_us + BRIEF_US);
}

void aka_queue_finish(struct aka_queue *queue, struct aka_ticket *ticket,
                      aka_us now_us)
{
    if (ticket->route && ticket->is_running) {
        aka_run_learn(queue, &queue->places[ticket->slot].run, now_us);
    }
    aka_queue_remove(queue, ticket);
}

void aka_queue_remove(struct aka_queue *queue, struct aka_ticket *ticket)
{
    if (!ticket->route) {
        return;
    }
    if (ticket->is_running) {
        aka_run_end(queue, &queue->places[ticket->slot].run);
    }
    else {
        leave(queue, ticket);
    }
    queue->tickets_by_address[ticket->address % AKA_ADDRESS_BUCKETS]--;
    queue->escapes -= ticket->is_escape;
    ticket->route->escapes -= ticket->is_escape;
    ticket->route->tickets--;
    ticket->route = NULL;
}

/* A client that sends and leaves, as wp-cron does, may still want it run. */
static bool is_abandoned(const struct aka_ticket *ticket, aka_us now_us)
{
    return ticket->is_safe && ticket->line != AKA_LINE_OWN && ticket->gone_us
           && now_us - ticket->gone_us >= PATIENCE_US;
}

static void sweep(struct aka_queue *queue, aka_us now_us)
{
    struct aka_link refused;

    aka_list_init(&refused);
    AKA_EACH (aka_line, line, &queue->lines) {
        AKA_EACH (aka_ticket, ticket, &line->tickets) {
            if (is_abandoned(ticket, now_us)
                || now_us - ticket->arrived_us >= queue->options.timeout_us) {
                aka_queue_remove(queue, ticket);
                aka_link_before(&refused, &ticket->link);
            }
        }
    }
    /* Only now, since the host may call back. */
    AKA_EACH (aka_ticket, ticket, &refused) {
        aka_unlink(&ticket->link);
        queue->options.host->refuse(ticket, is_abandoned(ticket, now_us)
                                                ? AKA_REFUSED_GONE
                                                : AKA_REFUSED_TIMEOUT);
    }
}

void aka_queue_tick(struct aka_queue *queue, aka_us now_us)
{
    aka_us due_us = aka_runs_follow(queue, now_us);

    survey(queue, now_us);
    aka_load_review(queue, now_us);
    if (now_us - queue->reviewed_us >= QUICK_US) {
        queue->reviewed_us = now_us;
        aka_memory_renew(queue, now_us);
        sweep(queue, now_us);
    }
    queue->due_us = aka_clamp(queue->waiting ? now_us : due_us,
                              now_us + BRIEF_US, now_us + MEASURE_MAX_US / 2);
}

aka_us aka_queue_due_us(const struct aka_queue *queue)
{
    return queue->due_us;
}

uint32_t aka_queue_waiting(const struct aka_queue *queue)
{
    return queue->waiting;
}

/* The rules for workers are asked first, but are not always the reason. */
static enum aka_hold reason_of(const struct aka_queue *queue,
                               const struct aka_line *line)
{
    bool lacks_worker = line->hold == AKA_HOLD_WORKERS
                        || line->hold == AKA_HOLD_ROUTE
                        || line->hold == AKA_HOLD_SLOW;

    return lacks_worker && aka_load_is_limit(queue, line->route) ? AKA_HOLD_CPU
                                                                 : line->hold;
}

void aka_queue_visit(const struct aka_queue *queue,
                     void (*visitor)(const struct aka_queue_entry *entry,
                                     void *context),
                     void *context)
{
    const struct aka_link *lists[] = {&queue->lines, &queue->parked};

    for (size_t i = 0; i < AKA_COUNT_OF(lists); i++) {
        AKA_EACH (aka_line, line, lists[i]) {
            AKA_EACH (aka_ticket, ticket, &line->tickets) {
                visitor(
                    &(struct aka_queue_entry){.ticket = ticket,
                                              .hold = reason_of(queue, line),
                                              .since_us = ticket->arrived_us},
                    context);
            }
        }
    }
    AKA_EACH (aka_run, run, &queue->runs) {
        const struct aka_usage *usage =
            &queue->options.usages[run->ticket->slot];

        visitor(&(struct aka_queue_entry){.ticket = run->ticket,
                                          .since_us = run->started_us,
                                          .slot = run->ticket->slot,
                                          .memory_bytes =
                                              (uint64_t)aka_child_size_kb(usage)
                                              * 1024},
                context);
    }
}
