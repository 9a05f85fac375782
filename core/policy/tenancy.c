#include "aka/tenancy.h"

/* In a pool that is always short, no wait outlasts the timeout, and nothing
 * would show that it had become too short. So one wait in this many is a scout
 * and is left twice as long. */
#define SCOUT_EVERY 16U

/* How many ripe connections are compared to find one to reclaim. */
#define VICTIM_SAMPLE 32U

void aka_tenancy_open(struct aka_tenancy *tenancy,
                      const struct aka_state *state, struct aka_pool pool,
                      uint32_t capacity, const struct sockaddr *peer)
{
    *tenancy = (struct aka_tenancy){.state = state,
                                    .pool = pool,
                                    .capacity = capacity,
                                    .slot = AKA_NO_SLOT};
    if (peer) {
        aka_address_from(&tenancy->peer, peer);
    }
}

void aka_tenancy_occupy(struct aka_tenancy *tenancy, int32_t pid)
{
    if (tenancy->slot == AKA_NO_SLOT) {
        tenancy->slot = aka_pool_take(&tenancy->pool, pid);
    }
}

void aka_tenancy_vacate(struct aka_tenancy *tenancy)
{
    aka_pool_release(&tenancy->pool, tenancy->slot);
    tenancy->slot = AKA_NO_SLOT;
}

static bool is_closable(const struct aka_tenancy *tenancy)
{
    return aka_client_is_closable(tenancy->client, tenancy->settings->policy);
}

/* Joining before counting means that two at once cannot both take the last
 * place. Nor may it take the last worker, whoever has the others. */
static bool hold_worker(struct aka_tenancy *tenancy)
{
    const struct aka_pool *pool = &tenancy->pool;
    struct aka_load load;

    if (AKA_LOAD(&pool->head->pressure.crowded)) {
        return false;
    }
    if (aka_pool_has(pool, AKA_SET_HELD, tenancy->slot)) {
        return true;
    }
    aka_pool_add(pool, AKA_SET_HELD, tenancy->slot);
    load = aka_pool_load(pool, tenancy->capacity, 0);
    return load.held <= aka_protected_limit(load.capacity)
           && load.occupied < load.capacity + load.ripe;
}

static bool must_announce(struct aka_tenancy *tenancy, enum aka_room room)
{
    if (room != AKA_ROOM_BY_POOL) {
        return room == AKA_ROOM_NONE && !is_closable(tenancy);
    }
    return aka_pressure_announces(&tenancy->pool.head->pressure)
           || (!is_closable(tenancy) && !hold_worker(tenancy));
}

static enum aka_plan choose_plan(struct aka_tenancy *tenancy,
                                 const struct aka_response *response)
{
    const struct aka_settings *settings = response->settings;
    bool is_auto = settings->policy == AKA_POLICY_AUTO;

    if (settings->mode != AKA_MODE_ON || !response->keeps_alive
        || tenancy->client == AKA_CLIENT_STOCK) {
        return AKA_PLAN_STOCK;
    }
    if (is_auto && must_announce(tenancy, response->room)) {
        return AKA_PLAN_ANNOUNCE;
    }
    if (!is_closable(tenancy) || tenancy->timeout_us >= tenancy->ceiling_us) {
        return AKA_PLAN_STOCK;
    }
    return is_auto ? AKA_PLAN_ON_DEMAND : AKA_PLAN_EXPIRE;
}

/* Returns the request's number. */
static uint64_t count_response(struct aka_tenancy *tenancy, bool is_first)
{
    struct aka_learner *learner = tenancy->learner;

    if (is_first) {
        aka_count(learner, AKA_COUNT_CONNECTIONS, 1);
    }
    if (tenancy->plan == AKA_PLAN_ANNOUNCE) {
        aka_count(learner, AKA_COUNT_CLOSED_ANNOUNCED, 1);
    }
    if (!tenancy->was_protected && !is_closable(tenancy)) {
        tenancy->was_protected = true;
        aka_count(learner,
                  tenancy->client == AKA_CLIENT_STOCK ? AKA_COUNT_LEFT_ALONE
                                                      : AKA_COUNT_PROTECTED,
                  1);
    }
    return AKA_ADD(&learner->counters[AKA_COUNT_REQUESTS], 1) + 1;
}

/* The number is scrambled, so that pages of a regular length cannot keep the
 * scouts off their last object. */
static bool is_scout(const struct aka_tenancy *tenancy, uint64_t number)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);

    return tenancy->plan == AKA_PLAN_ON_DEMAND
           && number * golden_ratio < UINT64_MAX / SCOUT_EVERY
           && AKA_LOAD(&tenancy->learner->reuse.timeout_us) != 0;
}

enum aka_plan aka_tenancy_respond(struct aka_tenancy *tenancy,
                                  const struct aka_response *response)
{
    const struct aka_settings *settings = response->settings;
    unsigned traits = (tenancy->traits & AKA_TRAITS_LASTING) | response->traits;
    bool is_first = tenancy->learner == NULL;

    /* This may have hundreds of ranges to go through. */
    if (settings != tenancy->settings || traits != tenancy->traits) {
        tenancy->client = aka_classify(settings, traits, &tenancy->peer);
    }
    tenancy->settings = settings;
    tenancy->learner = &tenancy->state->learners[response->learner];
    tenancy->traits = traits;
    tenancy->ceiling_us = response->ceiling_us;
    tenancy->timeout_us = aka_learner_timeout_us(tenancy->learner, settings,
                                                 response->ceiling_us);
    tenancy->plan = choose_plan(tenancy, response);

    if (tenancy->plan == AKA_PLAN_STOCK) {
        tenancy->timeout_us = response->keeps_alive ? response->ceiling_us : 0;
    }
    else {
        aka_pool_remove(&tenancy->pool, AKA_SET_HELD, tenancy->slot);
    }
    if (tenancy->plan == AKA_PLAN_ANNOUNCE) {
        tenancy->timeout_us = 0;
    }
    if (settings->mode != AKA_MODE_OFF
        && is_scout(tenancy, count_response(tenancy, is_first))) {
        tenancy->timeout_us = aka_clamp(2 * tenancy->timeout_us,
                                        AKA_CAUTIOUS_US, tenancy->ceiling_us);
    }
    return tenancy->plan;
}

void aka_tenancy_idle(struct aka_tenancy *tenancy, aka_us now_us)
{
    if (tenancy->settings && tenancy->settings->mode != AKA_MODE_OFF) {
        tenancy->started_us = now_us;
        aka_tenancy_postpone(tenancy, now_us);
    }
}

void aka_tenancy_postpone(struct aka_tenancy *tenancy, aka_us busy_us)
{
    tenancy->idle_since_us = aka_max(tenancy->idle_since_us, busy_us);
    aka_pool_set_idle(&tenancy->pool, tenancy->slot,
                      (uint32_t)(tenancy->learner - tenancy->state->learners),
                      tenancy->idle_since_us);
}

aka_us aka_tenancy_due_us(const struct aka_tenancy *tenancy)
{
    if (tenancy->started_us == 0
        || (tenancy->plan != AKA_PLAN_EXPIRE
            && tenancy->plan != AKA_PLAN_ON_DEMAND)) {
        return AKA_NEVER;
    }
    return tenancy->idle_since_us + tenancy->timeout_us;
}

/* Under `auto` it takes a shortage as well, at some time after it ripened. */
static bool would_have_closed(const struct aka_tenancy *tenancy, aka_us now_us)
{
    const struct aka_settings *settings = tenancy->settings;
    aka_us due_us = tenancy->idle_since_us
                    + aka_learner_timeout_us(tenancy->learner, settings,
                                             tenancy->ceiling_us);

    return now_us > due_us
           && (settings->policy == AKA_POLICY_KNEE
               || aka_since(AKA_LOAD(&tenancy->pool.head->pressure.short_us),
                            now_us)
                      < now_us - due_us);
}

static void count_outcome(const struct aka_tenancy *tenancy,
                          enum aka_outcome outcome, bool early, aka_us now_us)
{
    struct aka_learner *learner = tenancy->learner;
    aka_us held_us = aka_max(now_us - tenancy->started_us, 0);

    aka_count(learner, AKA_COUNT_IDLE_US, (uint64_t)held_us);
    if (outcome == AKA_REUSED) {
        aka_count(learner, AKA_COUNT_GAPS, 1);
        aka_histogram_add(&learner->gaps, now_us - tenancy->idle_since_us, 1);
        if (tenancy->settings->mode == AKA_MODE_OBSERVE && is_closable(tenancy)
            && would_have_closed(tenancy, now_us)) {
            aka_count(learner, AKA_COUNT_WOULD_RECONNECT, 1);
        }
    }
    else if (outcome == AKA_ABANDONED) {
        aka_count(learner, AKA_COUNT_CLOSED_BY_CLIENT, 1);
    }
    else if (early) {
        aka_count(learner, AKA_COUNT_CLOSED_EARLY, 1);
        aka_count(learner, AKA_COUNT_SAVED_US,
                  (uint64_t)aka_max(tenancy->ceiling_us - held_us, 0));
    }
    else {
        aka_count(learner, AKA_COUNT_EXPIRED, 1);
    }
}

void aka_tenancy_settle(struct aka_tenancy *tenancy, enum aka_outcome outcome,
                        bool early, aka_us now_us)
{
    if (tenancy->started_us == 0) {
        return;
    }
    count_outcome(tenancy, outcome, early, now_us);
    aka_pressure_note_cost(&tenancy->pool.head->pressure, AKA_COST_IDLE,
                           now_us - tenancy->started_us, now_us);
    /* The timeout is learned from the clients that it applies to. */
    if (is_closable(tenancy)) {
        aka_learner_record(tenancy->learner, tenancy->settings, outcome,
                           now_us - tenancy->idle_since_us, &tenancy->say_used,
                           now_us);
    }
    aka_pool_set_idle(&tenancy->pool, tenancy->slot, 0, 0);
    tenancy->started_us = 0;
}

uint64_t aka_keep_rank(const struct aka_learner *learner, aka_us idle_us)
{
    uint64_t idle_ms =
        (uint64_t)(aka_clamp(idle_us, 0, AKA_DURATION_MAX) / AKA_MS);

    /* Of two that promise the same, the older goes. */
    return (uint64_t)aka_reuse_promise(&learner->reuse, idle_us) << 32
           | (UINT32_MAX - idle_ms);
}

static uint64_t rank_of(const struct aka_state *state,
                        const struct aka_slot *slot, aka_us now_us)
{
    uint32_t learner = AKA_LOAD(&slot->learner) % state->shape.learners;

    return aka_keep_rank(&state->learners[learner],
                         aka_since(AKA_LOAD(&slot->idle_since_us), now_us));
}

uint32_t aka_pick_victim(const struct aka_state *state,
                         const struct aka_pool *pool, aka_us now_us)
{
    uint32_t slots[VICTIM_SAMPLE];
    uint32_t count = aka_pool_sample_ripe(pool, slots, VICTIM_SAMPLE);
    uint32_t victim = AKA_NO_SLOT;
    uint64_t lowest = UINT64_MAX;

    for (uint32_t i = 0; i < count; i++) {
        uint64_t rank = rank_of(state, &pool->slots[slots[i]], now_us);

        if (rank <= lowest) {
            lowest = rank;
            victim = slots[i];
        }
    }
    return aka_pool_remove(pool, AKA_SET_RIPE, victim) ? victim : AKA_NO_SLOT;
}
