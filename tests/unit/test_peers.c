/* SPDX-License-Identifier: Apache-2.0 */
/* What is remembered of an address. */
#include "unit.h"

#include <string.h>

#define KEY UINT64_C(0x1111111100000005)
#define CLASHING_KEY UINT64_C(0x2222222200000005)

static struct aka_peers peers;

static int start(void **state)
{
    (void)state;
    memset(&peers, 0, sizeof peers);
    return 0;
}

static struct aka_peer_waits waits_at(uint64_t key, aka_us at_ms)
{
    return aka_peer_waits(&peers, key, UNIT_AT(at_ms));
}

static aka_us mean_ms_after(unsigned count, aka_us waited_ms)
{
    for (unsigned i = 0; i < count; i++) {
        aka_peer_note_wait(&peers, KEY, waited_ms * AKA_MS, UNIT_AT(0));
    }
    return waits_at(KEY, 0).mean_us / AKA_MS;
}

static void the_first_waits_count_alike_and_later_ones_fade(void **state)
{
    (void)state;
    assert_int_equal(mean_ms_after(1, 400), 400);
    assert_in_range(mean_ms_after(3, 0), 99, 100);
    assert_int_equal(waits_at(KEY, 0).count, 4);
    assert_int_equal(mean_ms_after(1000, 0), 0);
    assert_int_equal(waits_at(KEY, 0).count, AKA_PEER_COUNT_MAX);
    assert_in_range(mean_ms_after(1, 5000), 99, 101);
}

static void waits_are_soon_forgotten_and_never_anothers(void **state)
{
    (void)state;
    mean_ms_after(10, 0);
    assert_int_equal(waits_at(KEY, 4000).count, 10);
    assert_int_equal(waits_at(KEY, 5000).count, 0);
    assert_int_equal(waits_at(CLASHING_KEY, 0).count, 0);
    aka_peer_note_arrival(&peers, CLASHING_KEY, UNIT_AT(0));
    assert_int_equal(waits_at(CLASHING_KEY, 0).count, 0);
}

static void arrivals_alone_do_not_keep_an_address_in_mind(void **state)
{
    (void)state;
    for (aka_us at_ms = 0; at_ms < 5000; at_ms += 10) {
        aka_peer_note_arrival(&peers, KEY, UNIT_AT(at_ms));
    }
    assert_int_equal(waits_at(KEY, 4999).arrivals, AKA_PEER_COUNT_MAX);
    assert_int_equal(waits_at(KEY, 5000).arrivals, 0);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_first_waits_count_alike_and_later_ones_fade),
        TEST(waits_are_soon_forgotten_and_never_anothers),
        TEST(arrivals_alone_do_not_keep_an_address_in_mind),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
