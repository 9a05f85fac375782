/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a request may have a free worker: the operator's rule, the reserve
 * and the limits. The guard overrides the last two when nothing moves. */
#include "queue/private.h"

/* How many times longer the guard waits where a probe may well do harm. */
#define RELUCTANCE 8

/* Fewer than four workers cannot spare one. */
static uint32_t reserve_of(const struct aka_queue *queue)
{
    uint32_t workers = queue->options.workers;

    return workers < 4 ? 0 : (uint32_t)aka_clamp(workers / RESERVE_PART, 1, 4);
}

/* It has requests that may never end, and none has ended lately. An end since
 * they began to hang counts for longer: one script may serve long polls and
 * quick calls. */
bool aka_route_is_stuck(const struct aka_queue *queue,
                        const struct aka_need *need, aka_us now_us)
{
    struct aka_run_count route = aka_tally_of(&queue->survey.tally, need->key);
    bool is_mixed = route.hung_us && need->usual.ended_us > route.hung_us;

    if (need->usual.time_us >= ENDLESS_US) {
        return true;
    }
    return route.doubtful > 0
           && aka_since(need->usual.ended_us, now_us)
                  >= (is_mixed ? ENDLESS_US : aka_need_overdue_us(need));
}

static bool calls_itself(const struct aka_queue *queue, aka_us now_us)
{
    return aka_since(AKA_LOAD(&queue->shared->called_us), now_us) < ENDLESS_US;
}

/* A route does not wait for those calls if one of its requests has had time to
 * run from start to end since the last. */
static bool may_call(const struct aka_queue *queue, const struct aka_need *need,
                     aka_us now_us)
{
    return calls_itself(queue, now_us) && !aka_need_is_brief(need)
           && need->usual.ended_us - aka_need_overdue_us(need)
                  < AKA_LOAD(&queue->shared->called_us);
}

static bool is_from(const struct aka_classes *classes, uint64_t sender)
{
    return sender
           && (classes->senders[0] == sender || classes->senders[1] == sender);
}

/* Until one has ended, the supposed calls are tried one at a time. */
static bool is_call(const struct aka_queue *queue,
                    const struct aka_classes *classes, aka_us now_us)
{
    uint64_t caller = AKA_LOAD(&queue->shared->caller);

    return is_from(classes, caller)
           && (calls_itself(queue, now_us) || aka_running(queue, caller) == 0);
}

/* The workers that it must leave to requests that end. It leaves half as many
 * if several other routes of its application are in doubt, until it is seen to
 * end; or if it is slow, and quicker ones have lately had to wait for a worker.
 * On a site that calls itself, it leaves one for the calls. */
static uint32_t workers_to_leave(const struct aka_queue *queue,
                                 const struct aka_need *need, aka_us now_us)
{
    struct aka_run_count application =
        aka_tally_of(&queue->survey.tally, need->application);

    if (aka_route_is_stuck(queue, need, now_us)) {
        return reserve_of(queue);
    }
    if (application.hung >= OUTAGE_ROUTES
        && need->usual.ended_us < application.hung_us) {
        return reserve_of(queue) / 2;
    }
    if (may_call(queue, need, now_us)) {
        return 1;
    }
    return need->usual.time_us >= PATIENCE_US
                   && aka_since(AKA_LOAD(&queue->shared->crowded_us), now_us)
                          < ENDLESS_US
               ? reserve_of(queue) / 2
               : 0;
}

bool aka_route_is_suspect(const struct aka_queue *queue,
                          const struct aka_need *need, aka_us now_us)
{
    return workers_to_leave(queue, need, now_us) > 0;
}

/* The children from before a restart are not among the vacancy's, but their
 * requests may fill the rest of the pool. */
static bool is_last_spare(const struct aka_queue *queue,
                          const struct aka_vacancy *vacancy)
{
    return vacancy->will_grow && vacancy->free == 1
           && queue->survey.running + 1 < queue->options.workers;
}

/* Workers whose requests will end are as good as free. But a few of those may
 * be misjudged for a moment: a route's first request, which passes for one of
 * the other new routes, and one that another gateway has yet to publish. Until
 * the pool has grown, its last child is the reserve. */
static bool takes_reserve(const struct aka_queue *queue, uint32_t leave,
                          const struct aka_vacancy *vacancy)
{
    uint32_t doubtful = queue->survey.doubtful;
    uint32_t misjudged = vacancy->free > leave ? 0 : 1 + queue->other_count;

    return leave > 0
           && (doubtful + misjudged + leave >= queue->options.workers
               || (is_last_spare(queue, vacancy)
                   && doubtful + 1 >= vacancy->children));
}

/* Each request from elsewhere may be waiting for one from this machine. Any
 * more of those, as from a proxy in front, wait like the rest. */
bool aka_may_be_awaited(const struct aka_queue *queue, bool is_local)
{
    return is_local && 2 * queue->survey.local < queue->survey.running;
}

enum aka_hold aka_admit(struct aka_queue *queue, const struct aka_bid *bid,
                        const struct aka_vacancy *vacancy, aka_us now_us)
{
    struct aka_need need;
    enum aka_hold hold;

    if (bid->tier == AKA_TIER_REFUSED) {
        return AKA_HOLD_NONE;
    }
    need = aka_routes_need(queue, &bid->classes);
    if (bid->max_running || !aka_need_is_brief(&need)
        || queue->survey.doubtful > 0) {
        aka_runs_refresh(queue, now_us);
    }
    if (aka_may_be_awaited(queue, bid->is_local)) {
        return queue->survey.local == 0
                   ? AKA_HOLD_NONE
                   : aka_memory_admit(queue, &need, vacancy->slot);
    }
    if (bid->max_running && aka_running(queue, bid->rule) >= bid->max_running) {
        return AKA_HOLD_RULE;
    }
    if (takes_reserve(queue, workers_to_leave(queue, &need, now_us), vacancy)
        && !is_call(queue, &bid->classes, now_us)) {
        return AKA_HOLD_RESERVE;
    }
    hold = aka_load_admit(queue, &need, now_us);
    return hold ? hold : aka_memory_admit(queue, &need, vacancy->slot);
}

/* It has all that aka_admit() goes by, coarsely. */
uint64_t aka_admit_lane_key(const struct aka_queue *queue,
                            const struct aka_ticket *ticket,
                            const struct aka_need *need, aka_us now_us)
{
    uint32_t growth_kb = need->usual.growth_kb;
    uint64_t traits = aka_order_tier(ticket);

    if (ticket->refusal) {
        return traits;
    }
    traits = traits << 3 | workers_to_leave(queue, need, now_us);
    traits = traits << 2 | ((growth_kb >= SMALL_KB) + (growth_kb > DOUBT_KB));
    traits = traits << 2 | (aka_need_is_quick(need) + aka_need_is_brief(need));
    traits = traits << 1 | aka_load_is_costly(need);
    traits = traits << 1 | aka_load_is_helped(need);
    traits = traits << 1 | is_call(queue, &ticket->classes, now_us);
    traits = traits << 1 | ticket->is_local;
    traits = traits << 1 | (ticket->is_gone && ticket->is_safe);
    traits = traits << 32 | (ticket->rule.max_running ? ticket->rule.id : 0);
    return traits ^ need->usual.backend;
}

static int64_t count_held_by_reserve(const struct aka_queue *queue)
{
    int64_t count = 0;

    AKA_EACH (aka_lane, lane, &queue->lanes) {
        count += lane->hold == AKA_HOLD_RESERVE ? lane->count : 0;
    }
    AKA_STORE(&queue->own->held_by_reserve, (uint32_t)count);
    for (uint32_t i = 0; i < queue->other_count; i++) {
        const struct aka_shared_gateway *other =
            &queue->shared->gateways[queue->others[i]];

        count +=
            AKA_LOAD(&other->bid_count) ? AKA_LOAD(&other->held_by_reserve) : 0;
    }
    return count;
}

/* Those that are held are no flood if they are few, or if all of them came well
 * after those that hang, as quick calls do beside long polls. */
static bool may_be_quick(const struct aka_queue *queue, int64_t waiting,
                         aka_us now_us)
{
    const struct aka_stall *stall = &queue->shared->stalls[AKA_HOLD_RESERVE];
    aka_us held_us = aka_since(AKA_LOAD(&stall->held_since_us), now_us);
    aka_us oldest_us = now_us - aka_queue_oldest(queue)->arrived_us;

    return held_us >= PATIENCE_US
           && (waiting <= aka_min(queue->survey.doubtful / 2, BROWSER_REQUESTS)
               || aka_since(queue->survey.hung_us, now_us)
                      >= aka_max(held_us, oldest_us) + 2 * PATIENCE_US);
}

/* Half of the reserve is kept from a flood of requests that hang, and from any
 * once a probe has hung. It is given up only when no more come, and either all
 * that wait would fit, or they may be the site's calls to itself: one for each
 * that runs. */
static bool is_stalled_on_reserve(const struct aka_queue *queue,
                                  const struct aka_need *need, bool is_due,
                                  aka_us now_us)
{
    const struct aka_stall *stall = &queue->shared->stalls[AKA_HOLD_RESERVE];
    int64_t left = (int64_t)queue->options.workers - queue->survey.doubtful;
    aka_us quiet_us = aka_since(AKA_LOAD(&stall->joined_us), now_us);
    int64_t waiting = count_held_by_reserve(queue);
    bool has_hung = AKA_LOAD(&stall->probes) > 0;

    if (left > aka_max(reserve_of(queue) / 2, 1)) {
        return is_due;
    }
    if (is_due && !has_hung && may_be_quick(queue, waiting, now_us)) {
        return true;
    }
    if (waiting <= left) {
        return quiet_us >= 2 * PATIENCE_US;
    }
    return waiting >= aka_running(queue, need->key)
           && waiting <= queue->options.workers
           && quiet_us >= (has_hung ? ENDLESS_US : 2 * PATIENCE_US);
}

/* Requests that are merely slow look like those that wait for one in this lane.
 * So the wait doubles with each probe that has not ended. It is far longer if
 * others get their turns, if none of the lane came after the last start, as a
 * call would, or if memory would really run out. */
static bool is_stalled(const struct aka_queue *queue,
                       const struct aka_lane *lane,
                       const struct aka_stall *stall, aka_us now_us)
{
    struct aka_need need =
        aka_routes_need(queue, &aka_lane_first(lane)->classes);
    unsigned probes = (unsigned)aka_min(AKA_LOAD(&stall->probes), 16);
    aka_us patience_us = 2 * PATIENCE_US << probes;
    aka_us waited_us = now_us - aka_max(lane->opened_us, lane->started_us);
    aka_us still_us =
        aka_min(waited_us, aka_since(AKA_LOAD(&stall->moved_us), now_us));

    if (lane->hold == AKA_HOLD_RESERVE) {
        return is_stalled_on_reserve(queue, &need,
                                     still_us >= PATIENCE_US << probes, now_us);
    }
    if (lane->hold == AKA_HOLD_MEMORY
        && need.usual.growth_kb >= queue->allowance.available_kb) {
        return still_us >= RELUCTANCE * patience_us;
    }
    if (probes == 0
        && aka_since(AKA_LOAD(&stall->proved_us), now_us) < PATIENCE_US) {
        return true;
    }
    if (lane->joined_us > aka_max(queue->started_us, lane->started_us)
        && still_us >= patience_us) {
        return true;
    }
    return waited_us >= RELUCTANCE * patience_us
           && (probes == 0 || still_us >= patience_us);
}

/* A site's calls to itself have one sender, whatever their detour, and not that
 * of the requests which wait for them. The first is held as soon as any request
 * is, or stock's pool would be full before it came. Callers and calls then take
 * turns, and a new address stands out once it has been seen often enough. */
static struct aka_ticket *find_call(const struct aka_queue *queue,
                                    const struct aka_lane *lane)
{
    const struct aka_link *link = lane->tickets.next;
    int64_t depth = aka_min(reserve_of(queue) + 2 * SIGHTINGS, lane->count);

    for (; depth > 0; depth--, link = link->next) {
        struct aka_ticket *ticket =
            AKA_CONTAINER_OF(link, struct aka_ticket, lane_link);

        for (size_t i = 0; i < AKA_COUNT_OF(ticket->classes.senders); i++) {
            uint64_t sender = ticket->classes.senders[i];

            if (sender && aka_running(queue, sender) == 0) {
                AKA_STORE(&queue->shared->caller, sender);
                return ticket;
            }
        }
    }
    return NULL;
}

/* A probe is the newest, since one that the others wait for came after them. */
struct aka_ticket *aka_guard_probe(struct aka_queue *queue,
                                   const struct aka_lane *lane,
                                   const struct aka_vacancy *vacancy,
                                   aka_us now_us)
{
    struct aka_stall *stall = &queue->shared->stalls[lane->hold];
    struct aka_ticket *call;

    if (aka_since(AKA_LOAD(&stall->held_us), now_us) >= PATIENCE_US) {
        AKA_STORE(&stall->probes, 0);
        AKA_STORE(&stall->held_since_us, now_us);
    }
    AKA_STORE(&stall->held_us, now_us);
    if (aka_since(AKA_LOAD(&stall->joined_us), now_us)
        > now_us - lane->joined_us) {
        AKA_STORE(&stall->joined_us, lane->joined_us);
    }
    if (lane->hold == AKA_HOLD_RESERVE
        && aka_since(AKA_LOAD(&stall->held_since_us), now_us) < ENDLESS_US
        && aka_running(queue, AKA_LOAD(&queue->shared->caller)) == 0
        && (call = find_call(queue, lane))) {
        return call;
    }
    /* Full CPUs leave no worker idle that could serve it. */
    if (lane->hold == AKA_HOLD_RULE || lane->hold == AKA_HOLD_CPU
        || (lane->hold == AKA_HOLD_RESERVE && is_last_spare(queue, vacancy))
        || !is_stalled(queue, lane, stall, now_us)) {
        return NULL;
    }
    return AKA_CONTAINER_OF(lane->tickets.previous, struct aka_ticket,
                            lane_link);
}

void aka_admit_note_end(const struct aka_queue *queue,
                        const struct aka_run *run, aka_us now_us)
{
    struct aka_shared *shared = queue->shared;

    if (is_from(&run->ticket->classes, AKA_LOAD(&shared->caller))
        && queue->survey.doubtful > 0
        && takes_reserve(queue, reserve_of(queue), &(struct aka_vacancy){0})) {
        AKA_STORE(&shared->called_us, now_us);
    }
    if (run->probe) {
        struct aka_stall *stall = &shared->stalls[run->probe];

        AKA_STORE(&stall->probes, 0);
        /* It may have been what the others waited for, and so may the next. */
        if (now_us - run->started_us < PATIENCE_US) {
            AKA_STORE(&stall->proved_us, now_us);
        }
    }
}
