/* SPDX-License-Identifier: Apache-2.0 */
/* Offers and watchers. */
#include "unit.h"

#include <string.h>

#include "aka/runtime/event.h"
#include "state/watch.h"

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

static void offer(unsigned which, aka_us idle_since_ms)
{
    aka_offer_make(&workers[which], UNIT_AT(idle_since_ms));
    aka_offer_sleep(&workers[which], (int32_t)which + 1);
}

static bool pick(void)
{
    return aka_offer_pick(groups, wake);
}

static bool is_picked(unsigned which)
{
    return aka_offer_is_picked(&workers[which]);
}

static unsigned count_picked(void)
{
    unsigned count = 0;

    for (unsigned i = 0; i < WORKERS; i++) {
        count += is_picked(i);
    }
    return count;
}

static enum aka_lease watch(unsigned which, aka_us at_ms)
{
    return aka_watch_take(&workers[which], UNIT_AT(at_ms));
}

static void an_offer_stands_until_it_is_withdrawn(void **state)
{
    (void)state;
    offer(0, 0);
    assert_true(aka_offer_is_open(workers[0].record));
    assert_true(aka_offer_withdraw(&workers[0]) & AKA_OFFER_MADE);
    assert_false(pick());
}

static void a_worker_leaves_alone_a_record_that_it_has_lost(void **state)
{
    struct aka_worker old = workers[0];
    struct aka_record before;

    (void)state;
    old.group = &server.group;
    take(0, 99);
    assert_ptr_equal(workers[0].record, old.record);
    offer(0, 0);
    assert_true(pick());
    memcpy(&before, old.record, sizeof before);

    aka_worker_set_state(&old, AKA_WORKER_FREE);
    aka_worker_set_queued(&old, 3);
    aka_offer_make(&old, 0);
    aka_offer_sleep(&old, 7);
    assert_false(aka_offer_awake(&old));
    assert_false(aka_offer_is_picked(&old));
    assert_int_equal(aka_watch_take(&old, UNIT_AT(0)), AKA_LEASE_NONE);
    assert_int_equal(aka_offer_withdraw(&old), 0);
    aka_worker_release(&old);
    assert_memory_equal(workers[0].record, &before, sizeof before);
}

static void forged_values_hold_nothing_up(void **state)
{
    struct aka_group_head *head = groups->head;

    (void)state;
    offer(0, 0);
    offer(1, 0);
    workers[1].record->idle_since_us = INT64_MIN;
    head->used = head->pick_cursor = UINT32_MAX;
    head->watchers[0] = UINT64_MAX;
    head->watchers[1] = UINT64_MAX << 24;
    assert_int_equal(watch(1, 0), AKA_LEASE_RENEWED);
    assert_true(pick());
    assert_true(is_picked(1));
}

static void the_oldest_goes_first(void **state)
{
    const unsigned expected[] = {2, 3, 0, 1};

    (void)state;
    offer(0, 400);
    offer(1, 500);
    offer(2, 100);
    offer(3, 200);
    for (unsigned i = 0; i < AKA_COUNT_OF(expected); i++) {
        assert_true(pick());
        assert_true(is_picked(expected[i]));
        assert_int_equal(count_picked(), i + 1);
    }
    assert_false(pick());
}

static void a_pick_outlasts_a_renewal(void **state)
{
    (void)state;
    offer(0, 0);
    assert_true(pick());
    offer(0, 0);
    assert_true(is_picked(0));
    assert_false(pick());
}

static void a_worker_is_woken_once_and_only_while_it_sleeps(void **state)
{
    (void)state;
    offer(0, 0);
    watch(0, 0);
    aka_watch_alert(groups, wake, UNIT_AT(0));
    aka_watch_alert(groups, wake, UNIT_AT(0));
    assert_int_equal(wakes[0], 1);
    assert_true(aka_offer_awake(&workers[0]));
    assert_true(pick());
    assert_int_equal(wakes[0], 1);
    assert_false(aka_offer_awake(&workers[0]));
}

static void two_watch_and_never_from_one_process(void **state)
{
    (void)state;
    take(1, 1);
    for (unsigned i = 0; i < 4; i++) {
        offer(i, 0);
    }
    assert_int_equal(watch(0, 0), AKA_LEASE_RENEWED);
    assert_int_equal(watch(0, 1), AKA_LEASE_KEPT);
    assert_int_equal(watch(1, 1), AKA_LEASE_NONE);
    assert_int_equal(watch(2, 1), AKA_LEASE_RENEWED);
    assert_int_equal(watch(3, 1), AKA_LEASE_NONE);
    assert_false(aka_watch_leave(&workers[3]));
    assert_true(aka_watch_leave(&workers[2]));
    assert_int_equal(watch(3, 1), AKA_LEASE_RENEWED);
}

static void a_lease_is_lost_with_its_offer_or_for_want_of_renewal(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 4; i++) {
        offer(i, 0);
        watch(i, 0);
    }
    assert_int_equal(watch(0, 1000), AKA_LEASE_RENEWED);
    assert_int_equal(watch(2, 1499), AKA_LEASE_NONE);
    assert_int_equal(watch(2, 1500), AKA_LEASE_RENEWED);
    assert_int_equal(watch(3, 1500), AKA_LEASE_NONE);
    aka_offer_withdraw(&workers[0]);
    assert_int_equal(watch(3, 1500), AKA_LEASE_RENEWED);
}

static void an_appointment_passes_over_one_that_has_not_woken(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 4; i++) {
        offer(i, 0);
    }
    watch(0, 0);
    aka_watch_appoint(groups, wake, UNIT_AT(0));
    aka_watch_appoint(groups, wake, UNIT_AT(0));
    assert_int_equal(wakes[0], 0);
    assert_int_equal(wakes[1] + wakes[2] + wakes[3], 2);
    assert_true(wakes[1] < 2 && wakes[2] < 2 && wakes[3] < 2);
}

#define LOAD(connections, busy, factor)                                        \
    (&(struct aka_event_load){(connections), 32, (busy), (factor)})

static void an_event_child_sheds_only_if_no_sibling_has_room(void **state)
{
    (void)state;
    assert_true(aka_event_has_room(LOAD(60, 1, 2)));
    assert_false(aka_event_has_room(LOAD(70, 1, 2)));
    assert_false(aka_event_must_shed(groups, LOAD(70, 1, 2)));
    assert_false(aka_event_must_shed(groups, LOAD(93, 1, 16)));
    assert_false(aka_event_must_shed(groups, LOAD(32, 32, 2)));
    assert_true(aka_event_must_shed(groups, LOAD(93, 1, 2)));
    aka_worker_set_room(&workers[1], true);
    assert_false(aka_event_must_shed(groups, LOAD(93, 1, 2)));
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_offer_stands_until_it_is_withdrawn),
        TEST(a_worker_leaves_alone_a_record_that_it_has_lost),
        TEST(forged_values_hold_nothing_up),
        TEST(the_oldest_goes_first),
        TEST(a_pick_outlasts_a_renewal),
        TEST(a_worker_is_woken_once_and_only_while_it_sleeps),
        TEST(two_watch_and_never_from_one_process),
        TEST(a_lease_is_lost_with_its_offer_or_for_want_of_renewal),
        TEST(an_appointment_passes_over_one_that_has_not_woken),
        TEST(an_event_child_sheds_only_if_no_sibling_has_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
