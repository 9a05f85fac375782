/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps the order across gateways. Each publishes the requests that it would
 * start next, and leaves a child alone if another's should have it. */
#include "queue/private.h"

/* Sums this close are equal, as handing a child over costs a wake-up. */
#define MARGIN 16

struct aka_bid aka_bid_of(const struct aka_ticket *ticket, enum aka_tier tier)
{
    return (struct aka_bid){
        .classes = ticket->classes,
        .arrived_us = ticket->arrived_us,
        .rule = ticket->rule.id,
        .max_running = ticket->rule.max_running,
        .tier = (uint8_t)tier,
        .is_local = ticket->is_local,
        .is_limited = ticket->lane->hold != AKA_HOLD_WORKERS,
    };
}

void aka_bids_find_others(struct aka_queue *queue, aka_us now_us)
{
    struct aka_shared *shared = queue->shared;
    uint32_t used = AKA_LOAD(&shared->gateways_used);

    if (used <= queue->options.gateway) {
        AKA_STORE(&shared->gateways_used, queue->options.gateway + 1);
    }
    AKA_STORE(&queue->own->beat_us, now_us);
    queue->other_count = 0;
    for (uint32_t other = 0; other < used && other < AKA_GATEWAYS_MAX;
         other++) {
        if (other != queue->options.gateway
            && aka_since(AKA_LOAD(&shared->gateways[other].beat_us), now_us)
                   < 2 * PATIENCE_US) {
            queue->others[queue->other_count++] = other;
        }
    }
}

void aka_bids_publish(struct aka_queue *queue, const struct aka_bid *bids,
                      uint32_t count, aka_us now_us)
{
    for (uint32_t i = 0; i < count; i++) {
        AKA_WRITE(queue->own->bids[i], &bids[i]);
    }
    if (count > 0 || AKA_LOAD(&queue->own->bid_count) > 0) {
        AKA_STORE(&queue->own->bid_us, now_us);
        AKA_STORE(&queue->own->yielded,
                  queue->yielded_us ? queue->yielded_starts + 1 : 0);
        AKA_STORE(&queue->own->bid_count, count);
    }
}

static bool goes_first(const struct aka_queue *queue, const struct aka_bid *bid,
                       const struct aka_bid *own, aka_us now_us)
{
    aka_us waited_us = aka_since(bid->arrived_us, now_us);
    int64_t sum;
    int64_t own_sum;

    /* Where workers come free that often, it will get one by itself. */
    if (waited_us < BRIEF_US / 10 || bid->tier > own->tier
        || (bid->tier == AKA_TIER_OLDEST && !aka_is_oldest_turn(queue))) {
        return false;
    }
    if (bid->tier < own->tier) {
        return true;
    }
    sum = aka_order_sum(queue, &bid->classes);
    own_sum = aka_order_sum(queue, &own->classes);
    if (own->tier != AKA_TIER_OLDEST
        && llabs(sum - own_sum) > own_sum / MARGIN) {
        return sum < own_sum;
    }
    return waited_us > now_us - own->arrived_us + QUICK_US / 2;
}

/* How many of that gateway's requests should start before `own`. One that waits
 * under a limit counts for all the free children, as they are not what it
 * lacks.
 */
static uint32_t count_ahead(struct aka_queue *queue,
                            const struct aka_shared_gateway *other,
                            const struct aka_bid *own,
                            const struct aka_vacancy *vacancy, aka_us now_us)
{
    uint32_t count = AKA_LOAD(&other->bid_count);
    uint32_t ahead = 0;

    /* One that has itself yielded has passed, or all might wait for another. */
    if (count == 0 || aka_since(AKA_LOAD(&other->bid_us), now_us) >= QUICK_US
        || AKA_LOAD(&other->yielded) == AKA_LOAD(&queue->shared->starts) + 1) {
        return 0;
    }
    for (uint32_t i = 0; i < count && i < AKA_BIDS; i++) {
        struct aka_bid bid;

        AKA_READ(&bid, other->bids[i]);
        if (goes_first(queue, &bid, own, now_us)
            && aka_admit(queue, &bid, vacancy, now_us) == AKA_HOLD_NONE) {
            ahead += bid.is_limited && own->is_limited ? vacancy->free : 1;
        }
    }
    return ahead;
}

/* A gateway that does not take what is left to it is not waited for long. */
bool aka_bids_yield(struct aka_queue *queue, const struct aka_bid *own,
                    const struct aka_vacancy *vacancy, aka_us now_us)
{
    uint32_t starts = AKA_LOAD(&queue->shared->starts);
    bool is_same = queue->yielded_us && queue->yielded_starts == starts;
    uint32_t ahead = 0;

    for (uint32_t i = 0; i < queue->other_count; i++) {
        ahead += count_ahead(queue, &queue->shared->gateways[queue->others[i]],
                             own, vacancy, now_us);
    }
    if (ahead == 0 || ahead < vacancy->free
        || (is_same && now_us - queue->yielded_us >= 2 * BRIEF_US)) {
        queue->yielded_us = 0;
        return false;
    }
    if (!is_same) {
        queue->yielded_us = now_us;
        queue->yielded_starts = starts;
        queue->options.host->wake();
    }
    return true;
}

void aka_bids_wake_yielders(const struct aka_queue *queue)
{
    for (uint32_t i = 0; i < queue->other_count; i++) {
        if (AKA_LOAD(&queue->shared->gateways[queue->others[i]].yielded)) {
            queue->options.host->wake();
            return;
        }
    }
}
