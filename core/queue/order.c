/* SPDX-License-Identifier: Apache-2.0 */
/* The next request is the one that has least in common with those that wait,
 * run or have just ended. Each request adds its weight to the load of each of
 * its classes, and its rank is the sum of those loads.
 *
 * An arrival changes the sum of every request that it shares a class with. So
 * ranks use loads that are rounded to a power of two, and a class's members are
 * ranked anew only when its load has doubled or halved. That takes as many
 * arrivals or ends as it has members, so each pays for a constant number. */
#include "queue/private.h"

#define TIER_SHIFT 48

static uint32_t bucket_at(const struct aka_classes *classes, unsigned level)
{
    return (uint32_t)(classes->keys[level] % AKA_BUCKETS);
}

static int64_t load_of(const struct aka_queue *queue, uint32_t bucket)
{
    int64_t load = queue->buckets[bucket].load;

    for (uint32_t i = 0; i < queue->other_count; i++) {
        load +=
            AKA_LOAD(&queue->shared->gateways[queue->others[i]].loads[bucket]);
    }
    return aka_min(load, INT32_MAX);
}

int64_t aka_order_sum(const struct aka_queue *queue,
                      const struct aka_classes *classes)
{
    int64_t sum = 0;

    for (unsigned level = 0; level < AKA_LEVELS; level++) {
        sum += load_of(queue, bucket_at(classes, level));
    }
    return sum;
}

enum aka_tier aka_order_tier(const struct aka_ticket *ticket)
{
    if (ticket->refusal) {
        return AKA_TIER_REFUSED;
    }
    if (ticket->is_gone) {
        return AKA_TIER_GONE;
    }
    return ticket->is_late ? AKA_TIER_LATE
                           : AKA_TIER_NORMAL + ticket->rule.rank;
}

/* While clients give up, the oldest requests are those about to be given up,
 * and a pool that served them would do nothing of use. One that has outstayed
 * the others has a more patient client. */
bool aka_order_is_late(const struct aka_queue *queue,
                       const struct aka_ticket *ticket, aka_us now_us)
{
    aka_us left_us = queue->give_up_us - (now_us - ticket->arrived_us);
    struct aka_need need;

    if (aka_since(queue->left_us, now_us) >= 2 * PATIENCE_US
        || left_us < -QUICK_US || left_us > queue->give_up_us / 2) {
        return false;
    }
    need = aka_routes_need(queue, &ticket->classes);
    return left_us < (aka_us)need.usual.time_us * 3 / 2;
}

static int64_t rank_of(const struct aka_queue *queue,
                       const struct aka_ticket *ticket)
{
    int64_t rank = (int64_t)aka_order_tier(ticket) << TIER_SHIFT;

    for (unsigned level = 0; level < AKA_LEVELS; level++) {
        rank += queue->buckets[bucket_at(&ticket->classes, level)].rounded;
    }
    return rank;
}

static void rank_anew(const struct aka_queue *queue, struct aka_ticket *ticket)
{
    int64_t rank = rank_of(queue, ticket);

    if (rank != ticket->rank.key) {
        aka_heap_remove(&ticket->lane->ranks, &ticket->rank);
        ticket->rank.key = rank;
        aka_heap_add(&ticket->lane->ranks, &ticket->rank);
    }
}

static void round_load(struct aka_queue *queue, uint32_t index)
{
    struct aka_bucket *bucket = &queue->buckets[index];
    int64_t load = aka_max(load_of(queue, index), 1);

    if (!aka_list_is_empty(&bucket->members)
        && load < 2 * (int64_t)bucket->rounded && 2 * load > bucket->rounded) {
        return;
    }
    load = (int64_t)1 << (63 - __builtin_clzll((uint64_t)(load + load / 2)));
    bucket->rounded = (uint32_t)load;
    AKA_EACH (aka_membership, member, &bucket->members) {
        rank_anew(queue, AKA_CONTAINER_OF(member - member->level,
                                          struct aka_ticket, memberships));
    }
}

static void add_load(struct aka_queue *queue, uint32_t index, int64_t change)
{
    struct aka_bucket *bucket = &queue->buckets[index];

    bucket->load += (uint32_t)change;
    AKA_STORE(&queue->own->loads[index], bucket->load);
    if (!aka_list_is_empty(&bucket->members) || change >= 0) {
        round_load(queue, index);
    }
}

static void set_weight(struct aka_queue *queue, struct aka_ticket *ticket,
                       uint32_t weight)
{
    for (unsigned level = 0; level < AKA_LEVELS; level++) {
        add_load(queue, bucket_at(&ticket->classes, level),
                 (int64_t)weight - ticket->weight);
    }
    ticket->weight = weight;
}

/* The milliseconds that it is expected to take, up to a second. So a page's
 * many files weigh less than a few searches, and one export is no flood. */
static uint32_t weight_of(const struct aka_ticket *ticket,
                          const struct aka_need *need, uint32_t part)
{
    aka_us time_us = need->is_timed ? need->usual.time_us : QUICK_US;

    if (ticket->is_gone || ticket->refusal) {
        return 0;
    }
    return (uint32_t)(1 + aka_min(time_us, PATIENCE_US) / part / AKA_MS);
}

/* With no lane left, tickets share the last, and may wait for its first. */
static struct aka_lane *lane_for(struct aka_queue *queue, uint64_t key,
                                 aka_us now_us)
{
    struct aka_lane *lane = queue->lane_table;

    AKA_EACH (aka_lane, open, &queue->lanes) {
        if (open->key == key) {
            return open;
        }
    }
    while (lane->count > 0 && lane < &queue->lane_table[AKA_LANES - 1]) {
        lane++;
    }
    if (lane->count == 0) {
        *lane = (struct aka_lane){
            .key = key, .hold = AKA_HOLD_WORKERS, .opened_us = now_us};
        aka_list_init(&lane->tickets);
        aka_link_before(&queue->lanes, &lane->link);
    }
    return lane;
}

/* Tickets change lanes one after another, starting from anywhere in the queue.
 * So the one that arrived just before is the best guide to a ticket's place. */
static struct aka_link *place_in(const struct aka_queue *queue,
                                 struct aka_lane *lane,
                                 const struct aka_ticket *ticket)
{
    const struct aka_ticket *before =
        (struct aka_ticket *)ticket->link.previous;
    struct aka_link *first = lane->tickets.next;

    if (ticket->link.previous != &queue->tickets && before->lane == lane) {
        return before->lane_link.next;
    }
    return lane->count > 0
                   && ticket->rank.tie < AKA_CONTAINER_OF(first,
                                                          struct aka_ticket,
                                                          lane_link)
                                             ->rank.tie
               ? first
               : &lane->tickets;
}

static void join_lane(const struct aka_queue *queue, struct aka_lane *lane,
                      struct aka_ticket *ticket)
{
    aka_link_before(place_in(queue, lane, ticket), &ticket->lane_link);
    aka_heap_add(&lane->ranks, &ticket->rank);
    ticket->lane = lane;
    lane->count++;
    lane->joined_us = aka_max(lane->joined_us, ticket->arrived_us);
}

static void leave_lane(struct aka_ticket *ticket)
{
    struct aka_lane *lane = ticket->lane;

    aka_heap_remove(&lane->ranks, &ticket->rank);
    aka_unlink(&ticket->lane_link);
    if (--lane->count == 0) {
        aka_unlink(&lane->link);
    }
    ticket->lane = NULL;
}

void aka_order_add(struct aka_queue *queue, struct aka_ticket *ticket,
                   aka_us now_us)
{
    struct aka_need need = aka_routes_need(queue, &ticket->classes);

    set_weight(queue, ticket, weight_of(ticket, &need, WAITING_PART));
    for (unsigned level = 0; level < AKA_LEVELS; level++) {
        struct aka_membership *member = &ticket->memberships[level];

        member->level = (uint8_t)level;
        aka_link_before(
            &queue->buckets[bucket_at(&ticket->classes, level)].members,
            &member->link);
    }
    ticket->state = AKA_TICKET_WAITING;
    ticket->rank.key = rank_of(queue, ticket);
    join_lane(queue,
              lane_for(queue, aka_admit_lane_key(queue, ticket, &need, now_us),
                       now_us),
              ticket);
}

void aka_order_note_start(struct aka_queue *queue, struct aka_ticket *ticket,
                          const struct aka_need *need)
{
    uint32_t weight = weight_of(ticket, need, 1);

    if (weight != ticket->weight) {
        set_weight(queue, ticket, weight);
    }
}

void aka_order_remove(struct aka_ticket *ticket)
{
    for (unsigned level = 0; level < AKA_LEVELS; level++) {
        aka_unlink(&ticket->memberships[level].link);
    }
    leave_lane(ticket);
}

void aka_order_uncount(struct aka_queue *queue, struct aka_ticket *ticket)
{
    if (ticket->weight) {
        set_weight(queue, ticket, 0);
    }
}

static void drop_trace(struct aka_queue *queue)
{
    const struct aka_trace *trace = &queue->traces[queue->first_trace];

    for (unsigned level = 0; level < AKA_LEVELS; level++) {
        add_load(queue, trace->buckets[level], -(int64_t)trace->weight);
    }
    queue->first_trace = (queue->first_trace + 1) % AKA_TRACES;
    queue->trace_count--;
}

/* Otherwise a few clients that ask again at once would always look light, and
 * could keep every worker to themselves. */
void aka_order_leave_trace(struct aka_queue *queue, struct aka_ticket *ticket,
                           aka_us now_us)
{
    struct aka_trace *trace;

    if (ticket->weight < BRIEF_US / AKA_MS) {
        return;
    }
    if (queue->trace_count == AKA_TRACES) {
        drop_trace(queue);
    }
    trace =
        &queue
             ->traces[(queue->first_trace + queue->trace_count++) % AKA_TRACES];
    trace->ended_us = now_us;
    trace->weight = ticket->weight;
    for (unsigned level = 0; level < AKA_LEVELS; level++) {
        trace->buckets[level] = (uint16_t)bucket_at(&ticket->classes, level);
    }
    ticket->weight = 0;
}

void aka_order_fade(struct aka_queue *queue, aka_us now_us)
{
    while (queue->trace_count > 0
           && now_us - queue->traces[queue->first_trace].ended_us >= TRACE_US) {
        drop_trace(queue);
    }
}

bool aka_order_review(struct aka_queue *queue, struct aka_ticket *ticket,
                      aka_us now_us)
{
    struct aka_need need = aka_routes_need(queue, &ticket->classes);
    struct aka_lane *lane;
    uint64_t key;

    ticket->is_late = aka_order_is_late(queue, ticket, now_us);
    key = aka_admit_lane_key(queue, ticket, &need, now_us);
    set_weight(queue, ticket, weight_of(ticket, &need, WAITING_PART));
    rank_anew(queue, ticket);
    if (key == ticket->lane->key) {
        return false;
    }
    lane = lane_for(queue, key, now_us);
    if (lane == ticket->lane) {
        return false;
    }
    lane->hold = lane->count > 0 ? lane->hold : ticket->lane->hold;
    leave_lane(ticket);
    join_lane(queue, lane, ticket);
    return true;
}
