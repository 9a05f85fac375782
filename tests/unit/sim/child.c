/* SPDX-License-Identifier: Apache-2.0 */
/* A child. It does what the module does around the core's decisions, as a
 * series of steps. Each returns false when the child has to sleep. */
#include "sim.h"

#include <netinet/in.h>

void sim_child_start(void)
{
    struct sim_child *child = &sim.children[sim.current];
    const struct aka_process_options options = {.capacity = sim.child_count,
                                                .ppoll = sim_ppoll};

    child->process.state = sim.state;
    aka_process_start(&child->process, &options);
    aka_worker_take(&child->worker, &child->process.group, AKA_WORKER_FREE);
}

void sim_child_close(struct sim_user *user, enum aka_ending ending)
{
    struct sim_child *child = user->child;

    aka_connection_settle(&user->connection, ending, sim.now_us);
    aka_connection_bind(&user->connection, NULL);
    aka_worker_set_state(&child->worker, AKA_WORKER_FREE);
    child->user = NULL;
    user->child = NULL;
    if (ending != AKA_END_CLIENT) {
        sim_user_cut(user, ending == AKA_END_EARLY);
    }
}

static bool accept_newcomer(struct sim_child *child)
{
    struct sim_user *user = sim_user_accept(child);
    struct sockaddr_in peer = {.sin_family = AF_INET};

    if (!user) {
        return false;
    }
    child->user = user;
    peer.sin_addr.s_addr = htonl(0xc6120000U + (uint32_t)(user - sim.users));
    aka_connection_open(&user->connection, &child->process.group, -1,
                        (struct sockaddr *)&peer, &sim.settings, 0);
    aka_connection_bind(&user->connection, &child->worker);
    aka_connection_admit(&user->connection, sim.now_us);
    aka_connection_enter(&user->connection, AKA_HANDSHAKE);
    aka_process_tick(&child->process, &user->connection, sim.now_us);
    if (user->step == SIM_AWAY) {
        sim_child_close(user, AKA_END_CLIENT);
    }
    return true;
}

static void start_request(struct sim_child *child, struct sim_user *user)
{
    if (!aka_connection_has_responded(&user->connection)) {
        aka_connection_enter(&user->connection, AKA_READING);
        aka_connection_set_up(&user->connection, sim.now_us);
    }
    aka_connection_settle(&user->connection, AKA_END_REQUEST, user->next_us);
    child->until_us = sim.now_us + user->request.duration_us;
    sim_user_run(user);
}

static void respond(struct sim_child *child, struct sim_user *user)
{
    const struct aka_response response = {
        .settings = &sim.settings,
        .traits = user->kind->traits
                  & ~(user->request.is_form ? AKA_TRAIT_SAFE_METHOD : 0U),
        .ceiling_us = SIM_CEILING_US,
        .keeps_alive = true,
        .place = sim.server == SIM_MODULE ? AKA_PLACE_WORKER : AKA_PLACE_ANY,
    };
    bool is_done = sim.server == SIM_ORACLE && user->objects_left == 1;
    enum aka_plan plan;

    aka_process_tick(&child->process, &user->connection, sim.now_us);
    plan = aka_connection_respond(&user->connection, &response, sim.now_us);
    sim_user_answer(user);
    if (plan == AKA_PLAN_ANNOUNCE || user->kind->hangs_up) {
        sim.result.announced += user->kind->is_measured;
        sim_child_close(user, AKA_END_CLIENT);
        return;
    }
    aka_connection_wait(&user->connection, sim.now_us);
    child->until_us =
        sim.now_us + (is_done ? user->round_trip_us : SIM_CEILING_US);
}

static bool wait_for_request(struct sim_child *child, struct sim_user *user)
{
    struct pollfd none;
    struct aka_wait wait = {.process = &child->process,
                            .connection = &user->connection,
                            .fds = &none,
                            .until_us = child->until_us,
                            .now_us = sim.now_us};

    if (sim.now_us >= child->until_us) {
        sim_child_close(user, AKA_END_TIMEOUT);
        return true;
    }
    /* A real child would still be in its poll. */
    if (aka_wait_poll(&wait) == AKA_POLL_ERROR) {
        return false;
    }
    sim_child_close(user, AKA_END_EARLY);
    return true;
}

static bool step(struct sim_child *child, struct sim_alarm *alarm)
{
    struct sim_user *user = child->user;

    if (!user) {
        alarm->on_newcomer = !accept_newcomer(child);
        return !alarm->on_newcomer;
    }
    switch (user->step) {
    case SIM_GREETING:
        return false;
    case SIM_ASKING:
        start_request(child, user);
        return true;
    case SIM_RUNNING:
        if (sim.now_us < child->until_us) {
            alarm->at_us = child->until_us;
            return false;
        }
        respond(child, user);
        return true;
    default:
        return wait_for_request(child, user);
    }
}

void sim_child_run(void)
{
    struct sim_child *child = &sim.children[sim.current];
    struct sim_alarm *alarm = &sim.alarms[sim.current];

    do {
        *alarm = (struct sim_alarm){.at_us = AKA_NEVER};
    } while (step(child, alarm));
}
