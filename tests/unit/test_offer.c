/* SPDX-License-Identifier: Apache-2.0 */
/* Offers and watchers, and how demand is met with them. */
#include "unit.h"

#include <string.h>

#include "runtime/demand.h"

#define WORKERS 8U

/* Each worker is a process of its own, and both its ids are its index + 1. */
static struct unit_server server;
static struct aka_group groups[WORKERS];
static struct aka_worker workers[WORKERS];
static unsigned wakes[WORKERS];

static void take(unsigned which, int32_t pid)
{
    aka_worker_release(&workers[which]);
    groups[which] = aka_group_join(&server.state, 1, WORKERS, pid, UNIT_AT(0));
    groups[which].lists_free = true;
    aka_worker_take(&workers[which], &groups[which], AKA_WORKER_IDLE);
}

static int start(void **state)
{
    (void)state;
    unit_start(&server, WORKERS, AKA_SETTING_POLICY, "auto");
    memset(workers, 0, sizeof workers);
    memset(wakes, 0, sizeof wakes);
    for (unsigned i = 0; i < WORKERS; i++) {
        take(i, (int32_t)i + 1);
    }
    return 0;
}

static void wake(int32_t thread)
{
    assert_in_range(thread, 1, WORKERS);
    wakes[thread - 1]++;
}

/* One with a higher `cost` has been idle for less. */
static void offer(unsigned which, enum aka_offer kind, uint32_t cost)
{
    const struct aka_offer_terms terms = {.kind = kind,
                                          .expires_us = UNIT_AT(5000),
                                          .idle_since_us =
                                              UNIT_AT((aka_us)cost - 1000)};

    aka_offer_make(&workers[which], &terms);
    aka_offer_sleep(&workers[which], (int32_t)which + 1);
}

static enum aka_offer standing(unsigned which, aka_us at_ms)
{
    return aka_offer_of(groups, workers[which].record, UNIT_AT(at_ms));
}

static bool pick(bool is_overdue)
{
    return aka_offer_pick(groups, is_overdue, wake, UNIT_AT(0));
}

static bool is_picked(unsigned which)
{
    return aka_offer_picked(&workers[which]) != AKA_OFFER_NONE;
}

static unsigned count_picked(void)
{
    unsigned count = 0;

    for (unsigned i = 0; i < WORKERS; i++) {
        count += is_picked(i);
    }
    return count;
}

static enum aka_post watch(unsigned which, aka_us at_ms)
{
    return aka_watch_take(&workers[which], UNIT_AT(at_ms));
}

static void an_offer_stands_until_it_expires_or_is_withdrawn(void **state)
{
    (void)state;
    offer(0, AKA_OFFER_CLOSE, 0);
    assert_int_equal(standing(0, 4999), AKA_OFFER_CLOSE);
    assert_int_equal(standing(0, 5000), AKA_OFFER_NONE);
    assert_false(aka_offer_pick(groups, false, wake, UNIT_AT(5000)));
    assert_int_equal(aka_offer_withdraw(&workers[0], &(bool){false}),
                     AKA_OFFER_CLOSE);
    assert_int_equal(standing(0, 0), AKA_OFFER_NONE);
    assert_false(pick(false));
}

static void after_a_restart_only_an_offer_to_close_stands(void **state)
{
    (void)state;
    offer(0, AKA_OFFER_CLOSE, 0);
    aka_worker_offer_room(&workers[2], true, UNIT_AT(0));
    assert_int_equal(standing(2, 0), AKA_OFFER_ROOM);
    aka_state_next_generation(&server.state);
    assert_int_equal(standing(0, 0), AKA_OFFER_CLOSE);
    assert_int_equal(standing(2, 0), AKA_OFFER_NONE);
}

static void a_worker_leaves_alone_a_record_that_it_has_lost(void **state)
{
    struct aka_worker old = workers[0];
    struct aka_record before;

    (void)state;
    old.group = &server.group;
    take(0, 99);
    assert_ptr_equal(workers[0].record, old.record);
    offer(0, AKA_OFFER_CLOSE, 0);
    assert_true(pick(false));
    memcpy(&before, old.record, sizeof before);

    aka_worker_set_state(&old, AKA_WORKER_FREE);
    aka_worker_set_queued(&old, 3);
    aka_offer_make(&old, &(struct aka_offer_terms){.kind = AKA_OFFER_CLOSE});
    aka_offer_sleep(&old, 7);
    aka_offer_accept(&old);
    assert_false(aka_offer_awake(&old));
    assert_int_equal(aka_offer_picked(&old), AKA_OFFER_NONE);
    assert_int_equal(aka_watch_take(&old, UNIT_AT(0)), AKA_POST_NONE);
    assert_int_equal(aka_offer_withdraw(&old, &(bool){false}), AKA_OFFER_NONE);
    aka_worker_release(&old);
    assert_memory_equal(workers[0].record, &before, sizeof before);
}

static void forged_values_hold_nothing_up(void **state)
{
    struct aka_group_head *head = groups->head;

    (void)state;
    offer(0, AKA_OFFER_CLOSE, 0);
    offer(1, AKA_OFFER_CLOSE, 0);
    workers[0].record->expires_us = INT64_MAX;
    workers[1].record->vhost = UINT32_MAX;
    workers[1].record->idle_since_us = INT64_MIN;
    head->used = head->pick_cursor = head->last_picked = UINT32_MAX;
    head->watchers[0] = UINT64_MAX;
    head->watchers[1] = UINT64_MAX << 24;
    assert_int_equal(standing(0, 0), AKA_OFFER_NONE);
    assert_int_equal(watch(1, 0), AKA_POST_RENEWED);
    assert_true(pick(true));
    assert_true(is_picked(1));
}

static void the_oldest_goes_first(void **state)
{
    const unsigned expected[] = {2, 3, 0, 1};

    (void)state;
    offer(0, AKA_OFFER_CLOSE, 400);
    offer(1, AKA_OFFER_CLOSE, 500);
    offer(2, AKA_OFFER_CLOSE, 100);
    offer(3, AKA_OFFER_CLOSE, 200);
    aka_worker_offer_room(&workers[4], true, UNIT_AT(0));
    for (unsigned i = 0; i < AKA_COUNT_OF(expected); i++) {
        assert_true(pick(false));
        assert_true(is_picked(expected[i]));
        assert_int_equal(count_picked(), i + 1);
    }
    assert_false(pick(false));
}

static void a_pick_outlasts_a_renewal_and_ends_when_accepted(void **state)
{
    (void)state;
    offer(0, AKA_OFFER_CLOSE, 0);
    assert_true(pick(false));
    offer(0, AKA_OFFER_CLOSE, 0);
    assert_int_equal(aka_offer_picked(&workers[0]), AKA_OFFER_CLOSE);
    aka_offer_accept(&workers[0]);
    assert_false(is_picked(0));
    assert_false(pick(false));
}

static void a_worker_is_woken_once_and_only_while_it_sleeps(void **state)
{
    (void)state;
    offer(0, AKA_OFFER_CLOSE, 0);
    watch(0, 0);
    aka_watch_alert(groups, wake, UNIT_AT(0));
    aka_watch_alert(groups, wake, UNIT_AT(0));
    assert_int_equal(wakes[0], 1);
    assert_true(aka_offer_awake(&workers[0]));
    assert_true(pick(false));
    assert_int_equal(wakes[0], 1);
    assert_false(aka_offer_awake(&workers[0]));
}

static void a_process_that_does_not_answer_comes_last(void **state)
{
    (void)state;
    take(1, 1);
    offer(0, AKA_OFFER_CLOSE, 100);
    offer(1, AKA_OFFER_CLOSE, 200);
    offer(2, AKA_OFFER_CLOSE, 300);
    assert_true(pick(false) && is_picked(0));
    assert_true(pick(true) && is_picked(2));
    assert_true(pick(false) && is_picked(1));
}

static void but_only_until_it_does(void **state)
{
    (void)state;
    offer(0, AKA_OFFER_CLOSE, 100);
    offer(1, AKA_OFFER_CLOSE, 200);
    offer(2, AKA_OFFER_CLOSE, 300);
    assert_true(pick(false) && pick(true));
    aka_offer_awake(&workers[0]);
    aka_offer_withdraw(&workers[0], &(bool){false});
    offer(0, AKA_OFFER_CLOSE, 100);
    assert_true(pick(false) && is_picked(0));
}

static void two_watch_and_never_from_one_process(void **state)
{
    (void)state;
    take(1, 1);
    for (unsigned i = 0; i < 4; i++) {
        offer(i, AKA_OFFER_CLOSE, 0);
    }
    assert_int_equal(watch(0, 0), AKA_POST_RENEWED);
    assert_int_equal(watch(0, 1), AKA_POST_KEPT);
    assert_int_equal(watch(1, 1), AKA_POST_NONE);
    assert_int_equal(watch(2, 1), AKA_POST_RENEWED);
    assert_int_equal(watch(3, 1), AKA_POST_NONE);
    assert_false(aka_watch_leave(&workers[3]));
    assert_true(aka_watch_leave(&workers[2]));
    assert_int_equal(watch(3, 1), AKA_POST_RENEWED);
}

static void a_post_is_lost_with_its_offer_or_for_want_of_renewal(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 4; i++) {
        offer(i, AKA_OFFER_CLOSE, 0);
        watch(i, 0);
    }
    assert_int_equal(watch(0, 1000), AKA_POST_RENEWED);
    assert_int_equal(watch(2, 1499), AKA_POST_NONE);
    assert_int_equal(watch(2, 1500), AKA_POST_RENEWED);
    assert_int_equal(watch(3, 1500), AKA_POST_NONE);
    aka_offer_withdraw(&workers[0], &(bool){false});
    assert_int_equal(watch(3, 1500), AKA_POST_RENEWED);
}

static void an_appointment_passes_over_one_that_has_not_woken(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 4; i++) {
        offer(i, AKA_OFFER_CLOSE, 0);
    }
    watch(0, 0);
    aka_watch_appoint(groups, wake, UNIT_AT(0));
    aka_watch_appoint(groups, wake, UNIT_AT(0));
    assert_int_equal(wakes[0], 0);
    assert_int_equal(wakes[1] + wakes[2] + wakes[3], 2);
    assert_true(wakes[1] < 2 && wakes[2] < 2 && wakes[3] < 2);
}

static void offer_all_but_the_first(void)
{
    for (unsigned i = 1; i < WORKERS; i++) {
        offer(i, AKA_OFFER_CLOSE, i);
    }
}

static void one_offer_is_picked_for_each_newcomer(void **state)
{
    (void)state;
    offer_all_but_the_first();
    assert_false(aka_demand_meet(groups, 0, wake, UNIT_AT(0)));
    assert_false(aka_group_was_short(groups, UNIT_AT(0)));
    for (aka_us at_ms = 1; at_ms < 10; at_ms++) {
        assert_true(aka_demand_meet(groups, 3, wake, UNIT_AT(at_ms)));
        assert_int_equal(count_picked(), 3);
    }
    assert_true(aka_group_is_short(groups, UNIT_AT(10)));
    assert_false(aka_group_is_short(groups, UNIT_AT(10000)));
    assert_true(aka_group_was_short(groups, UNIT_AT(10000)));
}

static void none_is_picked_for_a_free_child_unless_it_is_stuck(void **state)
{
    (void)state;
    offer_all_but_the_first();
    aka_worker_set_state(&workers[0], AKA_WORKER_FREE);
    for (aka_us at_ms = 0; at_ms <= 250; at_ms++) {
        assert_int_equal(count_picked(), 0);
        aka_demand_meet(groups, 1, wake, UNIT_AT(at_ms));
    }
    assert_int_equal(count_picked(), 1);
}

static void an_event_child_sheds_only_if_no_sibling_has_room(void **state)
{
    const struct aka_signs signs = {.excess = 5};

    (void)state;
    aka_worker_offer_room(&workers[1], true, UNIT_AT(0));
    assert_int_equal(aka_demand(groups, signs, UNIT_AT(1000)), 0);
    assert_int_equal(aka_demand(groups, signs, UNIT_AT(2000)), 5);
    aka_worker_offer_room(&workers[1], true, UNIT_AT(2000));
    aka_worker_offer_room(&workers[1], false, UNIT_AT(2000));
    assert_int_equal(aka_demand(groups, signs, UNIT_AT(2000)), 5);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_offer_stands_until_it_expires_or_is_withdrawn),
        TEST(after_a_restart_only_an_offer_to_close_stands),
        TEST(a_worker_leaves_alone_a_record_that_it_has_lost),
        TEST(forged_values_hold_nothing_up),
        TEST(the_oldest_goes_first),
        TEST(a_pick_outlasts_a_renewal_and_ends_when_accepted),
        TEST(a_worker_is_woken_once_and_only_while_it_sleeps),
        TEST(a_process_that_does_not_answer_comes_last),
        TEST(but_only_until_it_does),
        TEST(two_watch_and_never_from_one_process),
        TEST(a_post_is_lost_with_its_offer_or_for_want_of_renewal),
        TEST(an_appointment_passes_over_one_that_has_not_woken),
        TEST(one_offer_is_picked_for_each_newcomer),
        TEST(none_is_picked_for_a_free_child_unless_it_is_stuck),
        TEST(an_event_child_sheds_only_if_no_sibling_has_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
