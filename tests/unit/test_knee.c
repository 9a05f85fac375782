/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#define FLOOR_US (50 * AKA_MS)
#define CEILING_US (15 * AKA_SECOND)

static struct aka_knee knee;
static struct aka_knee_params params;

static void start(const char *policy)
{
    params = unit_settings(AKA_SETTING_POLICY, policy).knee;
    aka_knee_reset(&knee);
}

static void feed(unsigned count, aka_us gap_us)
{
    for (unsigned i = 0; i < count; i++) {
        aka_knee_record(&knee, &params, gap_us, FLOOR_US, CEILING_US);
    }
}

static aka_us timeout_ms(void)
{
    return (aka_knee_timeout_us(&knee, &params, FLOOR_US, CEILING_US) + 1)
           / AKA_MS;
}

/* Bins of 50 ms hold 0, 60, 30, 8 and 2, so the fifth is the foot. */
static void feed_peak(void)
{
    feed(60, 75 * AKA_MS);
    feed(30, 125 * AKA_MS);
    feed(8, 175 * AKA_MS);
    feed(2, 225 * AKA_MS);
}

static void it_moves_a_tenth_of_the_way_once_a_window(void **state)
{
    (void)state;
    start("knee window=100");
    feed(99, 75 * AKA_MS);
    assert_int_equal(timeout_ms(), 15000);

    start("knee window=100");
    feed_peak();
    assert_int_equal(timeout_ms(), 15000 * 9 / 10 + 250 / 10);
}

static void target_and_bin_move_the_foot(void **state)
{
    (void)state;
    start("knee window=100 alpha=0 target=0.1");
    feed_peak();
    assert_int_equal(timeout_ms(), 200);

    start("knee window=100 alpha=0 bin=100ms");
    feed_peak();
    assert_int_equal(timeout_ms(), 300);
}

static void it_grows_by_the_last_bins_excess(void **state)
{
    (void)state;
    start("knee window=100 start=150ms");
    feed(45, 75 * AKA_MS);
    feed(15, 125 * AKA_MS);
    feed(40, AKA_NEVER);
    assert_int_equal(timeout_ms(), 180); /* 150 * (1 + 15/60 - 0.05) */
}

static void expired_waits_alone_raise_it_to_the_ceiling(void **state)
{
    (void)state;
    start("knee window=10 start=50ms");
    feed(10, AKA_NEVER);
    assert_int_equal(timeout_ms(), 97);
    feed(100, AKA_NEVER);
    assert_int_equal(timeout_ms(), 15000);
}

static void a_bin_that_the_timeout_cuts_is_no_foot(void **state)
{
    (void)state;
    start("knee window=100 start=101ms");
    feed(50, 75 * AKA_MS);
    feed(50, AKA_NEVER);
    assert_true(timeout_ms() > 150);
}

static void it_stays_between_the_floor_and_the_ceiling(void **state)
{
    uint64_t seed = 7;

    (void)state;
    start("knee window=10 bin=1ms alpha=0.5");
    for (int i = 0; i < 100000; i++) {
        feed(1, (aka_us)unit_random(&seed) >> (unit_random(&seed) % 64));
        assert_in_range(knee.timeout_us, i < 9 ? 0 : FLOOR_US, CEILING_US);
    }
    assert_int_equal(aka_knee_timeout_us(&knee, &params, AKA_SECOND, AKA_MS),
                     AKA_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_moves_a_tenth_of_the_way_once_a_window),
        cmocka_unit_test(target_and_bin_move_the_foot),
        cmocka_unit_test(it_grows_by_the_last_bins_excess),
        cmocka_unit_test(expired_waits_alone_raise_it_to_the_ceiling),
        cmocka_unit_test(a_bin_that_the_timeout_cuts_is_no_foot),
        cmocka_unit_test(it_stays_between_the_floor_and_the_ceiling),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
