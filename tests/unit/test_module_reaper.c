/* SPDX-License-Identifier: Apache-2.0 */
/* The event MPM's reaper and limit, with the test as the MPM's threads. */
#include "module/fakes.h"

#include <pthread.h>

#include "event/event.h"

#define THREADS 4U

/* Twice what a child with that many threads should keep. */
#define COUNT 16U
#define EXCESS 8U

static struct fake_conn fakes[COUNT];

static void start(const char *policy)
{
    fake_start_child(THREADS, policy);
    fake_server.settings.floor_us = AKA_MS;
    assert_true(aka_reaper_start(NULL, NULL));
}

static void open_all(unsigned scripts)
{
    for (unsigned i = 0; i < COUNT; i++) {
        fake_open(&fakes[i], i < scripts ? UNIT_SCRIPT : UNIT_BROWSER,
                  AKA_PLACE_ANY);
        aka_limit_count(&fakes[i].conn, true);
    }
}

static void give_all(void)
{
    for (unsigned i = 0; i < COUNT; i++) {
        aka_reaper_give(&fakes[i].conn);
    }
}

static int stop(void **state)
{
    (void)state;
    for (unsigned i = 0; i < COUNT; i++) {
        aka_reaper_take_back(&fakes[i].conn);
        aka_limit_count(&fakes[i].conn, false);
        loopback_close(fakes[i].pair);
    }
    fake_stop_child();
    return 0;
}

/* Picks up those that the reaper has shut, and returns how many it has. */
static unsigned pick_up(void)
{
    unsigned count = 0;

    for (unsigned i = 0; i < COUNT; i++) {
        if (loopback_is_readable(fakes[i].pair.server, 0)) {
            aka_reaper_take_back(&fakes[i].conn);
            assert_int_equal(aka_connection_state(&fakes[i].conn.core),
                             AKA_ENDED);
            count++;
        }
    }
    return count;
}

static void it_ends_no_more_at_once_than_threads_can_close(void **state)
{
    (void)state;
    start("knee start=1ms");
    open_all(0);
    give_all();
    UNIT_AWAIT(fake_counted(AKA_COUNT_CLOSED_EARLY) >= THREADS - 1);
    poll(NULL, 0, 20);
    assert_int_equal(fake_counted(AKA_COUNT_CLOSED_EARLY), THREADS - 1);
    UNIT_AWAIT(pick_up() == COUNT);
}

static void under_auto_it_sheds_the_excess_and_only_browsers(void **state)
{
    const unsigned scripts = 4;

    (void)state;
    start("auto");
    open_all(scripts);
    assert_int_equal(aka_reaper_place(), AKA_PLACE_FULL);
    give_all();
    UNIT_AWAIT(pick_up() >= EXCESS);
    assert_int_equal(aka_reaper_place(), AKA_PLACE_ANY);
    assert_int_equal(pick_up(), EXCESS);
    for (unsigned i = 0; i < scripts; i++) {
        assert_false(loopback_is_readable(fakes[i].pair.server, 0));
    }
}

/* Its connections' requests come at about the moment that they fall due.
 * Returns non-NULL if one was shut, and it was not told, or the reverse. */
static void *race(void *argument)
{
    struct fake_conn *own = argument;
    uint64_t seed = (uint64_t)(own - fakes);
    void *fault = NULL;

    for (struct fake_conn *fake = own; fake < own + COUNT / THREADS; fake++) {
        struct aka_connection *core = &fake->conn.core;

        while (aka_connection_state(core) != AKA_ENDED) {
            struct timespec gap =
                aka_timespec((aka_us)(unit_random(&seed) % 1100));

            aka_limit_count_thread(&fake->conn, true);
            unit_answer(core, UNIT_BROWSER, aka_reaper_place(), aka_now_us());
            aka_limit_count_thread(&fake->conn, false);
            aka_reaper_give(&fake->conn);
            nanosleep(&gap, NULL);
            aka_reaper_take_back(&fake->conn);
            if (loopback_is_readable(fake->pair.server, 0)
                != (aka_connection_state(core) == AKA_ENDED)) {
                fault = fake;
            }
        }
    }
    return fault;
}

static void a_connection_is_either_taken_back_or_ended(void **state)
{
    pthread_t threads[THREADS];

    (void)state;
    start("knee start=1ms window=100000");
    open_all(0);
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, race,
                                        &fakes[i * COUNT / THREADS]),
                         0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        void *fault;

        pthread_join(threads[i], &fault);
        assert_null(fault);
    }
    assert_int_equal(fake_counted(AKA_COUNT_CLOSED_EARLY), COUNT);
}

#define TEST(name) cmocka_unit_test_teardown(name, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_ends_no_more_at_once_than_threads_can_close),
        TEST(under_auto_it_sheds_the_excess_and_only_browsers),
        TEST(a_connection_is_either_taken_back_or_ended),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
