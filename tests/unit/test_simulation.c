/* SPDX-License-Identifier: Apache-2.0 */
/* The policies against simulated crowds. Each holds for several seeds. */
#include "sim/sim.h"

#define WORKERS 32U
#define QUIET 20U
#define OVERLOAD 150U
#define CRUSH 320U

static void warm_up(enum sim_server server, const struct sim_kind *kind,
                    unsigned users, uint64_t seed)
{
    sim_start(server, "auto", WORKERS, seed);
    sim_add_users(kind, users);
    sim_run(15);
}

static struct sim_result steady(enum sim_server server,
                                const struct sim_kind *kind, unsigned users,
                                uint64_t seed)
{
    warm_up(server, kind, users, seed);
    return sim_run(30);
}

static void a_quiet_server_is_left_alone(void **state)
{
    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = steady(SIM_MODULE, &sim_near, QUIET, seed);

        assert_int_equal(ours.closed_early, 0);
        assert_true(ours.announced_share == 0);
        assert_true(ours.timeout_high_us < AKA_CAUTIOUS_US); /* it learns */
    }
}

static void it_converges_and_stays_in_overload(void **state)
{
    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = steady(SIM_MODULE, &sim_near, OVERLOAD, seed);
        struct sim_result oracle =
            steady(SIM_ORACLE, &sim_near, OVERLOAD, seed);

        assert_true(ours.page_ms < 1.25 * oracle.page_ms);
        assert_true(ours.requests_per_s > 0.95 * oracle.requests_per_s);
        assert_true(ours.races_per_1000 < 5);
        assert_in_range(ours.timeout_low_us, 220 * AKA_MS, 400 * AKA_MS);
        assert_true(ours.timeout_high_us < ours.timeout_low_us * 5 / 4);
    }
}

static void the_timeout_scales_with_the_traffic(void **state)
{
    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = steady(SIM_MODULE, &sim_far, 75, seed);

        assert_in_range(ours.timeout_low_us, 1000 * AKA_MS, 1800 * AKA_MS);
        assert_true(ours.page_ms
                    < 1.15 * steady(SIM_ORACLE, &sim_far, 75, seed).page_ms);
    }
}

static void a_crush_is_met_with_announced_closes(void **state)
{
    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = steady(SIM_MODULE, &sim_near, CRUSH, seed);
        struct sim_result oracle = steady(SIM_ORACLE, &sim_near, CRUSH, seed);

        assert_true(ours.share_low > 0.7);
        assert_true(ours.requests_per_s > 1.25 * oracle.requests_per_s);
    }
}

static void the_share_does_not_oscillate_between_the_two(void **state)
{
    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = steady(SIM_MODULE, &sim_near, 230, seed);

        assert_true(ours.share_low > 0.3);
        assert_true(ours.share_high < 0.9);
        assert_true(ours.share_high - ours.share_low < 0.4);
    }
}

static double throughput_with_slow_cpu(enum sim_server server, unsigned users,
                                       uint64_t seed)
{
    sim_start(server, "auto", WORKERS, seed);
    sim.handshake_us = 8 * AKA_MS;
    sim_add_users(&sim_near, users);
    sim_run(15);
    return sim_run(30).requests_per_s;
}

/* Closing everything would serve less than half of what closing nothing does,
 * and the longer queue would seem to call for it all the more. */
static void slow_handshakes_hold_announcements_back(void **state)
{
    const unsigned loads[] = {OVERLOAD, CRUSH};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(loads); i++) {
        FOR_EACH_SEED(seed)
        {
            assert_true(
                throughput_with_slow_cpu(SIM_MODULE, loads[i], seed)
                > 0.9 * throughput_with_slow_cpu(SIM_SHIM, loads[i], seed));
        }
    }
}

static void it_recovers_when_pressure_ends(void **state)
{
    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result after;

        warm_up(SIM_MODULE, &sim_near, CRUSH, seed);
        sim_dismiss_users(QUIET);
        sim_run(3);
        after = sim_run(20);
        assert_true(after.announced_share == 0);
        assert_int_equal(after.closed_early, 0);
    }
}

static void a_surge_just_after_the_start_is_served(void **state)
{
    (void)state;
    FOR_EACH_SEED(seed)
    {
        sim_start(SIM_MODULE, "auto", WORKERS, seed);
        sim_add_users(&sim_near, OVERLOAD);
        sim_run(2);
        assert_true(sim_run(8).page_ms < 1500);
    }
}

/* The shim in a crush cuts every wait as soon as it may, so it sees the least.
 */
static void censoring_does_not_drag_it_down(void **state)
{
    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result seen = steady(SIM_MODULE, &sim_near, 75, seed);
        struct sim_result unseen;

        warm_up(SIM_SHIM, &sim_near, CRUSH, seed);
        unseen = sim_run(120);
        assert_true(unseen.timeout_low_us > seen.timeout_low_us * 4 / 5);
        assert_true(unseen.timeout_high_us < seen.timeout_high_us * 3 / 2);
    }
}

static void it_finds_slower_users_beyond_its_timeout(void **state)
{
    const struct sim_kind local = {.round_trip_ms = 2,
                                   .pause_ms = 2,
                                   .pause_sigma = 0.5,
                                   .think_ms = 500,
                                   .objects = 10,
                                   .traits = UNIT_BROWSER,
                                   .is_measured = true};

    (void)state;
    FOR_EACH_SEED(seed)
    {
        warm_up(SIM_SHIM, &local, 600, seed);
        assert_true(sim_run(1).timeout_high_us < 80 * AKA_MS);
        sim_dismiss_users(0);
        sim_add_users(&sim_far, 300);
        sim_run(45);
        assert_true(sim_run(10).timeout_low_us > 900 * AKA_MS);
    }
}

static void expect_unmoved_by(const struct sim_kind *noise)
{
    FOR_EACH_SEED(seed)
    {
        struct sim_result clean = steady(SIM_MODULE, &sim_near, 75, seed);
        struct sim_result noisy;

        warm_up(SIM_MODULE, &sim_near, 75, seed);
        sim_add_users(noise, 3);
        noisy = sim_run(60);
        assert_true(noisy.timeout_low_us > clean.timeout_low_us * 3 / 4);
        assert_true(noisy.timeout_high_us < clean.timeout_high_us * 4 / 3);
    }
}

static void a_few_very_fast_clients_do_not_steer_it(void **state)
{
    const struct sim_kind endless = {.round_trip_ms = 0.1,
                                     .pause_ms = 0.1,
                                     .think_ms = 1,
                                     .objects = 100000,
                                     .traits = UNIT_BROWSER};

    (void)state;
    expect_unmoved_by(&endless);
}

static void a_few_paced_clients_do_not_steer_it(void **state)
{
    const double paces_ms[] = {20, 350, 450, 900, 4000};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(paces_ms); i++) {
        const struct sim_kind paced = {.round_trip_ms = 0.1,
                                       .pause_ms = paces_ms[i],
                                       .think_ms = 1,
                                       .objects = 100000,
                                       .traits = UNIT_BROWSER};

        expect_unmoved_by(&paced);
    }
}

static void
protected_clients_are_never_cut_and_never_starve_others(void **state)
{
    struct sim_kind scripts = sim_near;

    (void)state;
    scripts.traits = UNIT_SCRIPT;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = steady(SIM_MODULE, &scripts, 100, seed);

        assert_int_equal(ours.closed_early, 0);
        assert_true(ours.longest_queued_us < AKA_SECOND);
    }
}

/* Its workers run requests, so a close would only send a visitor to the end of
 * the queue. */
static void a_page_in_a_flood_is_no_slower_than_on_stock(void **state)
{
    const struct sim_kind scraper = {.round_trip_ms = 1,
                                     .think_ms = 1,
                                     .objects = 1,
                                     .traits = UNIT_BROWSER,
                                     .hangs_up = true,
                                     .script_ms = 1000};
    const enum sim_server servers[] = {SIM_MODULE, SIM_STOCK};
    double page_ms[2];

    (void)state;
    FOR_EACH_SEED(seed)
    {
        for (size_t i = 0; i < AKA_COUNT_OF(servers); i++) {
            sim_start(servers[i], "auto", 16, seed);
            sim_add_users(&scraper, 48);
            sim_add_users(&sim_near, 2);
            page_ms[i] = sim_run(120).page_ms;
        }
        assert_true(page_ms[0] <= 1.05 * page_ms[1]);
    }
}

static void knee_finds_the_same_foot_from_above_and_below(void **state)
{
    const char *const policies[] = {"knee", "knee start=50ms"};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(policies); i++) {
        struct sim_result ours;

        sim_start(SIM_MODULE, policies[i], 512, 1);
        sim_add_users(&sim_near, 1000);
        sim_run(20);
        ours = sim_run(5);
        assert_true(ours.timeout_low_us >= 200 * AKA_MS);
        assert_true(ours.timeout_high_us <= 350 * AKA_MS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quiet_server_is_left_alone),
        cmocka_unit_test(it_converges_and_stays_in_overload),
        cmocka_unit_test(the_timeout_scales_with_the_traffic),
        cmocka_unit_test(a_crush_is_met_with_announced_closes),
        cmocka_unit_test(the_share_does_not_oscillate_between_the_two),
        cmocka_unit_test(slow_handshakes_hold_announcements_back),
        cmocka_unit_test(it_recovers_when_pressure_ends),
        cmocka_unit_test(a_surge_just_after_the_start_is_served),
        cmocka_unit_test(censoring_does_not_drag_it_down),
        cmocka_unit_test(it_finds_slower_users_beyond_its_timeout),
        cmocka_unit_test(a_few_very_fast_clients_do_not_steer_it),
        cmocka_unit_test(a_few_paced_clients_do_not_steer_it),
        cmocka_unit_test(
            protected_clients_are_never_cut_and_never_starve_others),
        cmocka_unit_test(a_page_in_a_flood_is_no_slower_than_on_stock),
        cmocka_unit_test(knee_finds_the_same_foot_from_above_and_below),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
