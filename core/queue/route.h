/* SPDX-License-Identifier: Apache-2.0 */
/* Routes, and what their requests cost. A route is a virtual host, a method, a
 * path and the names in the query. */
#ifndef AKA_QUEUE_ROUTE_H
#define AKA_QUEUE_ROUTE_H

#include "aka/queue/queue.h"

#define AKA_ROUTES 2048U
#define AKA_ROUTE_WAYS 8U
#define AKA_TRUSTED_MAX 16U

enum aka_line_kind {
    AKA_LINE_OWN, /* the server's requests to itself */
    AKA_LINE_FEW, /* from addresses that ask for little */
    AKA_LINE_MANY,
    AKA_LINES
};

/* Requests of one route, in order of arrival. */
struct aka_line {
    struct aka_link link; /* in a list of the queue's, unless it is empty */
    struct aka_link tickets;
    struct aka_route *route;
    enum aka_hold hold;
    bool is_stalled; /* so that its newest may start in spite of a limit */
};

/* What the routes of one method and extension have in common. */
struct aka_kind {
    uint64_t key;
    uint32_t routes; /* 0 if it is unused */
    uint32_t late_routes;
    aka_us outage_us; /* when those last became too many */
};

/* Of one request so far, or the average of a route's. */
struct aka_cost {
    aka_us time_us;
    aka_us cpu_us;  /* of that: on a CPU or waiting for one, and not asleep */
    aka_us work_us; /* of that: on one, as far as our own load shows */
    int64_t growth_kb;
    aka_us growth_us;    /* how long it had slept when it last grew */
    int64_t reusable_kb; /* that its child had left from earlier requests */
};

struct aka_route {
    uint32_t tickets; /* that count toward it, and so keep it in the table */
    uint32_t brief;   /* of those: running, and not yet in the shared usages */
    uint32_t late;    /* running, and for far longer than expected */
    uint32_t escapes; /* running, in spite of a limit */
    uint32_t key;     /* under which its workers are counted */
    uint8_t hits;
    bool is_trusted;
    bool is_timed; /* one of its requests has finished */
    bool is_sized; /* one has stopped growing */
    struct aka_kind *kind;

    struct aka_cost cost;

    aka_us asked_us;
    aka_us risen_us; /* its growth last did */
    aka_us started_us;
    aka_us next_us; /* when the CPUs will be ready for another */
    aka_us finished_us;
    aka_us escaped_us; /* when an escape last ended well */
    struct aka_line lines[AKA_LINES];
};

struct aka_routes {
    uint64_t seed;
    uint64_t keys[AKA_ROUTES];
    struct aka_route routes[AKA_ROUTES];
    struct aka_route unknown;              /* for requests like none before */
    struct aka_kind kinds[AKA_ROUTES + 1]; /* enough for one each */
    const char *trusted[AKA_TRUSTED_MAX];
    uint32_t trusted_count;
};

/* `routes` is all zeroes. */
void aka_routes_init(struct aka_routes *routes, uint64_t seed);

/* Sets the ticket's keys, its address, and its route: the narrowest that has
 * been asked for before. So a flood of new paths is one route. */
void aka_routes_assign(struct aka_routes *routes, struct aka_ticket *ticket,
                       const struct aka_request *request, aka_us now_us);

/* The ticket's route at a level up to its own, or NULL if that is forgotten. */
struct aka_route *aka_routes_at(struct aka_routes *routes,
                                const struct aka_ticket *ticket,
                                unsigned level);

/* Each learns from a request that is still running. */
void aka_route_note_growth(struct aka_route *route, const struct aka_cost *cost,
                           aka_us now_us);
void aka_route_note_progress(struct aka_route *route,
                             const struct aka_cost *cost);

/* Adds 1 or -1 to its late requests. */
void aka_route_note_late(struct aka_route *route, int change, aka_us now_us);

void aka_route_note_finish(struct aka_route *route, const struct aka_cost *cost,
                           aka_us now_us);

bool aka_route_is_quick(const struct aka_route *route);

/* Quick, small, and over before a first measurement would be due. */
bool aka_route_is_brief(const struct aka_route *route);
bool aka_route_is_costly(const struct aka_route *route);

/* The age at which a request of it is no longer expected to end soon. */
aka_us aka_route_patience_us(const struct aka_route *route);

#endif
