/* SPDX-License-Identifier: Apache-2.0 */
/* Where a gateway's requests wait, and which of them gets the next worker.
 * docs/queue.md has the rules. A queue belongs to one thread, does no I/O, and
 * learns of the machine through the calls in struct aka_queue_host. The queues
 * of all gateways, old and new, work together through the slots and one shared
 * block. */
#ifndef AKA_QUEUE_H
#define AKA_QUEUE_H

#include "aka/config/rules.h"
#include "aka/gateway/slots.h"
#include "aka/list.h"
#include "aka/memory.h"
#include "aka/memory/footprint.h"
#include "aka/memory/limits.h"
#include "aka/queue/class.h"
#include "aka/heap.h"

/* Why a request waits. */
enum aka_hold {
    AKA_HOLD_NONE,
    AKA_HOLD_WORKERS,    /* none is free */
    AKA_HOLD_RESERVE,    /* it resembles requests that do not end */
    AKA_HOLD_MEMORY,     /* it would not fit in the budget */
    AKA_HOLD_PACE,       /* it may fit, once those just started show a size */
    AKA_HOLD_CPU,        /* the CPUs are full */
    AKA_HOLD_BACKEND,    /* its backend, such as php-fpm, has no free worker */
    AKA_HOLD_RULE,       /* its rule has as many running as it allows */
    AKA_HOLD_CONNECTION, /* its HTTP/2 connection has several others ahead */
    AKA_HOLDS
};

/* A ticket's place among the others of one class. */
struct aka_membership {
    struct aka_link link;
    uint8_t level;
};

/* One request, from its arrival to its end. The caller keeps it in place,
 * starts from zeroes, and may read the first group of fields. */
struct aka_ticket {
    struct aka_link link;
    struct aka_classes classes;
    struct aka_rule rule;
    aka_us arrived_us;
    bool refusal; /* if set, its child is only to send a 503 */

    struct aka_link lane_link; /* or in its bundle's backlog */
    struct aka_heap_node rank;
    struct aka_heap_node deadline;
    struct aka_membership memberships[AKA_LEVELS];
    struct aka_lane *lane;
    struct aka_bundle *bundle;
    uint32_t weight; /* that it adds to each of its classes */
    uint32_t slot;
    uint8_t state;
    bool is_safe; /* a GET or a HEAD that is of no use once its client has left
                   */
    bool is_local;
    bool is_late;
    bool is_gone;
    bool is_spared; /* it has passed its deadline, and goes on waiting */
    bool is_unread; /* it has no method, as only a child can read it */
};

struct aka_arrival {
    struct aka_request request;
    struct aka_str agent; /* its User-Agent */
    struct aka_rule rule; /* all zeroes if none matches */
    uint64_t connection;  /* tells HTTP/2 connections apart; 0 in HTTP/1 */
    bool is_local;        /* the connection comes from this machine */
    bool is_again;        /* the ticket was added before, and no child ran it */
    aka_us arrived_us;
};

struct aka_vacancy {
    uint32_t slot; /* the free child that the pool would choose */
    uint32_t free;
    uint32_t children;
    bool will_grow; /* the server forks more children when one is left free */
};

/* None of these may add or remove a ticket. */
struct aka_queue_host {
    /* False if no child is free. */
    bool (*find_vacancy)(struct aka_vacancy *vacancy);

    /* False if that child is not to be had, as when it has just been taken. */
    bool (*claim)(uint32_t slot);

    /* Gives the request to the claimed child. False if that has gone. */
    bool (*start)(struct aka_ticket *ticket, uint32_t slot);

    /* The ticket has left the queue, and no child was free to send its 503. */
    void (*refuse)(struct aka_ticket *ticket);

    /* Has the other gateways call aka_queue_dispatch(). */
    void (*wake)(void);

    /* Ends that child, if it is free. */
    void (*retire)(uint32_t slot);

    /* False if the child cannot be measured. */
    bool (*measure)(uint32_t slot, struct aka_footprint *footprint);

    /* The children have `resident_kb` between them. False to keep the last. */
    bool (*read_limits)(int64_t resident_kb, struct aka_allowance *allowance);

    /* False if it is unknown. */
    bool (*read_load)(struct aka_machine_load *load);

    /* The connections that the backend has yet to accept, or -1. */
    int (*read_backlog)(uint64_t backend);
};

static inline void aka_usage_note(struct aka_usage *usage,
                                  const struct aka_footprint *footprint)
{
    AKA_STORE(&usage->private_kb, (uint32_t)footprint->private_kb);
    AKA_STORE(&usage->swap_kb, (uint32_t)footprint->swap_kb);
    AKA_STORE(&usage->peak_kb, (uint32_t)footprint->peak_kb);
}

/* The shared block is this many zeroes at first, aligned to 64 bytes. Whatever
 * a child writes to it can cost time and nothing else. */
size_t aka_queue_shared_bytes(void);

struct aka_queue_options {
    const struct aka_queue_host *host;
    void *shared;
    struct aka_hasher hasher; /* lasts as long as the shared block */
    struct aka_slots slots;
    uint32_t gateway; /* its index, below AKA_GATEWAYS_MAX */
    uint32_t workers; /* MaxRequestWorkers */
    uint32_t backlog; /* what the listeners' own queues could hold */
    aka_us timeout_us;
};

/* NULL if there is no memory. */
struct aka_queue *aka_queue_create(const struct aka_queue_options *options);
void aka_queue_destroy(struct aka_queue *queue);

/* Call when a child comes, and when it goes. */
void aka_queue_add_child(struct aka_queue *queue, uint32_t slot, aka_us now_us);
void aka_queue_remove_child(struct aka_queue *queue, uint32_t slot);

void aka_queue_add(struct aka_queue *queue, struct aka_ticket *ticket,
                   const struct aka_arrival *arrival, aka_us now_us);

/* Its client has closed the connection, or its own half of it. */
void aka_queue_mark_gone(struct aka_queue *queue, struct aka_ticket *ticket,
                         aka_us now_us);

/* Its worker is done with it, and its route learns what it cost. */
void aka_queue_finish(struct aka_queue *queue, struct aka_ticket *ticket,
                      aka_us now_us);

/* Takes it out, whether it waits, runs or is out already. */
void aka_queue_remove(struct aka_queue *queue, struct aka_ticket *ticket);

/* Starts every request that may start. Call it after any of the above, when a
 * child becomes free, and at the time that aka_queue_due_us() gives. */
void aka_queue_dispatch(struct aka_queue *queue, aka_us now_us);
aka_us aka_queue_due_us(const struct aka_queue *queue);

uint32_t aka_queue_waiting(const struct aka_queue *queue);

/* How long it may wait before it can be refused. */
aka_us aka_queue_wait_limit_us(const struct aka_queue *queue,
                               const struct aka_ticket *ticket);

/* Of those that wait, or NULL. */
struct aka_ticket *aka_queue_oldest(const struct aka_queue *queue);

/* A request, as reports see it. */
struct aka_queue_entry {
    struct aka_ticket *ticket;
    enum aka_hold hold; /* AKA_HOLD_NONE if it runs */
    aka_us since_us;    /* when it arrived, or if it runs, when it started */
    aka_us usual_us;    /* what its route's requests take; 0 if it is unknown */

    /* Of one that runs, as last measured. */
    uint32_t slot;
    uint64_t memory_bytes; /* all of its child's */
    bool is_overdue;       /* it has run far longer than is usual */
    bool wants_cpu;
};

/* Visits each request that waits or runs. The visitor must change nothing. */
void aka_queue_visit(const struct aka_queue *queue,
                     void (*visitor)(const struct aka_queue_entry *entry,
                                     void *context),
                     void *context);

/* Fills all but the status. */
struct aka_memory_report aka_queue_memory(const struct aka_queue *queue,
                                          aka_us now_us);

#endif
