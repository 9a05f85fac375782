/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "learn/ewma.h"

static void every_duration_lies_between_its_bins_edges(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < 100000; i++) {
        aka_us duration_us = (aka_us)(unit_random(&seed) >> (35 + i % 29));
        unsigned bin = aka_bin_of(duration_us);

        assert_true(aka_bin_edge_us(bin) <= duration_us);
        assert_true(duration_us < aka_bin_edge_us(bin + 1));
    }
}

static void no_bin_is_wider_than_an_eighth(void **state)
{
    (void)state;
    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        aka_us edge_us = aka_bin_edge_us(bin);

        assert_in_range(aka_bin_edge_us(bin + 1) - edge_us, AKA_MS,
                        aka_max(edge_us / 8, AKA_MS));
    }
}

static void extremes_fall_into_the_outer_bins(void **state)
{
    (void)state;
    assert_int_equal(aka_bin_of(INT64_MIN), 0);
    assert_int_equal(aka_bin_of(INT64_MAX), AKA_BINS - 1);
}

static void decay_forgets_a_share_and_at_last_everything(void **state)
{
    struct aka_histogram histogram = {0};

    (void)state;
    aka_histogram_add(&histogram, 100 * AKA_MS, 1000);
    aka_histogram_add(&histogram, 0, UINT64_MAX);
    aka_histogram_decay(&histogram, 0.25);
    assert_int_equal(histogram.bins[aka_bin_of(100 * AKA_MS)], 750);
    for (int i = 0; i < 100; i++) {
        aka_histogram_decay(&histogram, 0.25);
    }
    assert_int_equal(histogram.bins[aka_bin_of(100 * AKA_MS)], 0);
    assert_int_equal(histogram.bins[0], 0);
}

static void the_ewma_weighs_and_reaches_a_steady_sample(void **state)
{
    aka_us average_us = 15 * AKA_SECOND;

    (void)state;
    assert_int_equal(aka_ewma(1000, 200, 0.75), 800);
    assert_int_equal(aka_ewma(200, 1000, 0.75), 400);
    for (int i = 0; i < 200; i++) {
        average_us = aka_ewma(average_us, 450 * AKA_MS, 0.9);
    }
    assert_int_equal(average_us, 450 * AKA_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_duration_lies_between_its_bins_edges),
        cmocka_unit_test(no_bin_is_wider_than_an_eighth),
        cmocka_unit_test(extremes_fall_into_the_outer_bins),
        cmocka_unit_test(decay_forgets_a_share_and_at_last_everything),
        cmocka_unit_test(the_ewma_weighs_and_reaches_a_steady_sample),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
