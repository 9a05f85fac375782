/* SPDX-License-Identifier: Apache-2.0 */
/* Counting what the workers' records say. */
#include "unit.h"

#define WORKERS 1000U

static struct unit_server server;

static int start(void **state)
{
    (void)state;
    unit_start(&server, WORKERS, AKA_SETTING_POLICY, "auto");
    return 0;
}

/* Returns the last of them. */
static struct aka_worker add(unsigned count, enum aka_worker_state state)
{
    struct aka_worker worker = {0};

    for (unsigned i = 0; i < count; i++) {
        worker = (struct aka_worker){0};
        aka_worker_take(&worker, &server.group, state);
    }
    return worker;
}

static struct aka_load load(void)
{
    return aka_load_of(&server.group, 0, UNIT_AT(0));
}

static void each_state_is_counted_and_six_are_occupied(void **state)
{
    (void)state;
    for (unsigned each = 0; each < AKA_WORKER_STATES; each++) {
        add(each + 1, each);
        assert_int_equal(aka_census_of_server(&server.state).counts[each],
                         each + 1);
    }
    assert_int_equal(load().occupied, 1 + 2 + 3 + 4 + 5 + 6);
}

static void a_record_may_stand_for_a_process(void **state)
{
    struct aka_worker process = add(1, AKA_WORKER_SERVING);

    (void)state;
    aka_worker_set_threads(&process, 7);
    aka_worker_set_queued(&process, 3);
    assert_int_equal(load().occupied, 7);
    assert_int_equal(aka_load_of(&server.group, 2, UNIT_AT(0)).waiting, 5);
}

static void a_silent_connection_counts_as_protected(void **state)
{
    (void)state;
    add(1, AKA_WORKER_SILENT);
    add(1, AKA_WORKER_IDLE);
    assert_int_equal(load().protected, 1);
}

static void forged_counts_are_bounded(void **state)
{
    (void)state;
    add(3, AKA_WORKER_SERVING);
    for (unsigned i = 0; i < 3; i++) {
        server.group.records[i].state = (uint8_t)(UINT8_MAX - i);
        server.group.records[i].threads = UINT32_MAX;
        server.group.records[i].queued = UINT32_MAX;
    }
    assert_int_equal(load().occupied, AKA_CENSUS_MAX);
    assert_int_equal(load().waiting, AKA_CENSUS_MAX);
}

static void a_large_group_is_counted_again_within_milliseconds(void **state)
{
    struct aka_worker last = add(WORKERS, AKA_WORKER_IDLE);

    (void)state;
    assert_int_equal(aka_load_of(&server.group, 0, UNIT_AT(0)).occupied,
                     WORKERS);
    aka_worker_release(&last);
    assert_int_equal(aka_load_of(&server.group, 0, UNIT_AT(1)).occupied,
                     WORKERS);
    assert_int_equal(aka_load_of(&server.group, 0, UNIT_AT(5)).occupied,
                     WORKERS - 1);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_state_is_counted_and_six_are_occupied),
        TEST(a_record_may_stand_for_a_process),
        TEST(a_silent_connection_counts_as_protected),
        TEST(forged_counts_are_bounded),
        TEST(a_large_group_is_counted_again_within_milliseconds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
