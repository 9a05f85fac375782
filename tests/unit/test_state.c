/* The shared state: its layout, its pools, and many writers at once. */
#include "unit.h"

#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aka/os/region.h"

#define SLOTS 150U
#define THREADS 4U
#define ROUNDS 20000U
#define DEAD_PID 13

static struct aka_region region;
static struct aka_state shared;
static struct aka_pool pool;
static struct aka_settings settings;

static int create(void **state)
{
    const struct aka_shape shape = {.learners = 2, .pools = 3, .slots = SLOTS};

    (void)state;
    aka_settings_init(&settings);
    if (aka_region_create(&region, &shared, shape) != 0) {
        return -1;
    }
    aka_learner_configure(shared.learners, "test", &settings, 5 * AKA_SECOND);
    pool = aka_state_pool(&shared, 2);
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
    assert_int_equal(AKA_LAYOUT, 1);
    assert_int_equal(AKA_COUNTERS, 13);
    assert_int_equal(offsetof(struct aka_header, layout), 8);
    assert_int_equal(sizeof(struct aka_header), 1872);
    assert_int_equal(sizeof(struct aka_learner), 10240);
    assert_int_equal(sizeof(struct aka_pool_head), 256);
    assert_int_equal(sizeof(struct aka_slot), 16);
}

static void other_layouts_and_wrong_sizes_are_told_apart(void **state)
{
    (void)state;
    assert_int_equal(attach(region.bytes), AKA_STATE_OK);
    assert_int_equal(attach(region.bytes - 1), AKA_STATE_DAMAGED);
    assert_int_equal(attach(4), AKA_STATE_FOREIGN);
    shared.header->shape.slots = UINT32_MAX;
    assert_int_equal(attach(region.bytes), AKA_STATE_DAMAGED);
    shared.header->layout++;
    assert_int_equal(attach(region.bytes), AKA_STATE_OTHER_LAYOUT);
    shared.header->magic++;
    assert_int_equal(attach(region.bytes), AKA_STATE_FOREIGN);
}

static void the_region_cannot_be_resized(void **state)
{
    (void)state;
    assert_int_equal(ftruncate(region.fd, 1), -1);
    assert_int_equal(errno, EPERM);
    assert_int_equal(ftruncate(region.fd, (off_t)region.bytes + 1), -1);
}

static void a_child_process_shares_it(void **state)
{
    pid_t child = fork();
    int status;

    (void)state;
    if (child == 0) {
        _exit((int)aka_pool_take(&pool, DEAD_PID));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(aka_pool_take(&pool, 1), 1);
}

static void slots_run_out_and_come_back(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < SLOTS; i++) {
        assert_int_equal(aka_pool_take(&pool, 1), i);
    }
    assert_int_equal(aka_pool_take(&pool, 1), AKA_NO_SLOT);
    aka_pool_add(&pool, AKA_SET_HELD, 77);
    aka_pool_release(&pool, 77);
    assert_int_equal(aka_pool_count(&pool, AKA_SET_TAKEN), SLOTS - 1);
    assert_int_equal(aka_pool_count(&pool, AKA_SET_HELD), 0);
    assert_int_equal(aka_pool_take(&pool, 1), 77);
}

static void sampling_comes_round_to_every_ripe_slot(void **state)
{
    uint64_t seed = 3;

    (void)state;
    while (aka_pool_take(&pool, 1) != AKA_NO_SLOT) {
    }
    for (int round = 0; round < 500; round++) {
        uint32_t slots[SLOTS];
        uint32_t most = 1 + (uint32_t)(unit_random(&seed) % SLOTS);
        uint32_t count;

        for (uint64_t i = unit_random(&seed) % 20; i > 0; i--) {
            aka_pool_add(&pool, AKA_SET_RIPE,
                         (uint32_t)(unit_random(&seed) % SLOTS));
        }
        count = (uint32_t)aka_min(aka_pool_count(&pool, AKA_SET_RIPE), most);
        assert_int_equal(aka_pool_sample_ripe(&pool, slots, most), count);
        for (uint32_t i = 0; i < count; i++) {
            assert_true(aka_pool_remove(&pool, AKA_SET_RIPE, slots[i]));
        }
    }
}

static void a_sweep_frees_what_the_dead_left_and_nothing_else(void **state)
{
    uint32_t living = aka_pool_take(&pool, 2);
    uint32_t dead = aka_pool_take(&pool, DEAD_PID);

    (void)state;
    aka_pool_add(&pool, AKA_SET_RIPE, living);
    aka_pool_add(&pool, AKA_SET_RIPE, dead);
    aka_pool_add(&pool, AKA_SET_HELD, aka_pool_take(&pool, DEAD_PID));
    assert_true(aka_pool_watch(&pool, dead));
    assert_false(aka_pool_watch(&pool, living));

    aka_pool_sweep(&pool, 0, 1, is_alive);
    assert_true(aka_pool_watch(&pool, living));
    aka_pool_sweep(&pool, SLOTS, 1, is_alive);
    assert_int_equal(aka_pool_count(&pool, AKA_SET_TAKEN), 1);
    assert_int_equal(aka_pool_count(&pool, AKA_SET_HELD), 0);
    assert_int_equal(aka_pool_watcher(&pool), living);
}

static void each_set_of_listeners_has_a_pool_of_its_own(void **state)
{
    struct aka_pool pools[4];

    (void)state;
    for (unsigned i = 0; i < 3; i++) {
        pools[i] = aka_state_join(&shared, 3 * (uint64_t)(i + 1));
    }
    assert_true(pools[0].head != pools[1].head && pools[1].head != pools[2].head
                && pools[0].head != pools[2].head);
    assert_ptr_equal(aka_state_join(&shared, 6).head, pools[1].head);

    aka_pool_take(&pools[0], 1);
    aka_pool_take(&pools[2], 1);
    pools[3] = aka_state_join(&shared, 12);
    assert_ptr_equal(pools[3].head, pools[1].head);
}

/* Returns non-NULL if it was ever given a slot that another thread had. */
static void *serve(void *argument)
{
    const struct aka_response response = {
        &settings, 0, UNIT_BROWSER, 5 * AKA_SECOND, true, AKA_ROOM_ENOUGH};
    int32_t pid = *(const int32_t *)argument;
    void *clash = NULL;

    for (unsigned i = 0; i < ROUNDS; i++) {
        aka_us now_us = UNIT_EPOCH_US + i * AKA_MS;
        struct aka_tenancy tenancy;

        aka_tenancy_open(&tenancy, &shared, pool, SLOTS, NULL);
        aka_tenancy_occupy(&tenancy, pid);
        aka_tenancy_respond(&tenancy, &response);
        aka_tenancy_idle(&tenancy, now_us);
        aka_pool_add(&pool, AKA_SET_RIPE, tenancy.slot);
        if (aka_pool_watch(&pool, tenancy.slot)) {
            aka_pick_victim(&shared, &pool, now_us);
        }
        aka_pool_sweep(&pool, 1, pid, is_alive);
        aka_state_chronicle(&shared, now_us);
        aka_tenancy_settle(&tenancy, AKA_REUSED, false, now_us + 100 * AKA_MS);
        if (pool.slots[tenancy.slot].owner != pid) {
            clash = argument;
        }
        aka_tenancy_vacate(&tenancy);
    }
    return clash;
}

static void threads_lose_no_count_and_share_no_slot(void **state)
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
    assert_int_equal(shared.learners->counters[AKA_COUNT_GAPS],
                     THREADS * ROUNDS);
    assert_int_equal(aka_pool_count(&pool, AKA_SET_TAKEN), 0);
    assert_in_range(aka_learner_reported_us(shared.learners), 100 * AKA_MS,
                    200 * AKA_MS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_layout_is_the_one_that_its_version_names),
        TEST(other_layouts_and_wrong_sizes_are_told_apart),
        TEST(the_region_cannot_be_resized),
        TEST(a_child_process_shares_it),
        TEST(slots_run_out_and_come_back),
        TEST(sampling_comes_round_to_every_ripe_slot),
        TEST(a_sweep_frees_what_the_dead_left_and_nothing_else),
        TEST(each_set_of_listeners_has_a_pool_of_its_own),
        TEST(threads_lose_no_count_and_share_no_slot),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
