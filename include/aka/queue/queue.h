/* SPDX-License-Identifier: Apache-2.0 */
/* Where a gateway's requests wait, and which of them gets the next worker.
 * docs/queue.md has the rules. A queue belongs to one thread, does no I/O, and
 * learns of the machine through the calls in struct aka_queue_host. */
#ifndef AKA_QUEUE_H
#define AKA_QUEUE_H

#include "aka/address.h"
#include "aka/list.h"
#include "aka/memory.h"
#include "aka/memory/footprint.h"
#include "aka/memory/limits.h"
#include "aka/words.h"

/* Why a request waits. */
enum aka_hold {
    AKA_HOLD_NONE,
    AKA_HOLD_WORKERS, /* none is free */
    AKA_HOLD_ROUTE,   /* its route has its share of them */
    AKA_HOLD_ADDRESS, /* likewise its address */
    AKA_HOLD_SLOW,    /* likewise all slow requests together */
    AKA_HOLD_MEMORY,  /* it would not fit in the budget */
    AKA_HOLD_PACE,    /* it may fit, once those just started show their size */
    AKA_HOLD_CPU,
    AKA_HOLDS
};

/* With no method, it counts toward the one route named by `server` alone. */
struct aka_request {
    uintptr_t server; /* tells virtual hosts apart */
    struct aka_word method;
    struct aka_word host;
    struct aka_word target;
    const struct aka_address *address;
};

/* A route, the paths of its directory and extension, and those of its
 * extension. */
#define AKA_ROUTE_LEVELS 3

/* One request, from its arrival to its end. The caller keeps it in place, and
 * starts from zeroes. Its fields are the queue's. */
struct aka_ticket {
    struct aka_link link;
    struct aka_route *route; /* that it counts toward; NULL outside the queue */
    uint64_t keys[AKA_ROUTE_LEVELS];
    aka_us arrived_us;
    aka_us gone_us; /* when its client left, or 0 */
    uint32_t slot;
    uint32_t address; /* its key */
    uint8_t level;    /* of `route` */
    uint8_t line;
    bool is_running;
    bool is_safe; /* a GET or a HEAD */
    bool lacked_memory;
    bool is_escape;
};

/* What all gateways know of one child, in memory that they share with it. */
struct aka_usage {
    _Alignas(64) _Atomic uint64_t run; /* its request, unless that is brief */
    _Atomic aka_us run_us;  /* when its gateway last vouched for that */
    _Atomic uint32_t route; /* the keys of that request */
    _Atomic uint32_t address;
    _Atomic uint32_t private_kb; /* 0 if there is no child */
    _Atomic uint32_t swap_kb;
    _Atomic uint32_t peak_kb;
    _Atomic int32_t sharing_kb; /* its proportional size less `private_kb` */
};

static inline void aka_usage_note(struct aka_usage *usage,
                                  const struct aka_footprint *footprint)
{
    AKA_STORE(&usage->private_kb, (uint32_t)footprint->private_kb);
    AKA_STORE(&usage->swap_kb, (uint32_t)footprint->swap_kb);
    AKA_STORE(&usage->peak_kb, (uint32_t)footprint->peak_kb);
}

enum aka_refusal_cause {
    AKA_REFUSED_TIMEOUT,
    AKA_REFUSED_GONE
};

struct aka_queue_host {
    /* False if the child cannot be measured. */
    bool (*measure)(uint32_t slot, struct aka_footprint *footprint);

    /* The children have `resident_kb` between them. False to keep the last. */
    bool (*read_limits)(int64_t resident_kb, struct aka_allowance *allowance);

    /* Ends that child, if it is free. */
    void (*retire)(uint32_t slot);

    /* Whether the server itself sent it, so that a running request may be
     * waiting for it. It is never asked of a brief request. */
    bool (*is_own)(struct aka_ticket *ticket);

    /* The ticket has left the queue, and its request is to get a 503. */
    void (*refuse)(struct aka_ticket *ticket, enum aka_refusal_cause cause);
};

struct aka_queue_options {
    const struct aka_queue_host *host;
    struct aka_usage *usages; /* for each slot, and then each seat */
    uint32_t slots;
    uint32_t seats;    /* of gateways, whose own size counts too */
    uint32_t workers;  /* MaxRequestWorkers */
    uint32_t gateways; /* that share them */
    uint64_t seed;     /* secret, and the same in every gateway */
    aka_us timeout_us;
};

/* NULL if there is no memory. */
struct aka_queue *aka_queue_create(const struct aka_queue_options *options);
void aka_queue_destroy(struct aka_queue *queue);

/* Requests for this path are quick from the first, as a status page's are. The
 * text must outlast the queue. */
void aka_queue_trust(struct aka_queue *queue, const char *path);

/* Call when a child comes, and when it goes. */
void aka_queue_add_child(struct aka_queue *queue, uint32_t slot, aka_us now_us);
void aka_queue_remove_child(struct aka_queue *queue, uint32_t slot);

void aka_queue_add(struct aka_queue *queue, struct aka_ticket *ticket,
                   const struct aka_request *request, aka_us now_us);

/* Its client has closed the connection, or its own half of it. */
void aka_queue_mark_gone(struct aka_ticket *ticket, aka_us now_us);

/* A free child. */
struct aka_vacancy {
    uint32_t slot;
    bool is_last; /* no other is free, but the server is about to start more */
};

/* The request that should have it, or NULL. It waits until it is started. */
struct aka_ticket *aka_queue_next(struct aka_queue *queue,
                                  struct aka_vacancy vacancy, aka_us now_us);
void aka_queue_start(struct aka_queue *queue, struct aka_ticket *ticket,
                     uint32_t slot, aka_us now_us);

/* Its worker is done with it, and its route learns what it cost. */
void aka_queue_finish(struct aka_queue *queue, struct aka_ticket *ticket,
                      aka_us now_us);

/* Takes it out, whether it waits, runs or is out already. */
void aka_queue_remove(struct aka_queue *queue, struct aka_ticket *ticket);

/* Call at the time that the second gives, and then aka_queue_next(). */
void aka_queue_tick(struct aka_queue *queue, aka_us now_us);
aka_us aka_queue_due_us(const struct aka_queue *queue);

uint32_t aka_queue_waiting(const struct aka_queue *queue);

/* A request, as reports see it. */
struct aka_queue_entry {
    struct aka_ticket *ticket;
    enum aka_hold hold; /* AKA_HOLD_NONE if it runs */
    aka_us since_us;    /* when it arrived, or if it runs, when it started */

    /* Of one that runs, as last measured. */
    uint32_t slot;
    uint64_t memory_bytes; /* all of its child's */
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
