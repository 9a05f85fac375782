/* SPDX-License-Identifier: Apache-2.0 */
/* The users, each with one connection at most, and what they get to see. */
#include "sim.h"

#include <math.h>

#define THINK_MAX_MS 60000.0
#define THINK_ALPHA 1.5
#define ROUND_TRIP_SIGMA 0.5
#define SCRIPT_SIGMA 0.5

static aka_us from_ms(double ms)
{
    return (aka_us)(ms * AKA_MS);
}

static void schedule(struct sim_user *user, enum sim_step step, aka_us next_us)
{
    user->step = step;
    user->next_us = next_us;
    sim.moves_us[user - sim.users] = next_us;
}

/* Until the server moves. */
static void stand(struct sim_user *user, enum sim_step step)
{
    user->step = step;
    sim.moves_us[user - sim.users] = AKA_NEVER;
}

static struct sim_request plan_script(struct sim_user *user)
{
    const struct sim_kind *kind = user->kind;
    struct sim_request request = {0};

    if (kind->script_ms > 0) {
        double median_ms = unit_uniform(&user->seed) < kind->slow_share
                               ? kind->slow_ms
                               : kind->script_ms;

        request.duration_us =
            from_ms(unit_lognormal(&user->seed, median_ms, SCRIPT_SIGMA));
        request.is_form = unit_uniform(&user->seed) < kind->form_share;
    }
    return request;
}

static void plan_page(struct sim_user *user, aka_us page_us)
{
    unsigned objects = user->kind->objects;

    user->objects_left =
        objects - objects / 2
        + (unsigned)(unit_random(&user->seed) % (objects / 2 * 2 + 1));
    user->page_us = page_us;
    user->request = plan_script(user);
    schedule(user, SIM_PAUSING, page_us + user->round_trip_us / 2);
}

void sim_add_users(const struct sim_kind *kind, unsigned count)
{
    assert_true(sim.user_count + count <= SIM_USERS_MAX);
    for (unsigned i = 0; i < count; i++) {
        struct sim_user *user = &sim.users[sim.user_count++];

        *user = (struct sim_user){.kind = kind, .seed = unit_random(&sim.seed)};
        user->round_trip_us = from_ms(
            unit_lognormal(&user->seed, kind->round_trip_ms, ROUND_TRIP_SIGMA));
        plan_page(user, sim.now_us + from_ms(1000 * unit_uniform(&user->seed)));
    }
}

void sim_dismiss_users(unsigned first)
{
    for (unsigned i = first; i < sim.user_count; i++) {
        struct sim_user *user = &sim.users[i];

        if (user->child) {
            sim_child_wake(user->child);
            sim_child_close(user, AKA_END_CLIENT);
        }
        stand(user, SIM_AWAY);
    }
}

/* A request sent before the server's close could be seen is a race. Its
 * client starts over when the close arrives. */
static void reconnect(struct sim_user *user)
{
    aka_us late_us = user->closed_us + user->round_trip_us - user->next_us;

    if (late_us > 0 && sim.server != SIM_ORACLE) {
        sim.result.races += user->kind->is_measured;
        user->next_us += late_us;
    }
    schedule(user, SIM_CONNECTING, user->next_us + user->round_trip_us / 2);
}

void sim_user_move(struct sim_user *user)
{
    if (user->child) {
        stand(user, SIM_ASKING);
        sim_child_wake(user->child);
    }
    else if (user->step == SIM_PAUSING) {
        reconnect(user);
    }
    else {
        stand(user, SIM_QUEUED);
        sim.queue[(sim.queue_head + sim.queue_length++) % SIM_USERS_MAX] =
            (unsigned)(user - sim.users);
    }
}

static unsigned greeting(void)
{
    unsigned count = 0;

    for (unsigned i = 0; sim.handshake_us > 0 && i < sim.child_count; i++) {
        const struct sim_user *user = sim.children[i].user;

        count += user && user->step == SIM_GREETING;
    }
    return count;
}

struct sim_user *sim_user_accept(struct sim_child *child)
{
    struct sim_user *user;

    if (sim.queue_length == 0) {
        return NULL;
    }
    sim.queue_length--;
    user = &sim.users[sim.queue[sim.queue_head++ % SIM_USERS_MAX]];
    user->child = child;
    user->is_protected = true;
    if (user->step != SIM_AWAY) {
        sim.result.longest_queued_us =
            aka_max(sim.result.longest_queued_us, sim.now_us - user->next_us);
        schedule(user, SIM_GREETING,
                 sim.now_us + user->round_trip_us * 3 / 2
                     + sim.handshake_us * (greeting() + 1));
    }
    return user;
}

void sim_user_run(struct sim_user *user)
{
    stand(user, SIM_RUNNING);
}

void sim_user_answer(struct sim_user *user)
{
    const struct sim_kind *kind = user->kind;
    aka_us received_us = sim.now_us + user->round_trip_us / 2;
    double think_ms;

    sim.result.requests += kind->is_measured;
    user->closed_us = 0;
    user->sure_until_us =
        sim.now_us + aka_connection_guaranteed_us(&user->connection);
    user->is_protected = user->request.is_form || kind->traits != UNIT_BROWSER;
    if (--user->objects_left > 0) {
        user->request =
            (struct sim_request){.duration_us = from_ms(kind->file_ms)};
        schedule(user, SIM_PAUSING,
                 sim.now_us + user->round_trip_us
                     + from_ms(unit_lognormal(&user->seed, kind->pause_ms,
                                              kind->pause_sigma)));
        return;
    }
    if (kind->is_measured && user->page_us >= sim.began_us
        && sim.pages < SIM_PAGES_MAX) {
        sim.pages_us[sim.pages++] = received_us - user->page_us;
    }
    think_ms = kind->think_ms / pow(unit_uniform(&user->seed), 1 / THINK_ALPHA);
    plan_page(user, received_us + from_ms(fmin(think_ms, THINK_MAX_MS)));
}

void sim_user_cut(struct sim_user *user, bool is_early)
{
    user->closed_us = sim.now_us;
    sim.result.closed_early += is_early;
    sim.result.protected_cut += is_early && user->is_protected;
    sim.result.cut_before_sure += is_early && sim.now_us < user->sure_until_us;
}
