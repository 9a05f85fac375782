/* SPDX-License-Identifier: Apache-2.0 */
/* A child. It does what the module does around the core's decisions, as a
 * series of steps. Each returns false when the child has to sleep. */
#include "sim.h"

#include <netinet/in.h>
#include <string.h>

#include "state/offer.h"

/* As in the module, whose watchdog looks no more often. */
#define WATCHDOG_PERIOD_US (15 * AKA_MS)
#define OVERTAKE_US (200 * AKA_MS)

void sim_child_start(void)
{
    struct sim_child *child = &sim.children[sim.current];
    const struct aka_process_options options = {.capacity = sim.child_count,
                                                .lists_free =
                                                    sim.server != SIM_SHIM,
                                                .ppoll = sim_ppoll};

    child->process.state = sim.state;
    aka_process_start(&child->process, &options);
    aka_worker_take(&child->worker, &child->process.group, AKA_WORKER_FREE);
}

void sim_child_close(struct sim_user *user, enum aka_ending ending)
{
    struct sim_child *child = user->child;

    aka_idle_remove(&child->set, &user->connection);
    aka_connection_settle(&user->connection, ending, sim.now_us);
    aka_connection_bind(&user->connection, NULL);
    child->owner = child->owner == user ? NULL : child->owner;
    child->running = child->running == user ? NULL : child->running;
    child->connections--;
    user->child = NULL;
    if (ending != AKA_END_CLIENT) {
        sim_user_cut(user, ending == AKA_END_EARLY);
    }
}

static uint32_t held_count(const struct sim_child *child)
{
    return aka_idle_count(&child->set)
           - (child->owner && aka_idle_is_member(&child->owner->connection));
}

/* Returns how many there are. */
static uint32_t list_held(const struct sim_child *child, struct sim_user **held)
{
    uint32_t count = 0;

    for (unsigned kind = 0; kind < AKA_IDLE_KINDS; kind++) {
        for (struct aka_connection *each = aka_idle_first(&child->set, kind);
             each; each = aka_idle_next(each)) {
            if (sim_user_of(each) != child->owner) {
                held[count++] = sim_user_of(each);
            }
        }
    }
    return count;
}

/* Finds the requests that have come. It also checks up on the first rule. */
static void collect(struct sim_child *child)
{
    struct sim_user *held[AKA_SHARE_HELD_MAX];
    uint32_t count = list_held(child, held);
    uint32_t unclosable = child->owner != NULL && child->owner->is_protected;

    for (uint32_t i = 0; i < count; i++) {
        struct aka_connection *connection = &held[i]->connection;

        unclosable += held[i]->is_protected;
        if (held[i]->step == SIM_ASKING
            && aka_idle_asked_us(&child->set, connection) == AKA_NEVER) {
            aka_idle_ask(&child->set, connection, held[i]->next_us);
        }
    }
    sim.result.most_unclosable =
        (uint32_t)aka_max(sim.result.most_unclosable, unclosable);
}

/* Returns when to call again. */
static aka_us let_go(struct sim_child *child, enum aka_obstacle obstacle)
{
    struct sim_user *held[AKA_SHARE_HELD_MAX];
    uint32_t count = list_held(child, held);
    aka_us next_us = AKA_NEVER;

    for (uint32_t i = 0; i < count; i++) {
        struct aka_connection *connection = &held[i]->connection;
        aka_us due_us = aka_share_let_go_us(
            connection, aka_idle_asked_us(&child->set, connection), obstacle,
            child->started_us);

        if (due_us <= sim.now_us) {
            sim_child_close(held[i], AKA_END_EARLY);
        }
        else {
            next_us = aka_min(next_us, due_us);
        }
    }
    return next_us;
}

static uint64_t key_of(const struct sim_request *request)
{
    const char *head = request->is_file ? "GET /static/a.png HTTP/1.1\r\n\r\n"
                                        : "GET /index.php HTTP/1.1\r\n\r\n";

    return request->is_form ? 0 : aka_quick_key_of_head(head, strlen(head));
}

/* Beside an owner, only a quick one. Otherwise those may overtake. */
static struct sim_user *next_held(const struct sim_child *child)
{
    struct aka_connection *first = aka_idle_first(&child->set, AKA_IDLE_ASKING);

    for (struct aka_connection *each = first; each;
         each = aka_idle_next(each)) {
        struct sim_user *user = sim_user_of(each);

        if (!child->owner
            && user->next_us > sim_user_of(first)->next_us + OVERTAKE_US) {
            break;
        }
        if (aka_quick_is(&child->process.group, key_of(&user->request))) {
            return user;
        }
    }
    return child->owner ? NULL : sim_user_of(first);
}

static void give_worker(struct sim_child *child, struct sim_user *user)
{
    child->owner = user;
    aka_connection_bind(&user->connection, &child->worker);
}

static bool accept_newcomer(struct sim_child *child)
{
    struct sim_user *user = sim_user_accept(child);
    struct sockaddr_in peer = {.sin_family = AF_INET};

    child->is_picked = false;
    if (!user) {
        return false;
    }
    sim.result.shared += child->connections++ > 0;
    peer.sin_addr.s_addr = htonl(0xc6120000U + (uint32_t)(user - sim.users));
    aka_connection_open(&user->connection, &child->process.group, -1,
                        (struct sockaddr *)&peer, &sim.settings, 0);
    give_worker(child, user);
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
    aka_wait_leave(&child->worker, sim.now_us);
    aka_idle_remove(&child->set, &user->connection);
    if (!child->owner) {
        give_worker(child, user);
    }
    if (user != child->owner) {
        sim.result.guests++;
        sim.result.scripts_as_guests += !user->request.is_file;
    }
    if (!aka_connection_has_responded(&user->connection)) {
        aka_connection_enter(&user->connection, AKA_READING);
        aka_connection_set_up(&user->connection, sim.now_us);
    }
    aka_connection_settle(&user->connection, AKA_END_REQUEST, user->next_us);
    child->running = user;
    child->started_us = sim.now_us;
    sim_user_run(user);
}

static enum aka_room room_for(const struct sim_child *child)
{
    if (sim.server == SIM_SHARING) {
        return child->running == child->owner ? AKA_ROOM_SHARING
                                              : AKA_ROOM_GUEST;
    }
    return sim.server == SIM_MODULE ? AKA_ROOM_WORKER : AKA_ROOM_ENOUGH;
}

static void respond(struct sim_child *child, struct sim_user *user)
{
    const struct aka_response response = {
        .settings = &sim.settings,
        .traits = user->kind->traits
                  & ~(user->request.is_form ? AKA_TRAIT_SAFE_METHOD : 0U),
        .ceiling_us = SIM_CEILING_US,
        .keeps_alive = true,
        .room = room_for(child),
    };
    bool is_done = sim.server == SIM_ORACLE && user->objects_left == 1;
    enum aka_plan plan;

    aka_process_tick(&child->process, &user->connection, sim.now_us);
    plan = aka_connection_respond(&user->connection, &response, sim.now_us);
    sim_user_answer(user);
    if (plan == AKA_PLAN_ANNOUNCE) {
        sim.result.announced += user->kind->is_measured;
        sim_child_close(user, AKA_END_CLIENT);
        return;
    }
    aka_connection_wait(&user->connection, sim.now_us);
    aka_connection_limit(
        &user->connection,
        sim.now_us + (is_done ? user->round_trip_us : SIM_CEILING_US));
    aka_idle_add(&child->set, &user->connection);
}

static bool go_on_with_request(struct sim_child *child, struct sim_alarm *alarm)
{
    const struct sim_request *request = &child->running->request;
    aka_us done_us = child->started_us + request->duration_us;

    if (sim.now_us < done_us) {
        alarm->at_us =
            aka_min(done_us, aka_max(let_go(child, AKA_BEHIND_REQUEST),
                                     sim.now_us + WATCHDOG_PERIOD_US));
        return false;
    }
    if (held_count(child) > 0) {
        aka_share_note_request(&child->process.group, request->duration_us);
    }
    if (sim.server == SIM_SHARING && !request->is_form) {
        aka_quick_learn(&child->process.group, key_of(request),
                        request->is_file, request->duration_us);
    }
    respond(child, child->running);
    child->running = NULL;
    return true;
}

static enum aka_stance stance_of(const struct sim_child *child)
{
    if (child->owner && held_count(child) > 0) {
        return AKA_STANCE_OWNED;
    }
    return sim.server == SIM_SHARING
                   && held_count(child) + 1 < AKA_SHARE_HELD_MAX
               ? AKA_STANCE_SHARE
               : AKA_STANCE_RECLAIM;
}

static bool wait_for_clients(struct sim_child *child, aka_us until_us)
{
    struct pollfd none;
    struct aka_wait wait = {.process = &child->process,
                            .worker = &child->worker,
                            .set = &child->set,
                            .own =
                                child->owner ? &child->owner->connection : NULL,
                            .stance = stance_of(child),
                            .fds = &none,
                            .until_us = until_us,
                            .now_us = sim.now_us};
    enum aka_wake wake = aka_wait_poll(&wait);

    /* A real child would still be in its poll, ready to be woken. */
    if (wake == AKA_WAKE_ERROR) {
        aka_offer_sleep(&child->worker, (int32_t)sim.current + 1);
        return false;
    }
    aka_wait_leave(&child->worker, sim.now_us);
    child->is_picked = wake == AKA_WAKE_SHARE ? wait.stance == AKA_STANCE_SHARE
                                              : wake == AKA_WAKE_RECLAIMED;
    if (wait.ended) {
        sim_child_close(sim_user_of(wait.ended), wake == AKA_WAKE_LIMIT
                                                     ? AKA_END_TIMEOUT
                                                     : AKA_END_EARLY);
    }
    else if (child->owner) {
        aka_connection_bind(&child->owner->connection, NULL);
        child->owner = NULL;
    }
    return true;
}

static bool wait_as_owner(struct sim_child *child)
{
    const struct aka_connection *own = &child->owner->connection;
    bool is_protected = aka_connection_state(own) == AKA_IDLE
                        && aka_connection_plan(own) != AKA_PLAN_ON_DEMAND;

    return wait_for_clients(child,
                            let_go(child, is_protected ? AKA_BEHIND_PROTECTED
                                                       : AKA_BEHIND_NEWCOMER));
}

static bool wait_for_any(struct sim_child *child, struct sim_alarm *alarm)
{
    if (child->connections == 0) {
        aka_wait_leave(&child->worker, sim.now_us);
        aka_worker_set_state(&child->worker, AKA_WORKER_FREE);
        alarm->on_newcomer = !accept_newcomer(child);
        return !alarm->on_newcomer;
    }
    if (stance_of(child) == AKA_STANCE_SHARE && sim.queue_length > 0
        && aka_share_is_backed_up(&child->process.group, sim.now_us)) {
        aka_wait_leave(&child->worker, sim.now_us);
        return accept_newcomer(child);
    }
    aka_worker_set_state(&child->worker, AKA_WORKER_IDLE);
    return wait_for_clients(child, AKA_NEVER);
}

/* An owner that can be shared gives way before any guest is served. */
static struct sim_user *next_to_serve(const struct sim_child *child)
{
    struct sim_user *owner = child->owner;

    if (owner && owner->step == SIM_ASKING) {
        return owner;
    }
    return owner
                   && aka_share_from_us(&child->set, &owner->connection)
                          <= sim.now_us
               ? NULL
               : next_held(child);
}

static bool step(struct sim_child *child, struct sim_alarm *alarm)
{
    struct sim_user *next;

    collect(child);
    if (child->running) {
        return go_on_with_request(child, alarm);
    }
    if (child->is_picked) {
        accept_newcomer(child);
        return true;
    }
    next = next_to_serve(child);
    if (next) {
        start_request(child, next);
        return true;
    }
    return child->owner ? wait_as_owner(child) : wait_for_any(child, alarm);
}

void sim_child_run(void)
{
    struct sim_child *child = &sim.children[sim.current];
    struct sim_alarm *alarm = &sim.alarms[sim.current];

    aka_offer_awake(&child->worker);
    do {
        *alarm = (struct sim_alarm){.at_us = AKA_NEVER};
    } while (step(child, alarm));
}
