/* SPDX-License-Identifier: Apache-2.0 */
/* A ticket's life.
 *
 *     OUT ──> BACKLOGGED ──> WAITING ──> RUNNING ──> OUT
 *      └────────────────────────^
 *
 * It can be taken out in any state. One that has waited too long goes on
 * waiting as a refusal, for a child to log it and send the site's error page.
 */
#include <stdlib.h>

#include "learn/ewma.h"
#include "queue/private.h"

size_t aka_queue_shared_bytes(void)
{
    return sizeof(struct aka_shared);
}

struct aka_queue *aka_queue_create(const struct aka_queue_options *options)
{
    struct aka_queue *queue = calloc(
        1, sizeof *queue + options->slots.count * sizeof *queue->own_slots);

    if (!queue) {
        return NULL;
    }
    queue->survey.tally = aka_tally_create(6 * options->slots.count);
    if (!queue->survey.tally.counts) {
        free(queue);
        return NULL;
    }
    queue->options = *options;
    queue->shared = options->shared;
    queue->own = &queue->shared->gateways[options->gateway];
    queue->allowance =
        (struct aka_allowance){AKA_MEMORY_MAX_KB, AKA_MEMORY_MAX_KB, 1, NULL};
    queue->cursor = &queue->tickets;
    aka_list_init(&queue->tickets);
    aka_list_init(&queue->lanes);
    aka_list_init(&queue->bundles);
    aka_list_init(&queue->runs);
    for (uint32_t i = 0; i < AKA_BUCKETS; i++) {
        aka_list_init(&queue->buckets[i].members);
    }

    /* The last gateway with this index may have died with requests. */
    AKA_STORE(&queue->own->bid_count, 0);
    for (uint32_t i = 0; i < AKA_BUCKETS && AKA_LOAD(&queue->own->beat_us);
         i++) {
        AKA_STORE(&queue->own->loads[i], 0);
    }
    return queue;
}

void aka_queue_destroy(struct aka_queue *queue)
{
    free(queue->survey.tally.counts);
    free(queue);
}

static void set_deadline(struct aka_queue *queue, struct aka_ticket *ticket,
                         aka_us deadline_us)
{
    aka_heap_remove(&queue->deadlines, &ticket->deadline);
    ticket->deadline.key = deadline_us;
    aka_heap_add(&queue->deadlines, &ticket->deadline);
}

aka_us aka_queue_wait_limit_us(const struct aka_queue *queue,
                               const struct aka_ticket *ticket)
{
    return ticket->rule.max_wait_us ? ticket->rule.max_wait_us
                                    : queue->options.timeout_us;
}

static aka_us time_out_us(const struct aka_queue *queue,
                          const struct aka_ticket *ticket)
{
    return ticket->arrived_us + aka_queue_wait_limit_us(queue, ticket);
}

static bool is_method(struct aka_str method, const char *name)
{
    return method.length == strlen(name)
           && memcmp(method.text, name, method.length) == 0;
}

void aka_queue_add(struct aka_queue *queue, struct aka_ticket *ticket,
                   const struct aka_arrival *arrival, aka_us now_us)
{
    const struct aka_request *request = &arrival->request;
    const struct aka_hasher *hasher = &queue->options.hasher;
    /* One request must not make its path look like one that is in use. */
    struct aka_classes classes =
        arrival->is_again ? ticket->classes
                          : aka_routes_classify(queue, request, now_us);

    *ticket = (struct aka_ticket){
        .classes = classes,
        .rule = arrival->rule,
        .arrived_us = arrival->arrived_us,
        .rank.tie = ++queue->serial,
        .is_safe = is_method(request->method, "GET")
                   || is_method(request->method, "HEAD"),
        .is_local = arrival->is_local,
        .is_unread = request->method.length == 0,
    };
    if (!aka_str_starts(arrival->agent, "mozilla/")) {
        uint64_t agent = hasher->hash(arrival->agent.text,
                                      arrival->agent.length, hasher->secret);

        ticket->classes.senders[0] = agent;
        ticket->classes.senders[1] =
            arrival->agent.length
                ? agent
                : agent + ticket->classes.keys[AKA_LEVEL_ADDRESS];
    }
    ticket->deadline.key = time_out_us(queue, ticket);
    aka_heap_add(&queue->deadlines, &ticket->deadline);
    aka_link_before(&queue->tickets, &ticket->link);
    queue->waiting++;
    queue->due_us = aka_min(queue->due_us, now_us + BRIEF_US);
    if (arrival->connection) {
        aka_bundle_add(queue, ticket, arrival->connection, now_us);
    }
    else {
        aka_order_add(queue, ticket, now_us);
    }
}

/* It no longer holds up its connection, and takes its new place in the order.
 */
static void reorder(struct aka_queue *queue, struct aka_ticket *ticket,
                    aka_us now_us)
{
    aka_bundle_remove(ticket);
    if (ticket->state == AKA_TICKET_BACKLOGGED) {
        aka_order_add(queue, ticket, now_us);
    }
    else {
        aka_order_review(queue, ticket, now_us);
    }
}

/* A client that sends and leaves, as wp-cron does, may still want it run. So
 * only a GET or a HEAD from elsewhere gets an earlier deadline, and not a near
 * one: a client that has closed only its own half looks the same. */
void aka_queue_mark_gone(struct aka_queue *queue, struct aka_ticket *ticket,
                         aka_us now_us)
{
    if (ticket->state == AKA_TICKET_OUT || ticket->state == AKA_TICKET_RUNNING
        || ticket->is_gone || ticket->refusal) {
        return;
    }
    if (now_us - ticket->arrived_us >= PATIENCE_US) {
        queue->give_up_us =
            aka_ewma(queue->give_up_us, now_us - ticket->arrived_us,
                     queue->left_us ? ALPHA : 0);
        queue->left_us = now_us;
    }
    ticket->is_gone = true;
    /* One that closes with its request has not given up. It may have closed
     * only its own half and still be reading, so it is treated like a POST. */
    ticket->is_safe &=
        !ticket->is_local && now_us - ticket->arrived_us >= QUICK_US;
    if (ticket->is_safe) {
        set_deadline(queue, ticket,
                     aka_min(ticket->deadline.key, now_us + ENDLESS_US));
    }
    reorder(queue, ticket, now_us);
}

/* Stock httpd runs all that its listen queue holds, however late, and whether
 * or not the clients have left. So that many are spared their deadline, unless
 * it is the operator's. */
static bool spare(struct aka_queue *queue, struct aka_ticket *ticket,
                  aka_us now_us)
{
    aka_us limit_us =
        ticket->rule.max_wait_us ? time_out_us(queue, ticket) : AKA_NEVER;

    if (ticket->refusal || now_us >= limit_us
        || (!ticket->is_spared && queue->spared >= queue->options.backlog)) {
        return false;
    }
    queue->spared += !ticket->is_spared;
    ticket->is_spared = true;
    set_deadline(queue, ticket, limit_us);
    return true;
}

/* A client that still waits gets the gateway's own 503 if no child comes soon.
 */
static void refuse(struct aka_queue *queue, struct aka_ticket *ticket,
                   aka_us now_us)
{
    bool is_for_child = !ticket->refusal && !ticket->is_unread;

    ticket->refusal = true;
    if (is_for_child) {
        set_deadline(queue, ticket,
                     aka_max(time_out_us(queue, ticket), now_us + PATIENCE_US));
        reorder(queue, ticket, now_us);
    }
    else {
        aka_queue_remove(queue, ticket);
        queue->options.host->refuse(ticket);
    }
}

void aka_tickets_expire(struct aka_queue *queue, aka_us now_us)
{
    while (queue->deadlines && queue->deadlines->key <= now_us) {
        struct aka_ticket *ticket =
            AKA_CONTAINER_OF(queue->deadlines, struct aka_ticket, deadline);

        if (!spare(queue, ticket, now_us)) {
            refuse(queue, ticket, now_us);
        }
    }
}

void aka_ticket_leave_line(struct aka_queue *queue, struct aka_ticket *ticket)
{
    if (ticket->state == AKA_TICKET_WAITING) {
        aka_order_remove(ticket);
    }
    if (queue->cursor == &ticket->link) {
        queue->cursor = ticket->link.next;
    }
    aka_unlink(&ticket->link);
    aka_heap_remove(&queue->deadlines, &ticket->deadline);
    queue->waiting--;
    queue->spared -= ticket->is_spared;
}

void aka_queue_finish(struct aka_queue *queue, struct aka_ticket *ticket,
                      aka_us now_us)
{
    if (ticket->state == AKA_TICKET_RUNNING) {
        aka_run_learn(queue, &queue->own_slots[ticket->slot].run, now_us);
        aka_order_leave_trace(queue, ticket, now_us);
    }
    aka_queue_remove(queue, ticket);
}

void aka_queue_remove(struct aka_queue *queue, struct aka_ticket *ticket)
{
    if (ticket->state == AKA_TICKET_OUT) {
        return;
    }
    if (ticket->state == AKA_TICKET_RUNNING) {
        aka_run_end(queue, &queue->own_slots[ticket->slot].run);
    }
    else {
        aka_ticket_leave_line(queue, ticket);
    }
    aka_bundle_remove(ticket);
    aka_order_uncount(queue, ticket);
    ticket->state = AKA_TICKET_OUT;
}

aka_us aka_queue_due_us(const struct aka_queue *queue)
{
    return queue->due_us;
}

uint32_t aka_queue_waiting(const struct aka_queue *queue)
{
    return queue->waiting;
}

struct aka_ticket *aka_queue_oldest(const struct aka_queue *queue)
{
    return queue->waiting ? (struct aka_ticket *)queue->tickets.next : NULL;
}

/* A small pool is full before the limit of the CPUs is reached. */
static enum aka_hold hold_of(const struct aka_queue *queue,
                             const struct aka_ticket *ticket,
                             const struct aka_need *need)
{
    if (ticket->state == AKA_TICKET_BACKLOGGED) {
        return AKA_HOLD_CONNECTION;
    }
    return ticket->lane->hold == AKA_HOLD_WORKERS
                   && aka_load_is_limit(queue, need)
               ? AKA_HOLD_CPU
               : ticket->lane->hold;
}

void aka_queue_visit(const struct aka_queue *queue,
                     void (*visitor)(const struct aka_queue_entry *entry,
                                     void *context),
                     void *context)
{
    AKA_EACH (aka_ticket, ticket, &queue->tickets) {
        struct aka_need need = aka_routes_need(queue, &ticket->classes);

        visitor(&(struct aka_queue_entry){.ticket = ticket,
                                          .hold = hold_of(queue, ticket, &need),
                                          .since_us = ticket->arrived_us,
                                          .usual_us = need.usual.time_us},
                context);
    }
    AKA_EACH (aka_run, run, &queue->runs) {
        uint32_t slot = run->ticket->slot;
        int64_t size_kb = aka_child_size_kb(aka_usage_at(queue, slot));

        visitor(
            &(struct aka_queue_entry){.ticket = run->ticket,
                                      .since_us = run->started_us,
                                      .usual_us = run->need.usual.time_us,
                                      .slot = slot,
                                      .memory_bytes = (uint64_t)size_kb * 1024,
                                      .is_overdue = run->overdue_us != 0,
                                      .wants_cpu = run->wants_cpu},
            context);
    }
}
