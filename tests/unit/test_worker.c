/* SPDX-License-Identifier: Apache-2.0 */
/* Workers' records: who is reclaimable, in what order, and who has room. */
#include "unit.h"

#include <string.h>

#include "aka/runtime/event.h"
#include "state/layout.h"

#define WORKERS 8U

/* Each worker is a process of its own, and its id is its index + 1. */
static struct unit_server server;
static struct aka_group groups[WORKERS];
static struct aka_worker workers[WORKERS];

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
    for (unsigned i = 0; i < WORKERS; i++) {
        take(i, (int32_t)i + 1);
    }
    return 0;
}

static void mark(unsigned which, aka_us idle_since_ms)
{
    aka_worker_set_reclaimable(&workers[which], UNIT_AT(idle_since_ms));
}

static uint32_t rank(aka_us idle_since_ms)
{
    return aka_census_rank(groups, UNIT_AT(idle_since_ms));
}

static void a_worker_is_reclaimable_until_its_state_changes(void **state)
{
    (void)state;
    mark(0, 0);
    assert_int_equal(aka_load_of(groups, 0, UNIT_AT(0)).reclaimable, 1);
    aka_worker_set_state(&workers[0], AKA_WORKER_SERVING);
    assert_int_equal(aka_load_of(groups, 0, UNIT_AT(0)).reclaimable, 0);
    assert_int_equal(rank(100), 0);
}

static void a_worker_leaves_alone_a_record_that_it_has_lost(void **state)
{
    struct aka_worker old = workers[0];
    struct aka_worker_record before;

    (void)state;
    old.group = &server.group;
    take(0, 99);
    assert_ptr_equal(workers[0].record, old.record);
    mark(0, 0);
    memcpy(&before, old.record, sizeof before);

    aka_worker_set_state(&old, AKA_WORKER_FREE);
    aka_worker_set_queued(&old, 3);
    aka_worker_set_reclaimable(&old, 0);
    aka_worker_release(&old);
    assert_memory_equal(workers[0].record, &before, sizeof before);
}

static void forged_values_count_as_one_worker(void **state)
{
    (void)state;
    workers[1].record->idle_since_us = INT64_MIN;
    groups->head->used = UINT32_MAX;
    assert_int_equal(rank(0), 1);
}

static void the_longest_idle_ranks_first(void **state)
{
    (void)state;
    mark(0, 400);
    mark(1, 500);
    mark(2, 100);
    mark(3, 200);
    assert_int_equal(rank(100), 0);
    assert_int_equal(rank(400), 2);
    assert_int_equal(rank(500), 3);
    aka_worker_release(&workers[2]);
    assert_int_equal(rank(200), 0);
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
        TEST(a_worker_is_reclaimable_until_its_state_changes),
        TEST(a_worker_leaves_alone_a_record_that_it_has_lost),
        TEST(forged_values_count_as_one_worker),
        TEST(the_longest_idle_ranks_first),
        TEST(an_event_child_sheds_only_if_no_sibling_has_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
