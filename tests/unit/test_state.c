/* SPDX-License-Identifier: Apache-2.0 */
/* The shared state: its layout, its groups, and many writers at once. */
#include "unit.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aka/state/region.h"
#include "state/layout.h"

#define RECORDS 150U
#define THREADS 4U
#define ROUNDS 20000U
#define DEAD_PID 13

static struct aka_region region;
static struct aka_state shared;
static struct aka_group group;
static struct aka_settings settings;

static struct aka_group join(uint64_t key, int32_t pid)
{
    return aka_group_join(&shared, key, RECORDS, pid, UNIT_EPOCH_US);
}

static int create(void **state)
{
    const struct aka_shape shape = {
        .vhosts = 2, .groups = 3, .records = RECORDS};

    (void)state;
    aka_settings_init(&settings);
    if (aka_region_create(&region, &shared, shape) != 0) {
        return -1;
    }
    unit_configure(&shared, &settings, 5 * AKA_SECOND);
    group = join(1, 1);
    return 0;
}

static int destroy(void **state)
{
    (void)state;
    aka_region_destroy(&region);
    return 0;
}

static bool is_alive(int32_t pid)
{
    return pid != DEAD_PID;
}

static enum aka_state_check attach(size_t bytes)
{
    struct aka_state view;

    return aka_state_attach(&view, region.memory, bytes);
}

/* If this fails, raise AKA_LAYOUT, and then change these. */
static void the_layout_is_the_one_that_its_version_names(void **state)
{
    (void)state;
    assert_int_equal(AKA_LAYOUT, 5);
    assert_int_equal(AKA_COUNTERS, 16);
    assert_int_equal(offsetof(struct aka_header, layout), 8);
    assert_int_equal(sizeof(struct aka_header), 1934208);
    assert_int_equal(sizeof(struct aka_vhost), 384);
    assert_int_equal(sizeof(struct aka_learned), 12288);
    assert_int_equal(sizeof(struct aka_group_head), 320);
    assert_int_equal(sizeof(struct aka_worker_record), 320);
}

static void other_layouts_and_wrong_sizes_are_told_apart(void **state)
{
    (void)state;
    assert_int_equal(attach(region.bytes), AKA_STATE_OK);
    assert_int_equal(attach(region.bytes - 1), AKA_STATE_DAMAGED);
    assert_int_equal(attach(4), AKA_STATE_FOREIGN);
    shared.header->shape.records = UINT32_MAX;
    assert_int_equal(attach(region.bytes), AKA_STATE_DAMAGED);
    shared.header->layout++;
    assert_int_equal(attach(region.bytes), AKA_STATE_OTHER_LAYOUT);
    shared.header->magic++;
    assert_int_equal(attach(region.bytes), AKA_STATE_FOREIGN);
}

static void the_region_cannot_be_resized_or_written_as_a_file(void **state)
{
    const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

    (void)state;
    assert_int_equal(fcntl(region.fd, F_GET_SEALS) & seals, seals);
    assert_int_equal(ftruncate(region.fd, 1), -1);
    assert_int_equal(ftruncate(region.fd, (off_t)region.bytes + 1), -1);
    assert_int_equal(write(region.fd, "x", 1), -1);
}

static struct aka_worker take(const struct aka_group *from)
{
    struct aka_worker worker = {0};

    aka_worker_take(&worker, from, AKA_WORKER_SERVING);
    return worker;
}

static uint32_t occupied(void)
{
    struct aka_census census = aka_census_of_server(&shared);

    return aka_census_occupied(&census);
}

static void a_child_process_shares_it(void **state)
{
    pid_t child = fork();
    int status;

    (void)state;
    if (child == 0) {
        _exit(take(&group).record == NULL);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_ptr_equal(take(&group).record, &group.records[1]);
}

static void records_run_out_and_come_back_clean(void **state)
{
    struct aka_worker workers[RECORDS];

    (void)state;
    for (uint32_t i = 0; i < RECORDS; i++) {
        workers[i] = take(&group);
        assert_ptr_equal(workers[i].record, &group.records[i]);
    }
    assert_null(take(&group).record);
    aka_worker_set_queued(&workers[77], 5);
    aka_worker_release(&workers[77]);
    assert_int_equal(occupied(), RECORDS - 1);
    assert_ptr_equal(take(&group).record, &group.records[77]);
    assert_int_equal(group.records[77].queued, 0);
}

static void a_sweep_frees_what_the_dead_left_and_nothing_else(void **state)
{
    struct aka_group of_living = join(1, 2);
    struct aka_group of_dead = join(1, DEAD_PID);
    struct aka_worker living = take(&of_living);
    struct aka_worker dead = take(&of_dead);
    struct aka_census census;

    (void)state;
    aka_worker_set_reclaimable(&living, UNIT_EPOCH_US);
    aka_worker_set_reclaimable(&dead, UNIT_EPOCH_US);
    aka_worker_set_queued(&dead, 3);
    aka_group_sweep(&group, RECORDS, is_alive);
    census = aka_census_of_server(&shared);
    assert_int_equal(occupied(), 1);
    assert_int_equal(census.counts[AKA_CENSUS_RECLAIMABLE], 1);
    assert_non_null(aka_record_of(&living));
}

static void each_set_of_listeners_has_a_group_of_its_own(void **state)
{
    struct aka_group_head *second = join(2, 1).head;
    struct aka_group_head *third = join(3, 1).head;

    (void)state;
    assert_true(group.head != second && second != third && group.head != third);
    assert_ptr_equal(join(2, 2).head, second);

    /* New listeners get the group that was joined longest ago. */
    aka_group_join(&shared, 1, RECORDS, 1, UNIT_EPOCH_US + 1);
    aka_group_join(&shared, 3, RECORDS, 1, UNIT_EPOCH_US + 1);
    assert_ptr_equal(join(4, 1).head, second);
}

/* Returns non-NULL if it was ever given a record that another thread had. */
static void *serve(void *argument)
{
    const struct aka_response response = {
        &settings, 0, UNIT_BROWSER, 5 * AKA_SECOND, true, AKA_PLACE_WORKER};
    int32_t pid = *(const int32_t *)argument;
    struct aka_group own = join(1, pid);
    void *clash = NULL;

    for (unsigned i = 0; i < ROUNDS; i++) {
        aka_us now_us = UNIT_EPOCH_US + i * AKA_MS;
        struct aka_worker worker = take(&own);
        struct aka_connection connection;

        aka_connection_open(&connection, &own, -1, NULL, &settings, 0);
        aka_connection_bind(&connection, &worker);
        aka_connection_respond(&connection, &response, now_us);
        aka_connection_wait(&connection, now_us);
        aka_worker_set_reclaimable(&worker, now_us);
        aka_worker_set_queued(&worker, (uint32_t)pid);
        aka_census_rank(&own, now_us);
        aka_group_sweep(&own, 1, is_alive);
        aka_history_record(&shared, &(struct aka_observation){0}, aka_top_read,
                           now_us);
        aka_connection_settle(&connection, AKA_END_REQUEST,
                              now_us + 100 * AKA_MS);
        if (!aka_record_of(&worker) || worker.record->queued != (uint32_t)pid) {
            clash = argument;
        }
        aka_worker_release(&worker);
    }
    return clash;
}

static void threads_lose_no_count_and_share_no_record(void **state)
{
    pthread_t threads[THREADS];
    int32_t pids[THREADS];

    (void)state;
    for (unsigned i = 0; i < THREADS; i++) {
        pids[i] = (int32_t)i + 1;
        assert_int_equal(pthread_create(&threads[i], NULL, serve, &pids[i]), 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        void *clash;

        pthread_join(threads[i], &clash);
        assert_null(clash);
    }
    assert_int_equal(shared.vhosts->counters[AKA_COUNT_GAPS], THREADS * ROUNDS);
    assert_int_equal(occupied(), 0);
    assert_in_range(aka_vhost_reported_us(&shared, 0), 100 * AKA_MS,
                    200 * AKA_MS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_layout_is_the_one_that_its_version_names),
        TEST(other_layouts_and_wrong_sizes_are_told_apart),
        TEST(the_region_cannot_be_resized_or_written_as_a_file),
        TEST(a_child_process_shares_it),
        TEST(records_run_out_and_come_back_clean),
        TEST(a_sweep_frees_what_the_dead_left_and_nothing_else),
        TEST(each_set_of_listeners_has_a_group_of_its_own),
        TEST(threads_lose_no_count_and_share_no_record),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
