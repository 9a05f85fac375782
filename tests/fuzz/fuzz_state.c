/* SPDX-License-Identifier: Apache-2.0 */
/* Workers go about their business while the state is damaged under them. They
 * stay inside it, and give no connection a timeout outside the settings. */
#include "damage.h"

#include "aka/runtime/idle.h"
#include "policy/announce.h"
#include "policy/reclaim.h"
#include "state/layout.h"

#define CEILING_US (5 * AKA_SECOND)
#define CHILDREN 3U

struct child {
    struct aka_group group;
    struct aka_worker worker;
    struct aka_connection connection;
    struct aka_idle_set set;
};

struct server {
    struct aka_state state;
    struct aka_settings settings;
    struct child children[CHILDREN];
    struct child *child; /* the one that acts */
    aka_us now_us;
};

static bool is_alive(int32_t pid)
{
    /* To kill(), the others would name whole groups of processes. */
    REQUIRE(pid > 0);
    return pid % 2 == 1;
}

static bool confirm(struct aka_connection *connection, aka_us now_us)
{
    (void)connection;
    (void)now_us;
    return true;
}

static void admit(struct server *server, struct input *input)
{
    struct child *child = server->child;
    uint64_t key = 1 + take(input, 1);
    uint32_t capacity = (uint32_t)take(input, 1);

    *child = (struct child){
        .group = aka_group_join(&server->state, key, capacity,
                                1 + (int32_t)(child - server->children),
                                server->now_us)};
    child->set = (struct aka_idle_set){0};
    aka_worker_take(&child->worker, &child->group, AKA_WORKER_SERVING);
    REQUIRE(!child->worker.record
            || child->worker.record
                   < child->group.records + server->state.shape.records);
    aka_connection_open(&child->connection, &child->group, -1, NULL,
                        &server->settings, server->state.shape.vhosts - 1);
    aka_connection_bind(&child->connection, &child->worker);
    aka_connection_admit(&child->connection, server->now_us);
    aka_connection_set_up(&child->connection, server->now_us);
}

static void end_wait(struct server *server, struct input *input)
{
    struct child *child = server->child;

    aka_idle_remove(&child->connection);
    aka_connection_settle(
        &child->connection,
        (enum aka_ending)(take(input, 1) % (AKA_END_EARLY + 1)),
        server->now_us);
}

static void serve(struct server *server, struct input *input)
{
    struct aka_connection *connection = &server->child->connection;
    struct aka_response response = {.settings = &server->settings,
                                    .vhost = server->state.shape.vhosts - 1,
                                    .ceiling_us = CEILING_US,
                                    .keeps_alive = true};

    end_wait(server, input);
    response.traits = (unsigned)take(input, 2);
    response.place = (enum aka_place)(take(input, 1) % (AKA_PLACE_ANY + 1));
    if (aka_connection_respond(connection, &response, server->now_us)
        == AKA_PLAN_ANNOUNCE) {
        return;
    }
    REQUIRE(connection->timeout_us >= server->settings.floor_us);
    REQUIRE(connection->timeout_us <= CEILING_US);
    REQUIRE(aka_client_is_closable(connection->client, server->settings.policy)
            || connection->plan == AKA_PLAN_STOCK);
}

static void idle(struct server *server, struct input *input)
{
    struct child *child = server->child;
    struct aka_connection *connection = &child->connection;

    end_wait(server, input);
    aka_connection_wait(connection, server->now_us);
    aka_idle_add(&child->set, connection);
    server->now_us += (aka_us)take(input, 2) * AKA_MS;
    if (aka_idle_expire(&child->set, confirm, server->now_us)
        || aka_idle_can_reclaim(&child->set)) {
        REQUIRE(connection->plan != AKA_PLAN_STOCK);
        REQUIRE(server->now_us
                >= connection->started_us + connection->timeout_us);
    }
}

static void tick(struct server *server, struct input *input)
{
    const struct aka_group *group = &server->child->group;
    struct aka_load load =
        aka_load_of(group, (uint32_t)take(input, 1), server->now_us);

    server->now_us += AKA_TICK_US;
    aka_group_sweep(group, 8, is_alive);
    aka_history_record(&server->state, &(struct aka_observation){.backlog = 1},
                       aka_top_read, server->now_us);
    aka_pressure_measure(&group->head->pressure, load.waiting, server->now_us);
    aka_announce_steer(&group->head->pressure, &load, AKA_TICK_US,
                       server->now_us);
}

static void reclaim(struct server *server, struct input *input)
{
    const struct child *child = server->child;
    struct aka_pressure *pressure = &child->group.head->pressure;
    struct aka_load load =
        aka_load_of(&child->group, (uint32_t)take(input, 1), server->now_us);
    uint32_t rank = aka_census_rank(&child->group, server->now_us);

    aka_worker_set_reclaimable(&child->worker, server->now_us);
    server->now_us += AKA_CHECK_SHORT_US;
    if (aka_reclaim_is_due(pressure, &load, rank, server->now_us)) {
        REQUIRE(load.waiting > 0);
        aka_reclaim_commit(pressure, &load, server->now_us);
    }
    REQUIRE(aka_reclaim_period_us(pressure, &load, rank, server->now_us)
            <= AKA_SECOND);
}

static void review_memory(struct server *server, struct input *input)
{
    (void)input;
    aka_memory_publish(&server->state,
                       &(struct aka_memory_report){.used_bytes = 1024},
                       server->now_us);
    REQUIRE(aka_memory_report(&server->state, server->now_us).status
            < AKA_MEMORY_STATUSES);
}

static void leave(struct server *server, struct input *input)
{
    struct child *child = server->child;

    end_wait(server, input);
    aka_worker_release(&child->worker);
    admit(server, input);
}

static void suffer(struct server *server, struct input *input)
{
    damage(&server->state, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const acts[])(struct server *, struct input *) = {
        admit, serve, tick, reclaim, leave, suffer, idle, review_memory};
    struct input input = {data, size};
    struct server server = {.now_us = START_US};

    aka_settings_init(&server.settings);
    server.settings.policy = (enum aka_policy)(take(&input, 1) % 2);
    server.settings.mode = (enum aka_mode)(take(&input, 1) % 2);
    server.settings.knee.window = 10;
    server.state = new_state(&input, &server.settings);
    for (unsigned i = 0; i < CHILDREN; i++) {
        server.child = &server.children[i];
        admit(&server, &(struct input){(const uint8_t[]){0, CHILDREN}, 2});
    }
    while (input.size > 0) {
        size_t choice = take(&input, 1);

        server.child = &server.children[choice / AKA_COUNT_OF(acts) % CHILDREN];
        acts[choice % AKA_COUNT_OF(acts)](&server, &input);
    }
    free(server.state.header);
    return 0;
}
