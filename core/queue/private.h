/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the queue share: queue.c has the lines, run.c follows the
 * requests that run, admit.c has the rules, and memory.c and load.c those for
 * memory and CPU. */
#ifndef AKA_QUEUE_PRIVATE_H
#define AKA_QUEUE_PRIVATE_H

#include "queue/route.h"
#include "queue/tally.h"
#include "queue/tuning.h"

/* Tickets are counted by a hash of their address, so that a flood of addresses
 * needs no room. A collision can cost a request only its place in line. */
#define AKA_ADDRESS_BUCKETS 65536U

/* Even an old request is measured, and vouched for, this often. */
#define MEASURE_MAX_US (PATIENCE_US / 2)

/* A request that this gateway has started. */
struct aka_run {
    struct aka_link link;
    struct aka_ticket *ticket;
    uint64_t
        published; /* what it put in the shared usage; 0 while it is brief */
    aka_us started_us;
    struct aka_cost cost; /* when it was last measured */
    aka_us grown_us;      /* its age when it last grew */
    int64_t start_kb;
    bool wants_cpu;
    bool is_slow;
    bool is_late;
    bool is_settled; /* it is not expected to grow any more */
};

/* This gateway's own knowledge of a slot. */
struct aka_place {
    struct aka_run run;
    int64_t fresh_kb; /* the child's private size before its first request */
    aka_us measured_us;
};

/* The requests of all gateways, but for the brief ones. */
struct aka_survey {
    struct aka_tally by_route;
    struct aka_tally by_address;
    uint32_t running;
    uint32_t heaviest; /* the most that one route has */
    uint32_t slow;
    uint32_t own;
    uint32_t runnable;
    uint32_t endless;  /* of those: for far longer than expected */
    uint32_t starting; /* costly, and yet to be measured */
    uint32_t young;    /* whose size is still in doubt */
    int64_t used_kb;
    int64_t swap_kb;
    int64_t expected_kb; /* that they are yet to take */
    int64_t doubt_kb;    /* that the young may take beyond that */
};

struct aka_queue {
    struct aka_queue_options options;
    struct aka_link lines;  /* that have tickets */
    struct aka_link parked; /* likewise, but held until the next survey */
    struct aka_link runs;
    uint32_t waiting;
    uint32_t brief;
    uint32_t escapes;
    uint32_t offered_slot;
    bool is_stale; /* the survey */

    aka_us due_us;
    aka_us reviewed_us;
    aka_us full_us; /* starts last had to be paced */

    struct aka_allowance allowance;
    aka_us short_us; /* a request last did not fit */
    aka_us moved_us; /* one that had not fitted last started */
    int64_t child_kb;

    struct aka_survey survey;
    struct aka_routes routes;
    uint32_t tickets_by_address[AKA_ADDRESS_BUCKETS];
    struct aka_place places[];
};

static inline struct aka_ticket *aka_line_first(const struct aka_line *line)
{
    return (struct aka_ticket *)line->tickets.next;
}

/* The workers that a route holds. Other gateways' brief requests cannot be
 * seen, and are taken to be as many as ours. */
static inline int64_t aka_route_held(const struct aka_queue *queue,
                                     const struct aka_route *route)
{
    return aka_tally_of(&queue->survey.by_route, route->key)
           + (int64_t)route->brief * queue->options.gateways;
}

/* run.c */
void aka_run_start(struct aka_queue *queue, struct aka_ticket *ticket,
                   aka_us now_us);
void aka_run_learn(struct aka_queue *queue, struct aka_run *run, aka_us now_us);
void aka_run_end(struct aka_queue *queue, struct aka_run *run);

/* Measures those that are due, and returns when the next one is. */
aka_us aka_runs_follow(struct aka_queue *queue, aka_us now_us);
void aka_runs_survey(struct aka_queue *queue, aka_us now_us);

/* admit.c: why the first of a line cannot start, and if it can, its rank. The
 * lowest goes first. */
enum aka_hold aka_admit(struct aka_queue *queue, struct aka_line *line,
                        struct aka_vacancy vacancy, aka_us now_us);
int64_t aka_rank(const struct aka_queue *queue, const struct aka_line *line);

/* load.c */
void aka_load_review(struct aka_queue *queue, aka_us now_us);
bool aka_load_holds(const struct aka_queue *queue,
                    const struct aka_route *route, aka_us now_us);

/* Whether another worker would get no more of the route's requests done. */
bool aka_load_is_limit(const struct aka_queue *queue,
                       const struct aka_route *route);
void aka_load_note_start(const struct aka_queue *queue, struct aka_route *route,
                         aka_us now_us);

/* memory.c */
int64_t aka_child_size_kb(const struct aka_usage *usage);
int64_t aka_child_reusable_kb(const struct aka_queue *queue, uint32_t slot);
enum aka_hold aka_memory_admit_line(const struct aka_queue *queue,
                                    const struct aka_line *line, uint32_t slot);
void aka_memory_renew(struct aka_queue *queue, aka_us now_us);

#endif
