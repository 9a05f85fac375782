/* SPDX-License-Identifier: Apache-2.0 */
/* A sharing child's decisions, one at a time. */
#include "unit.h"

#include "aka/share.h"

static struct unit_server server;
static struct aka_idle_set set;
static struct aka_connection connection;

static int start(void **state)
{
    (void)state;
    unit_start(&server, 4, AKA_SETTING_POLICY, "auto");
    aka_pressure_note_shortage(&server.group.head->pressure, UNIT_AT(0));
    return 0;
}

static void go_idle(unsigned traits, aka_us at_ms)
{
    set = (struct aka_idle_set){0};
    unit_open(&connection, &server, -1, 1, UNIT_AT(at_ms));
    unit_answer(&connection, traits, AKA_ROOM_SHARING, UNIT_AT(at_ms));
    aka_idle_add(&set, &connection);
}

static bool confirm(struct aka_connection *unused, aka_us now_us)
{
    (void)unused;
    (void)now_us;
    return true;
}

static aka_us let_go_ms(aka_us asked_us, enum aka_obstacle obstacle,
                        aka_us since_ms)
{
    aka_us when_us =
        aka_share_let_go_us(&connection, asked_us, obstacle, UNIT_AT(since_ms));

    return when_us == AKA_NEVER ? AKA_NEVER : (when_us - UNIT_AT(0)) / AKA_MS;
}

static void a_browser_is_shared_at_once_and_a_script_never(void **state)
{
    (void)state;
    go_idle(UNIT_BROWSER, 0);
    assert_int_equal(aka_share_from_us(&set, &connection), UNIT_AT(0));
    assert_int_equal(aka_connection_sure_us(&connection), 100 * AKA_MS);
    go_idle(UNIT_SCRIPT, 0);
    assert_int_equal(aka_share_from_us(&set, &connection), AKA_NEVER);
}

static void with_no_recent_shortage_it_is_sure_of_its_timeout(void **state)
{
    (void)state;
    go_idle(UNIT_BROWSER, 61000);
    assert_int_equal(aka_connection_sure_us(&connection), AKA_CAUTIOUS_US);
    assert_int_equal(aka_share_from_us(&set, &connection), UNIT_AT(61100));
}

static void a_long_minimum_is_waited_out_first(void **state)
{
    (void)state;
    server.settings.floor_us = 2 * AKA_SECOND;
    go_idle(UNIT_BROWSER, 0);
    assert_int_equal(aka_share_from_us(&set, &connection), AKA_NEVER);
    assert_null(aka_idle_expire(&set, confirm, UNIT_AT(2000)));
    assert_true(aka_share_from_us(&set, &connection) <= UNIT_AT(2000));
}

static void behind_a_slow_request_those_that_ask_go_first(void **state)
{
    (void)state;
    go_idle(UNIT_BROWSER, 0);
    assert_int_equal(let_go_ms(UNIT_AT(1050), AKA_BEHIND_REQUEST, 1000), 1200);
    assert_int_equal(let_go_ms(AKA_NEVER, AKA_BEHIND_REQUEST, 1000), 1250);

    /* What it has waited behind earlier requests counts. */
    assert_int_equal(let_go_ms(UNIT_AT(700), AKA_BEHIND_REQUEST, 1000), 1050);
}

static void behind_an_owner_it_depends_on_what_that_is(void **state)
{
    (void)state;
    go_idle(UNIT_BROWSER, 0);
    assert_int_equal(let_go_ms(UNIT_AT(300), AKA_BEHIND_NEWCOMER, 0), 500);
    assert_int_equal(let_go_ms(AKA_NEVER, AKA_BEHIND_NEWCOMER, 0), AKA_NEVER);
    assert_int_equal(let_go_ms(UNIT_AT(300), AKA_BEHIND_PROTECTED, 0), 300);
    assert_int_equal(let_go_ms(AKA_NEVER, AKA_BEHIND_PROTECTED, 0), AKA_NEVER);
}

static void check_both_limits(aka_us floor_ms, uint64_t *seed)
{
    aka_us from_ms =
        (aka_share_from_us(&set, &connection) - UNIT_AT(0)) / AKA_MS;
    aka_us asked_ms = from_ms + (aka_us)(unit_random(seed) % 600);
    aka_us since_ms = from_ms + (aka_us)(unit_random(seed) % 1000);

    for (unsigned obstacle = 0; obstacle <= AKA_BEHIND_PROTECTED; obstacle++) {
        assert_in_range(let_go_ms(UNIT_AT(asked_ms), obstacle, since_ms),
                        floor_ms, asked_ms + AKA_SHARE_WAIT_MAX_US / AKA_MS);
        assert_true(let_go_ms(AKA_NEVER, obstacle, since_ms) >= floor_ms);
    }
}

static void the_minimum_and_the_longest_wait_both_hold(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (aka_us floor_ms = 1; floor_ms <= 800; floor_ms++) {
        server.settings.floor_us = floor_ms * AKA_MS;
        go_idle(UNIT_BROWSER, 0);
        for (int i = 0; i < 10; i++) {
            check_both_limits(floor_ms, &seed);
        }
    }
}

static void a_connection_in_mid_page_weighs_most(void **state)
{
    (void)state;
    server.state.learned->waits.yields[aka_bin_of(30 * AKA_MS)] = 9000;
    go_idle(UNIT_BROWSER, 0);
    assert_true(aka_share_load(&set, UNIT_AT(30))
                > 4 * aka_share_load(&set, UNIT_AT(450)));
    assert_true(aka_share_load(&set, UNIT_AT(450))
                > aka_share_load(&(struct aka_idle_set){0}, UNIT_AT(450)));
}

static void it_is_backed_up_while_newcomers_wait_and_none_is_free(void **state)
{
    const struct aka_load load = {.capacity = 4, .occupied = 4, .waiting = 1};
    struct aka_pressure *pressure = &server.group.head->pressure;

    (void)state;
    aka_pressure_update(pressure, &load, AKA_CAUTIOUS_US, AKA_TICK_US,
                        UNIT_AT(0));
    assert_false(aka_share_is_backed_up(&server.group, UNIT_AT(0)));
    aka_pressure_update(pressure, &load, AKA_CAUTIOUS_US, AKA_TICK_US,
                        UNIT_AT(50));
    assert_true(aka_share_is_backed_up(&server.group, UNIT_AT(50)));
    aka_worker_take(&(struct aka_worker){0}, &server.group, AKA_WORKER_FREE);
    assert_false(aka_share_is_backed_up(&server.group, UNIT_AT(50)));
}

static void only_a_wait_that_can_be_felt_is_counted(void **state)
{
    const _Atomic uint64_t *counters = server.state.vhosts->counters;

    (void)state;
    go_idle(UNIT_BROWSER, 0);
    aka_share_count_wait(&connection, UNIT_AT(0), false, UNIT_AT(1));
    aka_share_count_wait(&connection, UNIT_AT(0), false, UNIT_AT(30));
    aka_share_count_wait(&connection, UNIT_AT(0), true, UNIT_AT(200));
    assert_int_equal(counters[AKA_COUNT_WAITED], 2);
    assert_int_equal(counters[AKA_COUNT_WAITED_US], 230 * AKA_MS);
    assert_int_equal(counters[AKA_COUNT_RESENDS], 1);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_browser_is_shared_at_once_and_a_script_never),
        TEST(with_no_recent_shortage_it_is_sure_of_its_timeout),
        TEST(a_long_minimum_is_waited_out_first),
        TEST(behind_a_slow_request_those_that_ask_go_first),
        TEST(behind_an_owner_it_depends_on_what_that_is),
        TEST(the_minimum_and_the_longest_wait_both_hold),
        TEST(a_connection_in_mid_page_weighs_most),
        TEST(it_is_backed_up_while_newcomers_wait_and_none_is_free),
        TEST(only_a_wait_that_can_be_felt_is_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
