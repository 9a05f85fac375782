/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <pthread.h>
#include <stdlib.h>

#include "aka/gateway/slots.h"

/* Into a third word of the bitmap. */
#define COUNT 130U
#define SEATS 3U
#define SERVERS 5U
#define ROUNDS 50000

static const uint64_t all[] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
static struct aka_slots slots;

static int set_up(void **state)
{
    size_t bytes = aka_slots_bytes(COUNT, SERVERS);

    assert_int_equal(posix_memalign(state, 64, bytes), 0);
    slots = aka_slots_view(memset(*state, 0, bytes), COUNT, SEATS);
    return 0;
}

static int tear_down(void **state)
{
    free(*state);
    return 0;
}

static void the_parts_fill_the_memory_and_do_not_overlap(void **state)
{
    assert_ptr_equal(slots.needs_direct + SERVERS,
                     (char *)*state + aka_slots_bytes(COUNT, SERVERS));
    for (uint32_t slot = 0; slot < COUNT; slot++) {
        aka_slots_set_free(&slots, slot);
    }
    assert_false(aka_slots_have_a_child(&slots));
    assert_int_equal(slots.needs_direct[0], 0);
    slots.slots[COUNT - 1].pid = 1;
    assert_true(aka_slots_have_a_child(&slots));
    assert_int_equal(aka_slots_free_count(&slots), COUNT);
}

static uint32_t claim(const uint64_t *usable)
{
    uint32_t slot = aka_slots_find(&slots, usable);

    return slot != AKA_NO_SLOT && aka_slots_take(&slots, slot) ? slot
                                                               : AKA_NO_SLOT;
}

static void the_lowest_slot_that_is_free_and_usable_is_claimed(void **state)
{
    const uint64_t usable[] = {~aka_slot_bit(2), UINT64_MAX, UINT64_MAX};
    const uint32_t order[] = {5, 63, 64, COUNT - 1};

    (void)state;
    aka_slots_set_free(&slots, 2);
    for (size_t i = AKA_COUNT_OF(order); i-- > 0;) {
        aka_slots_set_free(&slots, order[i]);
    }
    for (size_t i = 0; i < AKA_COUNT_OF(order); i++) {
        assert_int_equal(claim(usable), order[i]);
        assert_false(aka_slots_take(&slots, order[i]));
    }
    assert_int_equal(claim(usable), AKA_NO_SLOT);
    assert_true(aka_slots_take(&slots, 2));
    assert_int_equal(aka_slots_free_count(&slots), 0);
}

/* Counts the claims that found their child taken. */
static void *claim_and_free(void *clashes)
{
    for (int i = 0; i < ROUNDS; i++) {
        uint32_t slot = claim(all);

        if (slot != AKA_NO_SLOT) {
            *(int *)clashes += atomic_exchange(&slots.slots[slot].pid, 1);
            atomic_store(&slots.slots[slot].pid, 0);
            aka_slots_set_free(&slots, slot);
        }
    }
    return NULL;
}

static void gateways_that_race_neither_share_nor_lose_a_child(void **state)
{
    pthread_t gateways[SEATS];
    int clashes[SEATS] = {0};

    (void)state;
    aka_slots_set_free(&slots, 0);
    aka_slots_set_free(&slots, 1);
    for (uint32_t i = 0; i < SEATS; i++) {
        assert_int_equal(
            pthread_create(&gateways[i], NULL, claim_and_free, &clashes[i]), 0);
    }
    for (uint32_t i = 0; i < SEATS; i++) {
        pthread_join(gateways[i], NULL);
        assert_int_equal(clashes[i], 0);
    }
    assert_int_equal(aka_slots_free_count(&slots), 2);
}

static void each_gateway_sees_the_others_queues(void **state)
{
    (void)state;
    aka_slots_set_queued(&slots, 2, 7);
    assert_true(aka_slots_are_wanted(&slots, 0));
    assert_false(aka_slots_are_wanted(&slots, 2));
    aka_slots_set_queued(&slots, 0, 3);
    aka_slots_set_queued(&slots, 2, 0);
    assert_int_equal(slots.head->queued, 3);
    assert_false(aka_slots_are_wanted(&slots, 0));
}

static void a_stop_does_not_undo_a_replacement(void **state)
{
    (void)state;
    assert_int_equal(aka_slots_phase(&slots), AKA_PHASE_RUNNING);
    aka_slots_stop(&slots);
    assert_int_equal(aka_slots_phase(&slots), AKA_PHASE_STOPPING);
    slots.head->phase = AKA_PHASE_REPLACED;
    aka_slots_stop(&slots);
    assert_int_equal(aka_slots_phase(&slots), AKA_PHASE_REPLACED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_parts_fill_the_memory_and_do_not_overlap),
        TEST(the_lowest_slot_that_is_free_and_usable_is_claimed),
        TEST(gateways_that_race_neither_share_nor_lose_a_child),
        TEST(each_gateway_sees_the_others_queues),
        TEST(a_stop_does_not_undo_a_replacement),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
