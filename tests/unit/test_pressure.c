/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <string.h>

#include "runtime/announce.h"
#include "runtime/demand.h"

static struct aka_pressure pressure;

static int rest(void **state)
{
    (void)state;
    memset(&pressure, 0, sizeof pressure);
    return 0;
}

static uint32_t need(uint32_t occupied, uint32_t waiting, aka_us at_ms)
{
    const struct aka_load load = {.capacity = 32,
                                  .occupied = occupied,
                                  .offers = 8,
                                  .free = AKA_FREE_UNKNOWN,
                                  .waiting = waiting};

    return aka_pressure_need(&pressure, &load, UNIT_EPOCH_US + at_ms * AKA_MS);
}

static void tick(uint32_t occupied, uint32_t pinned, uint32_t waiting,
                 aka_us at_ms)
{
    const struct aka_load load = {.capacity = 32,
                                  .occupied = occupied,
                                  .pinned = pinned,
                                  .waiting = waiting};

    aka_pressure_update(&pressure, &load, 300 * AKA_MS, AKA_TICK_US,
                        UNIT_EPOCH_US + at_ms * AKA_MS);
}

static void a_full_group_reclaims_as_many_as_wait_and_no_more(void **state)
{
    (void)state;
    assert_int_equal(need(32, 0, 0), 0);
    assert_int_equal(need(32, 3, 1), 0);
    assert_int_equal(need(32, 3, 2), 3);
    for (int i = 0; i < 3; i++) {
        aka_pressure_picked(&pressure, UNIT_EPOCH_US + 2 * AKA_MS);
    }
    assert_int_equal(need(32, 3, 3), 0);
    aka_pressure_served(&pressure, UNIT_EPOCH_US + 3 * AKA_MS);
    assert_int_equal(need(32, 3, 4), 0);
    assert_int_equal(need(32, 3, 5), 1);
    /* The other two never turned up. */
    need(32, 3, 99);
    assert_int_equal(need(32, 3, 100), 3);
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
    assert_int_equal(need(10, 0, 31), 0);
    assert_int_equal(need(10, 2, 200), 0);
    assert_int_equal(need(10, 2, 201), 2);
}

static void bursts_that_are_served_at_once_announce_nothing(void **state)
{
    (void)state;
    for (aka_us at_ms = 0; at_ms < 60000; at_ms += 700) {
        tick(1, 0, 5, at_ms);
        for (int i = 0; i < 5; i++) {
            aka_pressure_served(&pressure,
                                UNIT_EPOCH_US + (at_ms + i) * AKA_MS);
        }
        assert_int_equal(pressure.announce_ppm, 0);
    }
    assert_false(
        aka_pressure_is_short(&pressure, UNIT_EPOCH_US + 60 * AKA_SECOND));
}

static void a_queue_that_stands_still_raises_the_share(void **state)
{
    uint32_t before = 0;

    (void)state;
    tick(32, 0, 2, 0);
    for (aka_us at_ms = 100; at_ms < 1000; at_ms += 50) {
        tick(32, 0, 2, at_ms);
        assert_true(pressure.announce_ppm > before);
        before = pressure.announce_ppm;
    }
    assert_true(pressure.crowded);
}

static void a_group_that_can_still_fork_is_left_to_do_so(void **state)
{
    (void)state;
    for (aka_us at_ms = 0; at_ms < 10000; at_ms += 50) {
        tick(12, 0, 100, at_ms);
        assert_true(pressure.announce_ppm < AKA_PPM / 3);
    }
    tick(32, 0, 100, 10000);
    assert_true(pressure.announce_ppm > AKA_PPM * 9 / 10);
}

static void a_queue_as_long_as_the_group_crowds_it_at_once(void **state)
{
    tick(5, 0, 31, 0);
    assert_false(pressure.crowded);
    rest(state);
    tick(5, 0, 32, 0);
    assert_true(pressure.crowded);
}

static void the_last_worker_is_not_kept_from_the_queue(void **state)
{
    (void)state;
    tick(32, 31, 1, 0);
    assert_int_equal(pressure.announce_ppm, AKA_PPM);
    tick(32, 31, 0, 50);
    assert_int_equal(pressure.announce_ppm, 0);
}

static void announcements_are_spread_evenly(void **state)
{
    (void)state;
    pressure.announce_ppm = AKA_PPM / 4;
    for (int i = 0; i < 100; i++) {
        assert_int_equal(aka_pressure_announces(&pressure, false), i % 4 == 0);
    }
}

static void some_workers_are_always_kept_from_protected_clients(void **state)
{
    (void)state;
    assert_int_equal(aka_protected_limit(1, 2 * AKA_SECOND), 0);
    assert_int_equal(aka_protected_limit(16, 2 * AKA_SECOND), 15);
    assert_int_equal(aka_protected_limit(400, 2 * AKA_SECOND), 375);
    assert_int_equal(aka_protected_limit(400, 5 * AKA_SECOND), 350);
    assert_int_equal(aka_protected_limit(400, AKA_DURATION_MAX), 200);
}

#define LOAD(connections, busy, factor)                                        \
    (&(struct aka_event_load){(connections), 32, (busy), (factor)})

static void an_event_child_sheds_before_it_stops_accepting(void **state)
{
    (void)state;
    assert_int_equal(aka_event_excess(LOAD(60, 1, 2)), 0);
    assert_in_range(aka_event_excess(LOAD(93, 1, 2)), 1, 10);
    assert_int_equal(aka_event_excess(LOAD(93, 1, 16)), 0);
    assert_int_equal(aka_event_excess(LOAD(32, 32, 2)), 0);
    assert_true(aka_event_has_room(LOAD(60, 1, 2)));
    assert_false(aka_event_has_room(LOAD(70, 1, 2)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(
            a_full_group_reclaims_as_many_as_wait_and_no_more, rest),
        cmocka_unit_test_setup(
            a_queue_that_free_workers_are_draining_reclaims_nothing, rest),
        cmocka_unit_test_setup(a_group_still_forking_is_full_once_it_stalls,
                               rest),
        cmocka_unit_test_setup(bursts_that_are_served_at_once_announce_nothing,
                               rest),
        cmocka_unit_test_setup(a_queue_that_stands_still_raises_the_share,
                               rest),
        cmocka_unit_test_setup(a_group_that_can_still_fork_is_left_to_do_so,
                               rest),
        cmocka_unit_test_setup(a_queue_as_long_as_the_group_crowds_it_at_once,
                               rest),
        cmocka_unit_test_setup(the_last_worker_is_not_kept_from_the_queue,
                               rest),
        cmocka_unit_test_setup(announcements_are_spread_evenly, rest),
        cmocka_unit_test(some_workers_are_always_kept_from_protected_clients),
        cmocka_unit_test(an_event_child_sheds_before_it_stops_accepting),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
