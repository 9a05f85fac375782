/* SPDX-License-Identifier: Apache-2.0 */
/* Gives free children to the tickets that should have them. Finding the next
 * looks at the first of each lane, and never at those behind. */
#include "queue/private.h"

/* What is learned of a route reaches its waiting tickets this many at a tick.
 */
#define REVIEWS 16

/* The oldest request has its turn above this, which pays for any one. */
#define FULL_CREDIT ((OLDEST_PART - 1) * PATIENCE_US / AKA_MS)

struct choice {
    struct aka_ticket *ticket;
    enum aka_tier tier;
    enum aka_hold probe;
};

static void review_some(struct aka_queue *queue, aka_us now_us)
{
    for (uint32_t i = 0; i < REVIEWS && i < queue->waiting; i++) {
        struct aka_ticket *ticket;

        if (queue->cursor == &queue->tickets) {
            queue->cursor = queue->tickets.next;
        }
        ticket = (struct aka_ticket *)queue->cursor;
        queue->cursor = queue->cursor->next;
        if (ticket->state == AKA_TICKET_WAITING) {
            aka_order_review(queue, ticket, now_us);
        }
    }
}

static void tick(struct aka_queue *queue, aka_us now_us)
{
    aka_us due_us = aka_runs_follow(queue, now_us);

    aka_bids_find_others(queue, now_us);
    aka_runs_survey(queue, now_us);
    if (now_us - queue->reviewed_us >= QUICK_US) {
        queue->reviewed_us = now_us;
        aka_memory_renew(queue, now_us);
    }
    aka_load_sample(queue, now_us);
    aka_tickets_expire(queue, now_us);
    aka_order_fade(queue, now_us);
    review_some(queue, now_us);
    queue->due_us = aka_clamp(queue->waiting ? now_us : due_us,
                              now_us + BRIEF_US, now_us + PATIENCE_US / 2);
}

static enum aka_tier tier_of(const struct aka_queue *queue,
                             const struct aka_ticket *ticket)
{
    enum aka_tier tier = aka_order_tier(ticket);

    return tier == AKA_TIER_NORMAL
                   && aka_may_be_awaited(queue, ticket->is_local)
               ? AKA_TIER_AWAITED
               : tier;
}

bool aka_is_oldest_turn(const struct aka_queue *queue)
{
    return AKA_LOAD(&queue->shared->credit) > FULL_CREDIT;
}

/* The oldest's turn is not for those that the operator has put last, nor for
 * GETs whose clients have given up. */
static struct choice first_of(const struct aka_queue *queue,
                              const struct aka_lane *lane, bool is_oldest_turn)
{
    struct aka_ticket *first = aka_lane_first(lane);
    enum aka_tier tier = tier_of(queue, first);

    if (is_oldest_turn
        && (tier == AKA_TIER_NORMAL || tier == AKA_TIER_FIRST
            || (tier == AKA_TIER_GONE && !first->is_safe))) {
        return (struct choice){
            AKA_CONTAINER_OF(lane->tickets.next, struct aka_ticket, lane_link),
            AKA_TIER_OLDEST, AKA_HOLD_NONE};
    }
    return (struct choice){first, tier, AKA_HOLD_NONE};
}

static bool precedes(const struct choice *a, const struct choice *b)
{
    if (!b->ticket || a->tier != b->tier) {
        return !b->ticket || a->tier < b->tier;
    }
    return a->tier == AKA_TIER_OLDEST
               ? a->ticket->rank.tie < b->ticket->rank.tie
               : aka_heap_precedes(&a->ticket->rank, &b->ticket->rank);
}

/* A ticket that is held and no longer belongs in the lane moves on, so that it
 * holds up nobody unlike it. */
static struct choice choose_in(struct aka_queue *queue, struct aka_lane *lane,
                               const struct aka_vacancy *vacancy,
                               bool *has_moved, aka_us now_us)
{
    bool is_oldest_turn = aka_is_oldest_turn(queue);

    while (lane->count > 0) {
        struct choice choice = first_of(queue, lane, is_oldest_turn);
        struct aka_bid bid = aka_bid_of(choice.ticket, choice.tier);
        enum aka_hold hold = aka_admit(queue, &bid, vacancy, now_us);

        if (choice.ticket->is_late
            != aka_order_is_late(queue, choice.ticket, now_us)) {
            aka_order_review(queue, choice.ticket, now_us);
            *has_moved = true;
            continue;
        }
        if (hold == AKA_HOLD_NONE) {
            return choice;
        }
        if (choice.tier == AKA_TIER_OLDEST) {
            is_oldest_turn = false;
            continue;
        }
        if (!aka_order_review(queue, choice.ticket, now_us)) {
            lane->hold = hold;
            choice.ticket = aka_guard_probe(queue, lane, vacancy, now_us);
            choice.probe = hold;
            return choice;
        }
        *has_moved = true;
    }
    return (struct choice){0};
}

static struct choice choose(struct aka_queue *queue,
                            const struct aka_vacancy *vacancy, aka_us now_us)
{
    struct choice best = {0};
    bool has_moved = false;

    queue->offered_slot = vacancy->slot;
    for (int pass = 0; pass == 0 || (pass == 1 && has_moved); pass++) {
        best = (struct choice){0};
        AKA_EACH (aka_lane, lane, &queue->lanes) {
            struct choice choice =
                choose_in(queue, lane, vacancy, &has_moved, now_us);

            if (choice.ticket && precedes(&choice, &best)) {
                best = choice;
            }
        }
    }
    return best;
}

/* Whatever had held its lane has let one through. */
static void note_start(struct aka_queue *queue, const struct choice *choice,
                       aka_us now_us)
{
    struct aka_lane *lane = choice->ticket->lane;
    struct aka_stall *stall = &queue->shared->stalls[lane->hold];
    int64_t credit = AKA_LOAD(&queue->shared->credit);
    int64_t weight = choice->ticket->weight;

    /* One whose client has left weighs nothing, and pays dearly for a turn. */
    if (choice->ticket->is_gone) {
        weight = choice->tier == AKA_TIER_OLDEST ? PATIENCE_US / AKA_MS : 0;
    }
    credit +=
        choice->tier == AKA_TIER_OLDEST ? (1 - OLDEST_PART) * weight : weight;
    AKA_STORE(
        &queue->shared->credit,
        (uint32_t)aka_clamp(credit, 0, FULL_CREDIT + PATIENCE_US / AKA_MS));
    AKA_ADD(&queue->shared->starts, 1);
    if (lane->hold != AKA_HOLD_WORKERS) {
        queue->started_us = now_us;
        AKA_STORE(&stall->moved_us, now_us);
        AKA_ADD(&stall->probes, choice->probe != AKA_HOLD_NONE);
    }
    lane->started_us = now_us;
}

/* A child has to set up TLS for each host that is new to it. So a request goes
 * to the one that its host had last, if that is free. But one that grows was
 * admitted for the heap that the offered child has. */
static bool claim(struct aka_queue *queue, const struct aka_ticket *ticket,
                  const struct aka_need *need, uint32_t *slot)
{
    uint64_t host = ticket->classes.host;
    uint32_t *last = &queue->last_slots[host % AKA_COUNT_OF(queue->last_slots)];

    if (queue->own_slots[*slot].host != host
        && queue->own_slots[*last].host == host
        && need->usual.growth_kb < SMALL_KB
        && queue->options.host->claim(*last)) {
        *slot = *last;
    }
    else if (!queue->options.host->claim(*slot)) {
        return false;
    }
    *last = *slot;
    queue->own_slots[*slot].host = host;
    return true;
}

static void start(struct aka_queue *queue, const struct choice *choice,
                  const struct aka_need *need, uint32_t slot, aka_us now_us)
{
    struct aka_ticket *ticket = choice->ticket;
    uint64_t token;

    if (!claim(queue, ticket, need, &slot)) {
        return;
    }
    token = aka_run_claim(queue, slot);
    if (!queue->options.host->start(ticket, slot)) {
        return;
    }
    aka_order_note_start(queue, ticket, need);
    note_start(queue, choice, now_us);
    aka_ticket_leave_line(queue, ticket);

    /* A child may be seen to be free before its answer is read. */
    if (queue->own_slots[slot].run.ticket) {
        aka_queue_finish(queue, queue->own_slots[slot].run.ticket, now_us);
    }
    ticket->slot = slot;
    ticket->state = AKA_TICKET_RUNNING;
    aka_run_start(queue, ticket, token, choice->probe, now_us);
    queue->due_us = aka_min(queue->due_us, now_us + BRIEF_US);
}

/* Under a rule's cap or near the memory budget, two gateways could both take
 * the last place. So only one at a time looks again and starts its request. The
 * lock lapses when its holder would be taken for dead. */
static bool start_alone(struct aka_queue *queue, const struct choice *choice,
                        const struct aka_need *need,
                        const struct aka_vacancy *vacancy, aka_us now_us)
{
    struct aka_bid bid = aka_bid_of(choice->ticket, choice->tier);
    enum aka_hold hold;
    bool may_start;

    if (!aka_elect(&queue->shared->starting_us, 2 * PATIENCE_US, now_us)) {
        return false;
    }
    hold = aka_admit(queue, &bid, vacancy, now_us);
    may_start =
        hold == AKA_HOLD_NONE || (choice->probe && hold != AKA_HOLD_RULE);
    if (may_start) {
        start(queue, choice, need, vacancy->slot, now_us);
    }
    atomic_store(&queue->shared->starting_us, 0);
    return may_start;
}

/* Returns false if no more can start for now. */
static bool start_next(struct aka_queue *queue,
                       const struct aka_vacancy *vacancy, aka_us now_us)
{
    struct choice choice = choose(queue, vacancy, now_us);
    struct aka_bid bid;
    struct aka_need need;

    if (!choice.ticket) {
        queue->yielded_us = 0;
        return aka_bundles_release(queue, vacancy, now_us);
    }
    bid = aka_bid_of(choice.ticket, choice.tier);
    if (aka_bids_yield(queue, &bid, vacancy, now_us)) {
        return false;
    }
    need = aka_routes_need(queue, &choice.ticket->classes);
    if (bid.max_running || aka_memory_is_contested(queue, &need)) {
        return start_alone(queue, &choice, &need, vacancy, now_us);
    }
    start(queue, &choice, &need, vacancy->slot, now_us);
    return true;
}

/* With no child free, only an operator's rule would hold a request longer. */
static void note_full_pool(struct aka_queue *queue, aka_us now_us)
{
    AKA_EACH (aka_lane, lane, &queue->lanes) {
        const struct aka_stall *stall = &queue->shared->stalls[lane->hold];

        if (lane->hold != AKA_HOLD_RULE
            && aka_since(AKA_LOAD(&stall->held_us), now_us) >= QUICK_US) {
            lane->hold = AKA_HOLD_WORKERS;
        }
    }
}

/* The oldest request, and the first of as many lanes as there is room for. */
static void publish_bids(struct aka_queue *queue, aka_us now_us)
{
    struct choice best[AKA_BIDS];
    struct choice oldest = {0};
    struct aka_bid bids[AKA_BIDS];
    uint32_t count = 0;

    AKA_EACH (aka_lane, lane, &queue->lanes) {
        struct choice choice = first_of(queue, lane, true);
        uint32_t i = count;

        if (choice.tier == AKA_TIER_OLDEST && precedes(&choice, &oldest)) {
            oldest = choice;
        }
        choice = first_of(queue, lane, false);
        for (; i > 0 && precedes(&choice, &best[i - 1]); i--) {
            best[i] = best[i - 1];
        }
        best[i] = choice;
        count += count < AKA_BIDS - 1;
    }
    if (oldest.ticket) {
        best[count++] = oldest;
    }
    for (uint32_t i = 0; i < count; i++) {
        bids[i] = aka_bid_of(best[i].ticket, best[i].tier);
    }
    aka_bids_publish(queue, bids, count, now_us);
}

void aka_queue_dispatch(struct aka_queue *queue, aka_us now_us)
{
    uint32_t waiting;
    struct aka_vacancy vacancy;
    bool has_vacancy = true;

    if (now_us >= queue->due_us) {
        tick(queue, now_us);
    }
    aka_bundles_release(queue, NULL, now_us);
    waiting = queue->waiting;
    while (queue->waiting > 0
           && (has_vacancy = queue->options.host->find_vacancy(&vacancy))
           && start_next(queue, &vacancy, now_us)) {
    }
    if (!has_vacancy || queue->waiting == 0) {
        queue->yielded_us = 0;
    }
    note_full_pool(queue, now_us);
    if (queue->other_count > 0) {
        publish_bids(queue, now_us);
        if (has_vacancy && queue->waiting < waiting) {
            aka_bids_wake_yielders(queue);
        }
    }
}
