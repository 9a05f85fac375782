/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <pthread.h>
#include <stdlib.h>

#include "aka/gateway/slots.h"

/* Into a third word of the bitmap. */
#define COUNT 130U
#define GATEWAYS 3U
#define ROUNDS 50000

static const uint64_t all[] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
static struct aka_slots slots;

static int set_up(void **state)
{
    size_t bytes = aka_slots_bytes(COUNT);

    assert_int_equal(posix_memalign(state, 64, bytes), 0);
    slots = aka_slots_view(memset(*state, 0, bytes), COUNT);
    return 0;
}

static int tear_down(void **state)
{
    free(*state);
    return 0;
}

static void the_parts_fill_the_memory_and_do_not_overlap(void **state)
{
    size_t used =
        (size_t)((char *)&slots.free[aka_slot_words(COUNT)] - (char *)*state);

    assert_int_equal((used + 63) / 64 * 64, aka_slots_bytes(COUNT));
    for (uint32_t slot = 0; slot < COUNT; slot++) {
        aka_slots_set_free(&slots, slot);
    }
    assert_int_equal(aka_slots_staying(&slots, 0), 0);
    aka_slots_set_staying(&slots, COUNT - 1, 0);
    assert_int_equal(aka_slots_staying(&slots, 0), 1);
    assert_int_equal(aka_slots_free_count(&slots), COUNT);
}

static uint32_t claim(const uint64_t *usable)
{
    uint32_t slot = aka_slots_find(&slots, usable, 0);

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
    pthread_t gateways[GATEWAYS];
    int clashes[GATEWAYS] = {0};

    (void)state;
    aka_slots_set_free(&slots, 0);
    aka_slots_set_free(&slots, 1);
    for (uint32_t i = 0; i < GATEWAYS; i++) {
        assert_int_equal(
            pthread_create(&gateways[i], NULL, claim_and_free, &clashes[i]), 0);
    }
    for (uint32_t i = 0; i < GATEWAYS; i++) {
        pthread_join(gateways[i], NULL);
        assert_int_equal(clashes[i], 0);
    }
    assert_int_equal(aka_slots_free_count(&slots), 2);
}

static void each_gateway_sees_the_others_queues(void **state)
{
    (void)state;
    aka_slots_set_tally(&slots, 2, AKA_TALLY_QUEUED, 7);
    assert_true(aka_slots_are_wanted(&slots, 0));
    assert_false(aka_slots_are_wanted(&slots, 2));
    aka_slots_set_tally(&slots, 0, AKA_TALLY_QUEUED, 3);
    aka_slots_set_tally(&slots, 2, AKA_TALLY_QUEUED, 0);
    assert_int_equal(aka_slots_total(&slots, AKA_TALLY_QUEUED), 3);
    assert_false(aka_slots_are_wanted(&slots, 0));
}

static void children_can_take_turns(void **state)
{
    (void)state;
    aka_slots_set_free(&slots, 3);
    aka_slots_set_free(&slots, 70);
    assert_int_equal(aka_slots_find(&slots, all, 3), 3);
    assert_int_equal(aka_slots_find(&slots, all, 4), 70);
    assert_int_equal(aka_slots_find(&slots, all, 71), 3);
    aka_slots_take(&slots, 3);
    assert_int_equal(aka_slots_find(&slots, all, 71), 70);
}

static enum aka_phase after(uint32_t generation, enum aka_phase phase)
{
    aka_generation_move(slots.head, generation, phase);
    return aka_generation_phase(slots.head, generation);
}

static void a_generation_moves_only_as_its_diagram_says(void **state)
{
    (void)state;
    aka_generation_begin(slots.head, 1);
    assert_int_equal(after(1, AKA_PHASE_LOADING), AKA_PHASE_RUNNING);
    assert_int_equal(after(1, AKA_PHASE_RESTARTING), AKA_PHASE_RESTARTING);
    assert_int_equal(after(1, AKA_PHASE_LOADING), AKA_PHASE_LOADING);
    assert_int_equal(after(1, AKA_PHASE_RESTARTING), AKA_PHASE_LOADING);
    assert_int_equal(after(1, AKA_PHASE_DRAINING), AKA_PHASE_DRAINING);
    assert_int_equal(after(1, AKA_PHASE_RUNNING), AKA_PHASE_DRAINING);
}

static void an_old_generation_cannot_move_the_latest(void **state)
{
    (void)state;
    aka_generation_begin(slots.head, 7);
    assert_int_equal(after(5, AKA_PHASE_STOPPING), AKA_PHASE_REPLACED);
    assert_int_equal(aka_generation_age(slots.head, 5), 2);
    assert_int_equal(aka_generation_latest_phase(slots.head),
                     AKA_PHASE_RUNNING);
    assert_int_equal(after(7, AKA_PHASE_STOPPING), AKA_PHASE_STOPPING);
    assert_int_equal(aka_generation_age(slots.head, 5), 2);
}

static void a_child_leaves_only_to_one_that_is_no_older(void **state)
{
    (void)state;
    aka_slots_set_staying(&slots, 0, 4);
    aka_slots_set_staying(&slots, 1, 5);
    aka_slots_set_staying(&slots, 2, 5);
    assert_true(aka_slots_try_to_leave(&slots, 1, 5));
    assert_false(aka_slots_try_to_leave(&slots, 2, 5));
    assert_true(aka_slots_try_to_leave(&slots, 0, 4));
    aka_slots_set_staying(&slots, 1, 6);
    assert_true(aka_slots_try_to_leave(&slots, 2, 5));
}

static void a_dismissed_child_is_not_counted_on(void **state)
{
    (void)state;
    aka_slots_set_staying(&slots, 0, 5);
    aka_slots_set_staying(&slots, 1, 5);
    assert_false(aka_slots_set_leaving(&slots, 1, 4));
    assert_true(aka_slots_set_leaving(&slots, 1, 5));
    assert_false(aka_slots_try_to_leave(&slots, 0, 5));
    assert_true(aka_slots_try_to_leave(&slots, 1, 5));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_parts_fill_the_memory_and_do_not_overlap),
        TEST(the_lowest_slot_that_is_free_and_usable_is_claimed),
        TEST(gateways_that_race_neither_share_nor_lose_a_child),
        TEST(each_gateway_sees_the_others_queues),
        TEST(children_can_take_turns),
        TEST(a_generation_moves_only_as_its_diagram_says),
        TEST(an_old_generation_cannot_move_the_latest),
        TEST(a_child_leaves_only_to_one_that_is_no_older),
        TEST(a_dismissed_child_is_not_counted_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
