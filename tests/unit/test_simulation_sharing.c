/* SPDX-License-Identifier: Apache-2.0 */
/* Children that share, against simulated crowds. Each holds for several seeds,
 * and every run is checked against the rules in aka/share.h. */
#include "sim/sim.h"

#define CHILDREN 8U
#define AMPLE 500U

struct traffic {
    unsigned browsers;
    unsigned scripts; /* clients that are no browsers */
    double script_ms;
    double slow_share;
    double form_share;
    aka_us floor_us; /* AdaptiveKeepAliveMin */
};

static void check_rules(const struct sim_result *result)
{
    assert_int_equal(result->most_unclosable, 1);
    assert_int_equal(result->scripts_as_guests, 0);
    assert_in_range(result->longest_wait_us, 0, 500 * AKA_MS);
    assert_int_equal(result->run_twice, 0);
    assert_int_equal(result->protected_cut, 0);
    assert_int_equal(result->cut_before_sure, 0);
}

/* The crowd comes all at once, and the rules hold from the first moment. */
static struct sim_result run(enum sim_server server, uint32_t children,
                             const struct traffic *traffic, uint64_t seed)
{
    static struct sim_kind browser;
    static struct sim_kind script;
    struct sim_result result;

    browser = sim_near;
    browser.file_ms = 1;
    browser.script_ms = traffic->script_ms;
    browser.slow_ms = 2000;
    browser.slow_share = traffic->slow_share;
    browser.form_share = traffic->form_share;
    script = browser;
    script.traits = UNIT_SCRIPT;
    script.is_measured = false;

    sim_start(server, "auto", children, seed);
    sim.settings.floor_us = aka_max(sim.settings.floor_us, traffic->floor_us);
    sim_add_users(&browser, traffic->browsers);
    sim_add_users(&script, traffic->scripts);
    result = sim_run(15);
    check_rules(&result);
    result = sim_run(30);
    check_rules(&result);
    return result;
}

static struct sim_result share(const struct traffic *traffic, uint64_t seed)
{
    return run(SIM_SHARING, CHILDREN, traffic, seed);
}

/* Returns the sharing children's result. */
static struct sim_result expect_near_ample(const struct traffic *traffic,
                                           double ratio, uint64_t seed)
{
    struct sim_result ample = run(SIM_MODULE, AMPLE, traffic, seed);
    struct sim_result ours = share(traffic, seed);

    assert_int_equal(ample.closed_early + ample.announced, 0);
    assert_in_range(ours.page_ms, 0, ratio * ample.page_ms);
    assert_in_range(ours.page_p95_ms, 0,
                    ratio * ratio * ratio * ample.page_p95_ms);
    assert_true(ours.requests_per_s > 0.95 * ample.requests_per_s);
    assert_true(ours.shared > 0 && ours.guests > 0);
    return ours;
}

static void a_quiet_server_shares_nothing(void **state)
{
    const struct traffic quiet = {.browsers = CHILDREN - 2, .script_ms = 20};

    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = share(&quiet, seed);

        assert_int_equal(ours.shared + ours.closed_early + ours.announced, 0);
    }
}

static void eight_children_serve_a_surge_as_an_ample_pool_does(void **state)
{
    const struct traffic surge = {.browsers = 150, .script_ms = 20};

    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = expect_near_ample(&surge, 1.05, seed);

        assert_true(ours.races_per_1000 < 5);
        assert_true(run(SIM_MODULE, CHILDREN, &surge, seed).page_ms
                    > 4 * ours.page_ms);
    }
}

/* Handshakes are what is short here, so each close makes things worse. */
static void a_crush_does_not_tip_them_into_reconnecting(void **state)
{
    const struct traffic crush = {.browsers = 400, .script_ms = 20};

    (void)state;
    FOR_EACH_SEED(seed)
    {
        assert_true(expect_near_ample(&crush, 1.1, seed).announced_share
                    < 0.01);
    }
}

static void more_work_than_they_can_do_keeps_them_busy(void **state)
{
    const struct traffic overload = {.browsers = 300, .script_ms = 150};
    const double most_per_s = CHILDREN * 1000 / (170.0 + 9) * 10;

    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = share(&overload, seed);

        assert_true(ours.requests_per_s > 0.65 * most_per_s);
        assert_true(ours.resends > 0);
    }
}

static void a_few_slow_scripts_hold_nobody_else_up(void **state)
{
    const struct traffic tail = {
        .browsers = 100, .script_ms = 20, .slow_share = 0.03};

    (void)state;
    FOR_EACH_SEED(seed)
    {
        struct sim_result ours = expect_near_ample(&tail, 1.1, seed);

        assert_true(ours.resends > 0 && ours.races_per_1000 < 20);
    }
}

static void forms_and_scripts_are_protected_among_browsers(void **state)
{
    const struct traffic mixed = {.browsers = 100,
                                  .scripts = 4,
                                  .script_ms = 40,
                                  .slow_share = 0.01,
                                  .form_share = 0.1};

    (void)state;
    FOR_EACH_SEED(seed)
    {
        expect_near_ample(&mixed, 1.2, seed);
    }
}

static void the_rules_hold_with_any_minimum(void **state)
{
    const aka_us floors_ms[] = {300, 400, 600, 1000};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(floors_ms); i++) {
        const struct traffic hard = {.browsers = 40,
                                     .scripts = 3,
                                     .script_ms = 80,
                                     .slow_share = 0.1,
                                     .form_share = 0.1,
                                     .floor_us = floors_ms[i] * AKA_MS};

        FOR_EACH_SEED(seed)
        {
            assert_true(share(&hard, seed).shared > 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quiet_server_shares_nothing),
        cmocka_unit_test(eight_children_serve_a_surge_as_an_ample_pool_does),
        cmocka_unit_test(a_crush_does_not_tip_them_into_reconnecting),
        cmocka_unit_test(more_work_than_they_can_do_keeps_them_busy),
        cmocka_unit_test(a_few_slow_scripts_hold_nobody_else_up),
        cmocka_unit_test(forms_and_scripts_are_protected_among_browsers),
        cmocka_unit_test(the_rules_hold_with_any_minimum),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
