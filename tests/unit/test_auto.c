/* SPDX-License-Identifier: Apache-2.0 */
/* What `auto` learns from waits alone. test_simulation.c closes the loop. */
#include "unit.h"

#include <math.h>
#include <string.h>

#define FLOOR_US (50 * AKA_MS)
#define CEILING_US (5 * AKA_SECOND)

static struct aka_auto waits;
static aka_us now_us;
static uint64_t seed;

static int forget(void **state)
{
    (void)state;
    memset(&waits, 0, sizeof waits);
    now_us = UNIT_EPOCH_US;
    seed = 1;
    return 0;
}

static void record(enum aka_outcome outcome, double waited_ms)
{
    now_us += 5 * AKA_MS;
    aka_auto_record(&waits, outcome, (aka_us)(waited_ms * AKA_MS), 0, FLOOR_US,
                    CEILING_US, now_us);
}

static aka_us timeout_ms(void)
{
    return aka_auto_timeout_us(&waits, FLOOR_US, CEILING_US) / AKA_MS;
}

/* Pages of ten objects, after which the user is away for 2 to 3 s. */
static void browse(unsigned pages, double median_ms)
{
    for (unsigned i = 0; i < 10 * pages; i++) {
        record(AKA_REUSED, i % 10 == 9 ? 2000 + 1000 * unit_uniform(&seed)
                                       : unit_lognormal(&seed, median_ms, 0.3));
    }
}

static void it_is_cautious_until_it_has_samples(void **state)
{
    (void)state;
    browse(3, 60);
    assert_int_equal(timeout_ms(), 500);
    assert_int_equal(aka_auto_timeout_us(&waits, FLOOR_US, 200 * AKA_MS),
                     200 * AKA_MS);
}

static void it_settles_past_the_burst_and_short_of_think_times(void **state)
{
    (void)state;
    browse(500, 60);
    assert_in_range(timeout_ms(), 130, 220);
}

static void old_traffic_is_forgotten(void **state)
{
    (void)state;
    browse(500, 300);
    assert_true(timeout_ms() > 650);
    browse(1500, 60);
    assert_in_range(timeout_ms(), 130, 220);
}

static void the_floor_holds(void **state)
{
    (void)state;
    browse(2000, 4);
    assert_int_equal(timeout_ms(), 50);
}

static void with_no_burst_it_stays_cautious(void **state)
{
    (void)state;
    for (int i = 0; i < 5000; i++) {
        record(i % 2 ? AKA_REUSED : AKA_ABANDONED, 3000);
    }
    assert_in_range(timeout_ms(), 500, 520);
}

static void traffic_with_no_valley_still_gets_a_timeout(void **state)
{
    (void)state;
    for (int i = 0; i < 10000; i++) {
        double gap_ms = 20 * pow(3000, unit_uniform(&seed));

        record(gap_ms < 5000 ? AKA_REUSED : AKA_CUT, fmin(gap_ms, 5000));
    }
    assert_in_range(timeout_ms(), 500, 4000);
}

static void cuts_in_mid_burst_make_it_look_further(void **state)
{
    (void)state;
    waits.timeout_us = FLOOR_US;
    for (int i = 0; i < 2000; i++) {
        double gap_ms = unit_lognormal(&seed, 300, 0.3);
        double cut_ms = (double)timeout_ms();

        record(gap_ms < cut_ms ? AKA_REUSED : AKA_CUT, fmin(gap_ms, cut_ms));
    }
    assert_true(timeout_ms() > 600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(it_is_cautious_until_it_has_samples, forget),
        cmocka_unit_test_setup(
            it_settles_past_the_burst_and_short_of_think_times, forget),
        cmocka_unit_test_setup(old_traffic_is_forgotten, forget),
        cmocka_unit_test_setup(the_floor_holds, forget),
        cmocka_unit_test_setup(with_no_burst_it_stays_cautious, forget),
        cmocka_unit_test_setup(traffic_with_no_valley_still_gets_a_timeout,
                               forget),
        cmocka_unit_test_setup(cuts_in_mid_burst_make_it_look_further, forget),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
