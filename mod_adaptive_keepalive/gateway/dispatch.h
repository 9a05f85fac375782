/* SPDX-License-Identifier: Apache-2.0 */
/* The only place where requests wait for a worker. It gives the pool's free
 * children to the requests that the queue picks. */
#ifndef AKA_GATEWAY_DISPATCH_H
#define AKA_GATEWAY_DISPATCH_H

#include "aka/queue/queue.h"
#include "common/endpoint.h"
#include "gateway/pool.h"

struct aka_entry;

/* The connection that a request has come by. */
struct aka_origin {
    const struct aka_endpoint *endpoint;
    const union aka_sockaddr *local;
    struct aka_str proxy_header;
    uint64_t connection; /* tells HTTP/2 connections apart; 0 in HTTP/1 */
};

struct aka_entry_events {
    /* The request's client is the connection's peer. */
    void (*describe)(struct aka_entry *entry, struct aka_request *request,
                     struct aka_origin *origin);

    /* The value of its last header of that name, or nothing. */
    struct aka_str (*field)(struct aka_entry *entry, const char *name);

    /* False if that child has gone, and the request has not begun. */
    bool (*start)(struct aka_entry *entry, struct aka_channel *channel);

    /* It has left the queue unrun: with AKA_THEN_BUSY or AKA_THEN_DROP. */
    void (*refuse)(struct aka_entry *entry, enum aka_then then);
};

/* One request, from its arrival in the queue until its child is through. */
struct aka_entry {
    struct aka_ticket ticket;
    const struct aka_entry_events *events;
    aka_us queued_us;
    struct aka_address client; /* the forwarded one, behind a trusted proxy */
};

bool aka_dispatch_start(void);

/* For aka_queue_visit(). Each of its tickets is that of a struct aka_entry. */
const struct aka_queue *aka_dispatch_queue(void);

/* One whose child has gone before it began is added again, and keeps its age.
 */
void aka_dispatch_add(struct aka_entry *entry);

/* Above 0 if the queue has refused it, and it is only to get a 503. */
uint32_t aka_dispatch_retry_after_s(const struct aka_entry *entry);
void aka_dispatch_mark_gone(struct aka_entry *entry);

/* For each that a child has begun, when its child is through or gone. */
void aka_dispatch_finish(struct aka_entry *entry);

/* For one that waits and is not to run, or whose child has not begun it. */
void aka_dispatch_remove(struct aka_entry *entry);

/* Starts what may start. Call after each iteration of the loop. Returns whether
 * children that only wait for a download are wanted for something else. */
bool aka_dispatch_run(void);

/* When to call that again, if nothing else happens. */
aka_us aka_dispatch_due_us(void);

/* Drops all that wait, as no child will come. */
void aka_dispatch_abandon(void);

#endif
