/* SPDX-License-Identifier: Apache-2.0 */
/* Workers go about their business while the state is damaged under them. They
 * stay inside it, and give no connection a timeout outside the settings. */
#include "damage.h"

#include "aka/tenancy.h"

#define CEILING_US (5 * AKA_SECOND)
#define PID 7

struct worker {
    struct aka_state state;
    struct aka_settings settings;
    struct aka_tenancy tenancy;
    struct aka_watch watch;
    aka_us now_us;
};

static bool is_alive(int32_t pid)
{
    /* To kill(), the others would name whole groups of processes. */
    REQUIRE(pid > 0);
    return pid % 2 == 1;
}

static void admit(struct worker *worker, struct input *input)
{
    struct aka_tenancy *tenancy = &worker->tenancy;
    struct aka_pool pool = aka_state_join(&worker->state, 1 + take(input, 1));

    aka_tenancy_open(tenancy, &worker->state, pool, (uint32_t)take(input, 1),
                     NULL);
    aka_tenancy_occupy(tenancy, PID);
    REQUIRE(tenancy->slot < pool.size || tenancy->slot == AKA_NO_SLOT);
}

static void serve(struct worker *worker, struct input *input)
{
    struct aka_tenancy *tenancy = &worker->tenancy;
    struct aka_response response = {.settings = &worker->settings,
                                    .learner = worker->state.shape.learners - 1,
                                    .ceiling_us = CEILING_US,
                                    .keeps_alive = true};

    response.traits = (unsigned)take(input, 1);
    response.room = (enum aka_room)(take(input, 1) % (AKA_ROOM_NONE + 1));
    if (aka_tenancy_respond(tenancy, &response) == AKA_PLAN_ANNOUNCE) {
        return;
    }
    REQUIRE(tenancy->timeout_us >= worker->settings.floor_us);
    REQUIRE(tenancy->timeout_us <= CEILING_US);
    REQUIRE(aka_client_is_closable(tenancy->client, worker->settings.policy)
            || tenancy->plan == AKA_PLAN_STOCK);
    aka_tenancy_idle(tenancy, worker->now_us);
    worker->now_us += (aka_us)take(input, 2) * AKA_MS;
    aka_tenancy_settle(tenancy,
                       (enum aka_outcome)(take(input, 1) % AKA_OUTCOMES), true,
                       worker->now_us);
}

static void tick(struct worker *worker, struct input *input)
{
    const struct aka_pool *pool = &worker->tenancy.pool;
    struct aka_load load =
        aka_pool_load(pool, worker->tenancy.capacity, (uint32_t)take(input, 1));

    worker->now_us += AKA_TICK_US;
    aka_pool_sweep(pool, 8, PID, is_alive);
    aka_state_chronicle(&worker->state, worker->now_us);
    aka_pressure_update(&pool->head->pressure, &load,
                        aka_learner_reported_us(worker->state.learners),
                        AKA_TICK_US, worker->now_us);
}

static void watch(struct worker *worker, struct input *input)
{
    const struct aka_pool *pool = &worker->tenancy.pool;
    struct aka_pressure *pressure = &pool->head->pressure;
    struct aka_load load =
        aka_pool_load(pool, worker->tenancy.capacity, (uint32_t)take(input, 1));
    uint32_t victim;

    aka_pool_add(pool, AKA_SET_RIPE, worker->tenancy.slot);
    aka_pool_watch(pool, worker->tenancy.slot);
    REQUIRE(aka_pressure_need(pressure, &worker->watch, &load, worker->now_us)
            <= load.waiting);
    victim = aka_pick_victim(&worker->state, pool, worker->now_us);
    REQUIRE(victim < pool->size || victim == AKA_NO_SLOT);
    aka_pressure_reclaimed(pressure, 1, worker->now_us);
}

static void leave(struct worker *worker, struct input *input)
{
    aka_tenancy_vacate(&worker->tenancy);
    admit(worker, input);
}

static void suffer(struct worker *worker, struct input *input)
{
    damage(&worker->state, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const acts[])(struct worker *, struct input *) = {
        admit, serve, tick, watch, leave, suffer};
    struct input input = {data, size};
    struct worker worker = {.now_us = START_US};

    aka_settings_init(&worker.settings);
    worker.settings.policy = (enum aka_policy)(take(&input, 1) % 2);
    worker.settings.mode = (enum aka_mode)(take(&input, 1) % 2);
    worker.settings.knee.window = 10;
    worker.state = new_state(&input, &worker.settings);
    admit(&worker, &input);
    while (input.size > 0) {
        acts[take(&input, 1) % AKA_COUNT_OF(acts)](&worker, &input);
    }
    free(worker.state.header);
    return 0;
}
