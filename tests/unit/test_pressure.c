/* SPDX-License-Identifier: Apache-2.0 */
/* What a group's queue leads to: reclaims, and a share of announced closes. */
#include "unit.h"

#include <string.h>

#include "policy/announce.h"
#include "policy/reclaim.h"

static struct aka_pressure pressure;

static int rest(void **state)
{
    (void)state;
    memset(&pressure, 0, sizeof pressure);
    return 0;
}

/* Whether the worker with this rank closes its connection. */
static bool goes(uint32_t rank, uint32_t occupied, uint32_t waiting,
                 aka_us at_ms)
{
    const struct aka_load load = {
        .capacity = 32, .occupied = occupied, .waiting = waiting};

    return aka_reclaim_is_due(&pressure, &load, rank, UNIT_AT(at_ms))
           && aka_reclaim_commit(&pressure, &load, UNIT_AT(at_ms));
}

/* How many workers close theirs, if each checks in its turn. */
static uint32_t need(uint32_t occupied, uint32_t waiting, aka_us at_ms)
{
    uint32_t gone = 0;

    while (gone < occupied && goes(0, occupied, waiting, at_ms)) {
        gone++;
    }
    return gone;
}

static void tick(uint32_t occupied, uint32_t serving, uint32_t waiting,
                 aka_us at_ms)
{
    const struct aka_load load = {.capacity = 32,
                                  .occupied = occupied,
                                  .serving = serving,
                                  .waiting = waiting};

    aka_pressure_measure(&pressure, waiting, UNIT_AT(at_ms));
    aka_announce_steer(&pressure, &load, AKA_TICK_US, UNIT_AT(at_ms));
}

static void a_full_group_reclaims_as_many_as_wait_and_no_more(void **state)
{
    (void)state;
    assert_int_equal(need(32, 0, 0), 0);
    assert_int_equal(need(32, 3, 2), 3);
    assert_int_equal(need(32, 3, 3), 0);
    aka_pressure_served(&pressure, UNIT_AT(3));
    assert_int_equal(need(32, 3, 5), 1);
    /* The other two never turned up. */
    assert_int_equal(need(32, 3, 100), 3);
}

static void the_longest_idle_has_a_tick_to_go_first(void **state)
{
    (void)state;
    for (aka_us at_ms = 0; at_ms < 50; at_ms += 10) {
        assert_false(goes(2, 32, 2, at_ms));
    }
    assert_true(goes(2, 32, 2, 50));
}

static void a_free_child_has_a_second_to_accept(void **state)
{
    const struct aka_load load = {
        .capacity = 32, .occupied = 8, .free = 24, .waiting = 1};

    (void)state;
    for (aka_us at_ms = 0; at_ms < 1000; at_ms += 10) {
        assert_false(aka_reclaim_is_due(&pressure, &load, 0, UNIT_AT(at_ms)));
    }
    assert_true(aka_reclaim_is_due(&pressure, &load, 0, UNIT_AT(1000)));
}

static void of_two_that_saw_one_client_only_one_goes(void **state)
{
    const struct aka_load load = {.capacity = 32, .occupied = 32, .waiting = 1};

    (void)state;
    assert_true(aka_reclaim_commit(&pressure, &load, UNIT_AT(1)));
    assert_false(aka_reclaim_commit(&pressure, &load, UNIT_AT(0)));
}

static void
a_queue_that_free_workers_are_draining_reclaims_nothing(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < 20; i++) {
        assert_int_equal(need(8 + i, 20 - i, 10 * (aka_us)i), 0);
    }
}

static void a_group_still_forking_is_full_once_it_stalls(void **state)
{
    (void)state;
    assert_int_equal(need(10, 1, 0), 0);
    assert_int_equal(need(10, 1, 20), 0);
    assert_int_equal(need(10, 1, 30), 1);
}

static void bursts_that_are_served_at_once_announce_nothing(void **state)
{
    (void)state;
    for (aka_us at_ms = 0; at_ms < 60000; at_ms += 700) {
        tick(1, 0, 5, at_ms);
        for (int i = 0; i < 5; i++) {
            aka_pressure_served(&pressure, UNIT_AT(at_ms + i));
        }
        assert_int_equal(pressure.announce_ppm, 0);
    }
    assert_false(aka_pressure_is_short(&pressure, UNIT_AT(60000)));
}

static uint32_t share_after_a_long_queue(uint32_t occupied, uint32_t serving)
{
    for (aka_us at_ms = 0; at_ms < 10000; at_ms += 50) {
        tick(occupied, serving, 100, at_ms);
    }
    return pressure.announce_ppm;
}

static void a_queue_behind_idle_workers_raises_the_share(void **state)
{
    (void)state;
    assert_true(share_after_a_long_queue(32, 0) > AKA_PPM * 9 / 10);
}

static void one_behind_running_requests_does_not(void **state)
{
    (void)state;
    assert_int_equal(share_after_a_long_queue(32, 30), 0);
}

static void a_group_that_can_still_fork_is_left_to_do_so(void **state)
{
    (void)state;
    assert_int_equal(share_after_a_long_queue(12, 0), 0);
}

static void announcements_are_spread_evenly(void **state)
{
    (void)state;
    pressure.announce_ppm = AKA_PPM / 4;
    for (int i = 0; i < 100; i++) {
        assert_int_equal(
            aka_announce_is_due(&pressure, &(struct aka_candidate){0}, 0),
            i % 4 == 0);
    }
}

#define TEST(name) cmocka_unit_test_setup(name, rest)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_full_group_reclaims_as_many_as_wait_and_no_more),
        TEST(the_longest_idle_has_a_tick_to_go_first),
        TEST(a_free_child_has_a_second_to_accept),
        TEST(of_two_that_saw_one_client_only_one_goes),
        TEST(a_queue_that_free_workers_are_draining_reclaims_nothing),
        TEST(a_group_still_forking_is_full_once_it_stalls),
        TEST(bursts_that_are_served_at_once_announce_nothing),
        TEST(a_queue_behind_idle_workers_raises_the_share),
        TEST(one_behind_running_requests_does_not),
        TEST(a_group_that_can_still_fork_is_left_to_do_so),
        TEST(announcements_are_spread_evenly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
