#include "sim.h"

#include <math.h>
#include <stdlib.h>

#define CEILING_US (5 * AKA_SECOND)
#define THINK_MAX_MS 60000.0
#define THINK_ALPHA 1.5
#define ROUND_TRIP_SIGMA 0.5

const struct sim_kind sim_near = {40, 40, 0.7, 2000, 10, UNIT_BROWSER, true};
const struct sim_kind sim_far = {150, 200, 0.7, 4000, 10, UNIT_BROWSER, true};

struct sim *sim_new(enum sim_server server, const char *policy,
                    uint32_t workers, uint64_t seed)
{
    struct sim *sim = calloc(1, sizeof *sim);

    if (!sim) {
        abort();
    }
    sim->server = server;
    sim->settings = unit_settings(AKA_SETTING_POLICY, policy);
    sim->settings.mode = server == SIM_ORACLE ? AKA_MODE_OFF : AKA_MODE_ON;
    sim->state = unit_state(workers, &sim->settings, CEILING_US);
    sim->pool = aka_state_pool(&sim->state, 0);
    sim->workers = workers;
    sim->seed = seed;
    sim->now_us = UNIT_EPOCH_US;
    return sim;
}

void sim_free(struct sim *sim)
{
    unit_state_free(&sim->state);
    free(sim);
}

static aka_us from_ms(double ms)
{
    return (aka_us)(ms * AKA_MS);
}

static void plan_page(struct sim_user *user, aka_us page_us)
{
    unsigned objects = user->kind->objects;

    user->objects_left =
        objects - objects / 2
        + (unsigned)(unit_random(&user->seed) % (objects / 2 * 2 + 1));
    user->page_us = page_us;
    user->next_us = page_us + user->round_trip_us / 2;
}

void sim_add_users(struct sim *sim, const struct sim_kind *kind, unsigned count)
{
    assert_true(sim->user_count + count <= SIM_USERS_MAX);
    for (unsigned i = 0; i < count; i++) {
        struct sim_user *user = &sim->users[sim->user_count++];

        *user = (struct sim_user){
            .kind = kind, .seed = unit_random(&sim->seed), .step = SIM_PAUSING};
        user->round_trip_us = from_ms(
            unit_lognormal(&user->seed, kind->round_trip_ms, ROUND_TRIP_SIGMA));
        plan_page(user,
                  sim->now_us + from_ms(1000 * unit_uniform(&user->seed)));
    }
}

static void disconnect(struct sim *sim, struct sim_user *user,
                       enum aka_outcome outcome, bool early)
{
    aka_tenancy_settle(&user->tenancy, outcome, early, sim->now_us);
    aka_tenancy_vacate(&user->tenancy);
    user->is_connected = false;
    user->is_ripe = false;
    user->closed_us = outcome == AKA_CUT ? sim->now_us : 0;
    sim->busy--;
}

void sim_dismiss_users(struct sim *sim, unsigned first)
{
    for (unsigned i = first; i < sim->user_count; i++) {
        if (sim->users[i].is_connected) {
            disconnect(sim, &sim->users[i], AKA_ABANDONED, false);
        }
        sim->users[i].step = SIM_AWAY;
    }
}

static struct aka_load load_of(const struct sim *sim)
{
    return aka_pool_load(&sim->pool, sim->workers, sim->queue_length);
}

/* As in a real server, only a worker that has something to do can tick. */
static void tick(struct sim *sim)
{
    struct aka_pressure *pressure = &sim->pool.head->pressure;
    aka_us elapsed_us =
        aka_elect(&pressure->ticked_us, AKA_TICK_US, sim->now_us);

    if (elapsed_us != 0) {
        struct aka_load load = load_of(sim);

        aka_pressure_update(pressure, &load,
                            aka_learner_reported_us(sim->state.learners),
                            elapsed_us, sim->now_us);
    }
}

static void plan_next_request(struct sim *sim, struct sim_user *user)
{
    const struct sim_kind *kind = user->kind;
    aka_us received_us = sim->now_us + user->round_trip_us / 2;
    double think_ms;

    user->step = SIM_PAUSING;
    if (--user->objects_left > 0) {
        user->next_us = sim->now_us + user->round_trip_us
                        + from_ms(unit_lognormal(&user->seed, kind->pause_ms,
                                                 kind->pause_sigma));
        return;
    }
    if (kind->is_measured && user->page_us >= sim->began_us
        && sim->pages < SIM_PAGES_MAX) {
        sim->pages_us[sim->pages++] = received_us - user->page_us;
    }
    think_ms = kind->think_ms / pow(unit_uniform(&user->seed), 1 / THINK_ALPHA);
    plan_page(user, received_us + from_ms(fmin(think_ms, THINK_MAX_MS)));
    if (sim->server == SIM_ORACLE) {
        user->tenancy.ceiling_us = user->round_trip_us;
    }
}

static void respond(struct sim *sim, struct sim_user *user)
{
    const struct aka_response response = {
        .settings = &sim->settings,
        .traits = user->kind->traits,
        .ceiling_us = CEILING_US,
        .keeps_alive = true,
        .room = sim->server == SIM_MODULE ? AKA_ROOM_BY_POOL : AKA_ROOM_ENOUGH,
    };
    bool is_announced;

    aka_pool_remove(&sim->pool, AKA_SET_RIPE, user->tenancy.slot);
    user->is_ripe = false;
    aka_tenancy_settle(&user->tenancy, AKA_REUSED, false, sim->now_us);
    tick(sim);
    is_announced =
        aka_tenancy_respond(&user->tenancy, &response) == AKA_PLAN_ANNOUNCE;
    sim->requests += user->kind->is_measured;
    sim->announced += user->kind->is_measured && is_announced;
    plan_next_request(sim, user);
    user->closed_us = sim->now_us;
    if (is_announced) {
        disconnect(sim, user, AKA_ABANDONED, false);
    }
    else {
        aka_tenancy_idle(&user->tenancy, sim->now_us);
    }
}

/* A request sent before the server's close could be seen is a race. Its
 * client starts over when the close arrives. */
static void reconnect(struct sim *sim, struct sim_user *user)
{
    aka_us late_us = user->closed_us + user->round_trip_us - user->next_us;

    if (late_us > 0 && sim->server != SIM_ORACLE) {
        sim->races += user->kind->is_measured;
        user->next_us += late_us;
    }
    user->step = SIM_CONNECTING;
    user->next_us += user->round_trip_us / 2;
}

static void tend_idle(struct sim *sim, struct sim_user *user)
{
    struct aka_tenancy *tenancy = &user->tenancy;

    if (sim->now_us >= user->closed_us + tenancy->ceiling_us) {
        disconnect(sim, user, AKA_CUT, false);
    }
    else if (user->is_ripe || aka_tenancy_due_us(tenancy) > sim->now_us) {
        return;
    }
    else if (tenancy->plan == AKA_PLAN_EXPIRE) {
        disconnect(sim, user, AKA_CUT, true);
    }
    else {
        tick(sim);
        user->is_ripe = true;
        aka_pool_add(&sim->pool, AKA_SET_RIPE, tenancy->slot);
    }
}

static void move(struct sim *sim, struct sim_user *user)
{
    if (user->step == SIM_AWAY || user->step == SIM_QUEUED) {
        return;
    }
    if (user->next_us > sim->now_us) {
        if (user->step == SIM_PAUSING && user->is_connected) {
            tend_idle(sim, user);
        }
    }
    else if (user->is_connected) {
        respond(sim, user);
    }
    else if (user->step == SIM_PAUSING) {
        reconnect(sim, user);
    }
    else {
        user->step = SIM_QUEUED;
        sim->queue[(sim->queue_head + sim->queue_length++) % SIM_USERS_MAX] =
            (unsigned)(user - sim->users);
    }
}

static unsigned greeting(const struct sim *sim)
{
    unsigned count = 0;

    for (unsigned i = 0; i < sim->user_count && sim->handshake_us > 0; i++) {
        count += sim->users[i].step == SIM_GREETING;
    }
    return count;
}

static void accept_newcomers(struct sim *sim)
{
    while (sim->queue_length > 0 && sim->busy < sim->workers) {
        struct sim_user *user =
            &sim->users[sim->queue[sim->queue_head++ % SIM_USERS_MAX]];
        aka_us setup_us;

        sim->queue_length--;
        aka_pressure_served(&sim->pool.head->pressure, sim->now_us);
        if (user->step == SIM_AWAY) {
            continue;
        }
        sim->busy++;
        sim->longest_queued_us =
            aka_max(sim->longest_queued_us, sim->now_us - user->next_us);
        aka_tenancy_open(&user->tenancy, &sim->state, sim->pool, sim->workers,
                         NULL);
        aka_tenancy_occupy(&user->tenancy, 1);
        tick(sim);
        user->is_connected = true;
        user->step = SIM_GREETING; /* the TLS handshake holds the worker */
        setup_us =
            user->round_trip_us * 3 / 2 + sim->handshake_us * greeting(sim);
        user->next_us = sim->now_us + setup_us;
        aka_pressure_note_cost(&sim->pool.head->pressure, AKA_COST_SETUP,
                               setup_us, sim->now_us);
    }
}

static void watch_queue(struct sim *sim)
{
    struct aka_pressure *pressure = &sim->pool.head->pressure;
    struct aka_load load = load_of(sim);
    uint32_t need = 0;

    if (load.ripe == 0) {
        sim->watch = (struct aka_watch){0};
    }
    else {
        need = aka_pressure_need(pressure, &sim->watch, &load, sim->now_us);
    }
    for (; need > 0; need--) {
        uint32_t victim = aka_pick_victim(&sim->state, &sim->pool, sim->now_us);

        for (unsigned i = 0; i < sim->user_count && victim != AKA_NO_SLOT;
             i++) {
            if (sim->users[i].is_connected
                && sim->users[i].tenancy.slot == victim) {
                aka_pressure_reclaimed(pressure, 1, sim->now_us);
                disconnect(sim, &sim->users[i], AKA_CUT, true);
            }
        }
    }
}

static void run_second(struct sim *sim, struct sim_result *result)
{
    uint64_t requests = sim->requests;
    uint64_t announced = sim->announced;
    aka_us timeout_us;
    double share;

    for (int ms = 0; ms < 1000; ms++) {
        sim->now_us += AKA_MS;
        for (unsigned i = 0; i < sim->user_count; i++) {
            move(sim, &sim->users[i]);
        }
        watch_queue(sim);
        accept_newcomers(sim);
    }
    timeout_us = aka_learner_reported_us(sim->state.learners);
    share = (double)(sim->announced - announced)
            / (double)aka_max((int64_t)(sim->requests - requests), 1);
    result->timeout_low_us = aka_min(result->timeout_low_us, timeout_us);
    result->timeout_high_us = aka_max(result->timeout_high_us, timeout_us);
    result->share_low = fmin(result->share_low, share);
    result->share_high = fmax(result->share_high, share);
}

static int compare_times(const void *a, const void *b)
{
    aka_us difference = *(const aka_us *)a - *(const aka_us *)b;

    return (difference > 0) - (difference < 0);
}

struct sim_result sim_run(struct sim *sim, unsigned seconds)
{
    _Atomic uint64_t *early =
        &sim->state.learners->counters[AKA_COUNT_CLOSED_EARLY];
    struct sim_result result = {
        .closed_early = *early, .timeout_low_us = AKA_NEVER, .share_low = 1};
    double requests;

    sim->requests = sim->races = sim->announced = sim->pages = 0;
    sim->longest_queued_us = 0;
    sim->began_us = sim->now_us;
    for (unsigned second = 0; second < seconds; second++) {
        run_second(sim, &result);
    }
    qsort(sim->pages_us, sim->pages, sizeof *sim->pages_us, compare_times);
    requests = (double)aka_max((int64_t)sim->requests, 1);
    result.requests_per_s = (double)sim->requests / seconds;
    result.page_ms = INFINITY;
    if (sim->pages > 0) {
        aka_us median_us = sim->pages_us[sim->pages / 2];

        result.page_ms = (double)median_us / AKA_MS;
    }
    result.races_per_1000 = 1000 * (double)sim->races / requests;
    result.announced_share = (double)sim->announced / requests;
    result.closed_early = *early - result.closed_early;
    result.longest_queued_us = sim->longest_queued_us;
    return result;
}
