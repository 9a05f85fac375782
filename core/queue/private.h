/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the queue share.
 *
 *   queue.c     a ticket's life, from its arrival to its end
 *   dispatch.c  the loop that gives free children to tickets
 *   order.c     which ticket is next
 *   bids.c      the order across gateways
 *   bundle.c    the many requests of one HTTP/2 connection
 *   admit.c     whether a ticket may start: the reserve, the limits, the guard
 *   load.c      the limits of the CPUs and of backends
 *   memory.c    the limit of memory
 *   run.c       measures the requests that run
 *   route.c     what has been learned from them
 */
#ifndef AKA_QUEUE_PRIVATE_H
#define AKA_QUEUE_PRIVATE_H

#include "queue/shared.h"
#include "queue/tally.h"
#include "queue/tuning.h"

#define AKA_LANES 64U
#define AKA_BUNDLES 1024U
#define AKA_TRACES 1024U

enum aka_ticket_state {
    AKA_TICKET_OUT,
    AKA_TICKET_BACKLOGGED, /* behind others of its connection */
    AKA_TICKET_WAITING,
    AKA_TICKET_RUNNING
};

/* A lower tier goes first, whatever its classes. */
enum aka_tier {
    AKA_TIER_REFUSED, /* a 503 takes no time */
    AKA_TIER_AWAITED, /* a running request may be waiting for it */
    AKA_TIER_OLDEST,  /* when it is the oldest request's turn */
    AKA_TIER_FIRST,
    AKA_TIER_NORMAL,
    AKA_TIER_LAST,
    AKA_TIER_LATE, /* its client will probably leave before it ends */
    AKA_TIER_GONE
};

/* What is expected of a request. */
struct aka_need {
    uint64_t key; /* of its route; or of the pool, if that is hardly seen */
    uint64_t application;
    struct aka_route usual; /* its route's, or those of one like it */
    bool is_timed;          /* a request with that key has ended */
    bool is_guess;          /* `usual` is not of its exact route */
};

/* Of one request so far. */
struct aka_cost {
    aka_us time_us;
    aka_us sleep_us;
    aka_us work_us;
    int64_t growth_kb;
    aka_us growth_us;    /* how long it had slept when it last grew */
    int64_t reusable_kb; /* that its child had left from earlier requests */
    uint64_t backend;

    /* The times that it was seen asleep. Of those: while no helper was busy,
     * and while so many were that one must have been its own. */
    uint32_t naps;
    uint32_t unhelped_naps;
    uint32_t helped_naps;
};

/* Tickets that the same rules would hold back. If the first cannot start, the
 * rest are passed over with it. */
struct aka_lane {
    struct aka_link link;
    struct aka_link tickets; /* roughly in order of arrival */
    struct aka_heap_node *ranks;
    uint64_t key;
    uint32_t count;
    enum aka_hold hold;
    aka_us opened_us;
    aka_us started_us; /* when one last did, or 0 */
    aka_us joined_us;  /* the latest arrival */
};

/* Classes are counted by a part of their key, so that ever new ones need no
 * room. A collision can cost a request only its place in line. */
struct aka_bucket {
    struct aka_link members; /* that wait */
    uint32_t load;           /* in this gateway */
    uint32_t rounded;        /* in all, as its members' ranks have it */
};

/* What a request that has just ended still adds to its classes. */
struct aka_trace {
    aka_us ended_us;
    uint32_t weight;
    uint16_t buckets[AKA_LEVELS];
};

struct aka_bundle {
    struct aka_link link; /* in the queue's list, while it has a backlog */
    struct aka_link backlog;
    uint64_t path; /* of its latest request */
    uint32_t admitted;
    aka_us moved_us;
};

/* A request that this gateway has started. */
struct aka_run {
    struct aka_link link;
    struct aka_ticket *ticket;
    struct aka_need need;
    struct aka_cost cost; /* when it was last measured */
    uint64_t token;       /* with which it has claimed its slot */
    aka_us started_us;
    aka_us grown_us; /* its age when it last grew */
    aka_us overdue_us;
    int64_t start_kb;
    enum aka_hold probe; /* the hold that the guard let it pass */
    bool is_published;
    bool wants_cpu;
    bool is_settled; /* it is not expected to grow any more */
};

/* This gateway's own knowledge of a slot. */
struct aka_own_slot {
    struct aka_run run;
    aka_us measured_us;
    uint64_t host; /* of its latest request */
};

/* The running requests of all gateways, but for the brief ones. */
struct aka_survey {
    struct aka_run_tally
        tally;      /* by route, application, sender, rule and backend */
    aka_us hung_us; /* when a doubtful one last began to hang */
    uint32_t version;
    uint32_t running;
    uint32_t doubtful;
    uint32_t local;
    uint32_t runnable;
    uint32_t runnable_overdue;
    uint32_t helped; /* a helper may work for them */
    uint32_t asleep; /* of those */
    uint32_t asleep_overdue;
    uint32_t starting;
    uint32_t young;
    uint32_t limited; /* they count toward the limit of the CPUs */
    int64_t limited_ms;
    int64_t cpu_permille;
    int64_t used_kb;
    int64_t swap_kb;
    int64_t expected_kb; /* that they are yet to take */
    int64_t doubt_kb;    /* that the young may take beyond that */
    uint64_t backends[AKA_BACKENDS];
    uint32_t backend_count;
};

struct aka_queue {
    struct aka_queue_options options;
    struct aka_shared *shared;
    struct aka_shared_gateway *own;
    uint32_t others[AKA_GATEWAYS_MAX]; /* the indexes of the other gateways */
    uint32_t other_count;

    struct aka_link tickets; /* that wait, in order of arrival */
    struct aka_link *cursor; /* the next of those to be looked at again */
    struct aka_heap_node *deadlines;
    struct aka_link lanes;
    struct aka_link bundles;
    struct aka_link runs;
    uint64_t serial;
    uint32_t waiting;
    uint32_t spared; /* of those */
    uint32_t brief;  /* running, and not published */
    uint32_t offered_slot;
    uint32_t last_slots[256]; /* of hosts, by a part of their key */

    aka_us due_us;
    aka_us reviewed_us;
    aka_us started_us; /* one that a limit had held last did */
    aka_us left_us;    /* a client last gave up waiting */
    aka_us give_up_us; /* how long such clients had waited */
    aka_us yielded_us; /* since when, or 0 */
    uint32_t yielded_starts;

    struct aka_allowance allowance;
    int64_t child_kb;

    struct aka_survey survey;
    struct aka_lane lane_table[AKA_LANES];
    struct aka_bundle bundle_table[AKA_BUNDLES];
    struct aka_bucket buckets[AKA_BUCKETS];
    struct aka_trace traces[AKA_TRACES]; /* a ring */
    uint32_t first_trace;
    uint32_t trace_count;
    struct aka_own_slot own_slots[];
};

static inline struct aka_slot *aka_slot_at(const struct aka_queue *queue,
                                           uint32_t slot)
{
    return &queue->options.slots.slots[slot];
}

static inline struct aka_usage *aka_usage_at(const struct aka_queue *queue,
                                             uint32_t slot)
{
    return &aka_slot_at(queue, slot)->usage;
}

static inline uint32_t aka_running(const struct aka_queue *queue, uint64_t key)
{
    return aka_tally_of(&queue->survey.tally, key).running;
}

static inline struct aka_ticket *aka_lane_first(const struct aka_lane *lane)
{
    return AKA_CONTAINER_OF(lane->ranks, struct aka_ticket, rank);
}

/* route.c */
struct aka_classes aka_routes_classify(const struct aka_queue *queue,
                                       const struct aka_request *request,
                                       aka_us now_us);
struct aka_need aka_routes_need(const struct aka_queue *queue,
                                const struct aka_classes *classes);
void aka_routes_note_progress(const struct aka_queue *queue,
                              const struct aka_run *run, aka_us now_us);
void aka_routes_note_end(const struct aka_queue *queue,
                         const struct aka_run *run, aka_us now_us);
bool aka_need_is_quick(const struct aka_need *need);

/* Most of its route's requests are brief, as behind a page cache. The rest
 * cannot be told from them, so the limits of load treat them as exceptions. */
bool aka_need_is_cached(const struct aka_need *need);

/* Small, and over before a first measurement would be due. */
bool aka_need_is_brief(const struct aka_need *need);

/* The age at which a request has run far longer than is usual. */
aka_us aka_need_overdue_us(const struct aka_need *need);

/* order.c */
void aka_order_add(struct aka_queue *queue, struct aka_ticket *ticket,
                   aka_us now_us);

/* Gives it the full weight of a request that runs. */
void aka_order_note_start(struct aka_queue *queue, struct aka_ticket *ticket,
                          const struct aka_need *need);

/* Takes it out of its lane. It counts toward its classes until the second. */
void aka_order_remove(struct aka_ticket *ticket);
void aka_order_uncount(struct aka_queue *queue, struct aka_ticket *ticket);

/* Has a ticket that has run count for a while yet, and ends that for others. */
void aka_order_leave_trace(struct aka_queue *queue, struct aka_ticket *ticket,
                           aka_us now_us);
void aka_order_fade(struct aka_queue *queue, aka_us now_us);

/* Brings a waiting ticket's weight, rank and lane up to date. Returns whether
 * it has changed lanes. */
bool aka_order_review(struct aka_queue *queue, struct aka_ticket *ticket,
                      aka_us now_us);
enum aka_tier aka_order_tier(const struct aka_ticket *ticket);
bool aka_order_is_late(const struct aka_queue *queue,
                       const struct aka_ticket *ticket, aka_us now_us);

/* The exact sum of the loads of those classes, in all gateways. */
int64_t aka_order_sum(const struct aka_queue *queue,
                      const struct aka_classes *classes);

/* bids.c */
struct aka_bid aka_bid_of(const struct aka_ticket *ticket, enum aka_tier tier);
void aka_bids_find_others(struct aka_queue *queue, aka_us now_us);
void aka_bids_publish(struct aka_queue *queue, const struct aka_bid *bids,
                      uint32_t count, aka_us now_us);

/* Whether to leave the vacancy to another gateway, which it then wakes. */
bool aka_bids_yield(struct aka_queue *queue, const struct aka_bid *own,
                    const struct aka_vacancy *vacancy, aka_us now_us);
void aka_bids_wake_yielders(const struct aka_queue *queue);

/* bundle.c */
void aka_bundle_add(struct aka_queue *queue, struct aka_ticket *ticket,
                    uint64_t connection, aka_us now_us);
void aka_bundle_remove(struct aka_ticket *ticket);

/* `vacancy` is NULL unless no other ticket can use it. Returns whether any
 * ticket has left a backlog. */
bool aka_bundles_release(struct aka_queue *queue,
                         const struct aka_vacancy *vacancy, aka_us now_us);

/* admit.c */
enum aka_hold aka_admit(struct aka_queue *queue, const struct aka_bid *bid,
                        const struct aka_vacancy *vacancy, aka_us now_us);
uint64_t aka_admit_lane_key(const struct aka_queue *queue,
                            const struct aka_ticket *ticket,
                            const struct aka_need *need, aka_us now_us);
void aka_admit_note_end(const struct aka_queue *queue,
                        const struct aka_run *run, aka_us now_us);
bool aka_may_be_awaited(const struct aka_queue *queue, bool is_local);
bool aka_route_is_suspect(const struct aka_queue *queue,
                          const struct aka_need *need, aka_us now_us);
bool aka_route_is_stuck(const struct aka_queue *queue,
                        const struct aka_need *need, aka_us now_us);

/* The ticket of a held lane that may start all the same, or NULL. */
struct aka_ticket *aka_guard_probe(struct aka_queue *queue,
                                   const struct aka_lane *lane,
                                   const struct aka_vacancy *vacancy,
                                   aka_us now_us);

/* load.c */
void aka_load_sample(struct aka_queue *queue, aka_us now_us);
void aka_load_note_start(const struct aka_queue *queue,
                         const struct aka_need *need, aka_us now_us);
enum aka_hold aka_load_admit(const struct aka_queue *queue,
                             const struct aka_need *need, aka_us now_us);

/* How much of one CPU such a request wants, on average over its time. */
uint32_t aka_load_permille(const struct aka_need *need);
bool aka_load_is_costly(const struct aka_need *need);
bool aka_load_is_helped(const struct aka_need *need);

/* Whether another worker would get no more of such requests done. */
bool aka_load_is_limit(const struct aka_queue *queue,
                       const struct aka_need *need);

/* memory.c */
int64_t aka_child_size_kb(const struct aka_usage *usage);
int64_t aka_child_reusable_kb(const struct aka_queue *queue, uint32_t slot);
enum aka_hold aka_memory_admit(const struct aka_queue *queue,
                               const struct aka_need *need, uint32_t slot);
bool aka_memory_is_contested(const struct aka_queue *queue,
                             const struct aka_need *need);
void aka_memory_renew(struct aka_queue *queue, aka_us now_us);

/* run.c */
uint64_t aka_run_claim(struct aka_queue *queue, uint32_t slot);
void aka_run_start(struct aka_queue *queue, struct aka_ticket *ticket,
                   uint64_t token, enum aka_hold probe, aka_us now_us);
void aka_run_learn(struct aka_queue *queue, struct aka_run *run, aka_us now_us);
void aka_run_end(struct aka_queue *queue, struct aka_run *run);

/* Measures those that are due, and returns when the next one is. */
aka_us aka_runs_follow(struct aka_queue *queue, aka_us now_us);
void aka_runs_survey(struct aka_queue *queue, aka_us now_us);

/* Surveys them if any has changed since. */
void aka_runs_refresh(struct aka_queue *queue, aka_us now_us);

/* dispatch.c */
bool aka_is_oldest_turn(const struct aka_queue *queue);

/* queue.c */
void aka_ticket_leave_line(struct aka_queue *queue, struct aka_ticket *ticket);
void aka_tickets_expire(struct aka_queue *queue, aka_us now_us);

#endif
