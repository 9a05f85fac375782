/* SPDX-License-Identifier: Apache-2.0 */
/* The shim's table of descriptors. It never uses them, so none is open. */
#include "unit.h"

#include <pthread.h>
#include <unistd.h>

#include "preload/fds.h"

#define THREADS 4U
#define ROUNDS 5000U

/* In a part of the table that no other test has mapped. */
#define FIRST_RACED 5000
#define RACED 3U

struct aka_shim aka_shim;

static _Atomic unsigned retired;

void aka_conn_retire(struct aka_shim_conn *conn)
{
    conn->woke_us = 0;
    AKA_ADD(&retired, 1);
}

static int start(void **state)
{
    (void)state;
    aka_fd_disown_all();
    aka_shim.pid = getpid();
    retired = 0;
    return 0;
}

static void track(int fd)
{
    struct aka_shim_conn *conn = aka_fd_track(fd);

    assert_non_null(conn);
    aka_fd_unlock(conn);
}

static void only_what_is_tracked_can_be_held(void **state)
{
    (void)state;
    track(300);
    assert_null(aka_fd_lock(301));
    assert_null(aka_fd_lock(-1));
    assert_null(aka_fd_track(-1));
    assert_null(aka_fd_track(INT32_MAX));
    assert_int_equal(aka_fd_lock(300)->fd, 300);
}

static void a_second_caller_leaves_a_mark(void **state)
{
    struct aka_shim_conn *conn = aka_fd_track(3);

    (void)state;
    assert_false(aka_fd_was_disturbed(conn));
    assert_null(aka_fd_lock(3));
    assert_true(aka_fd_was_disturbed(conn));
}

static void a_close_while_it_is_held_is_left_to_the_holder(void **state)
{
    struct aka_shim_conn *conn = aka_fd_track(3);

    (void)state;
    aka_fd_forget(3, 3);
    assert_null(aka_fd_track(3));
    assert_int_equal(retired, 0);
    aka_fd_unlock(conn);
    assert_int_equal(retired, 1);
    assert_false(aka_fd_is_tracked(3));
}

static void a_number_that_is_used_again_starts_afresh(void **state)
{
    struct aka_shim_conn *conn = aka_fd_track(3);

    (void)state;
    conn->has_request = true;
    aka_fd_unlock(conn);
    assert_false(aka_fd_track(3)->has_request);
    assert_int_equal(retired, 1);
}

static void a_range_is_forgotten_up_to_any_number(void **state)
{
    (void)state;
    track(3);
    track(4);
    track(70000);
    aka_fd_forget(4, UINT32_MAX);
    assert_int_equal(retired, 2);
    assert_true(aka_fd_is_tracked(3));
}

static void another_process_retires_none_of_them(void **state)
{
    (void)state;
    track(3);
    aka_shim.pid++; /* as in the child of a vfork */
    aka_fd_forget(3, 3);
    assert_true(aka_fd_is_tracked(3));
    aka_fd_disown_all();
    assert_false(aka_fd_is_tracked(3));
    assert_int_equal(retired, 0);
}

struct racer {
    pthread_t thread;
    unsigned index;
    unsigned tracked;
    unsigned clashes;
};

static void use(struct racer *racer, struct aka_shim_conn *conn)
{
    volatile aka_us *mark = &conn->woke_us;

    racer->clashes += *mark != 0;
    *mark = 1;
    getppid(); /* takes a moment */
    racer->clashes += *mark != 1;
    *mark = 0;
    aka_fd_unlock(conn);
}

/* The kernel gives a number to one accept() at a time. Any thread may use it,
 * or close it. */
static void *race(void *argument)
{
    struct racer *racer = argument;
    uint64_t seed = racer->index;

    for (unsigned i = 0; i < ROUNDS; i++) {
        unsigned which = (unsigned)(unit_random(&seed) % RACED);
        int fd = FIRST_RACED + (int)which;
        bool accepts = which == racer->index;
        struct aka_shim_conn *conn =
            accepts ? aka_fd_track(fd) : aka_fd_lock(fd);

        if (conn) {
            racer->tracked += accepts;
            use(racer, conn);
        }
        if (unit_random(&seed) % 8 == 0) {
            aka_fd_forget((unsigned)fd, (unsigned)fd);
        }
    }
    return NULL;
}

static void one_thread_holds_it_and_one_retires_it(void **state)
{
    struct racer racers[THREADS];
    unsigned tracked = 0;

    (void)state;
    for (unsigned i = 0; i < THREADS; i++) {
        racers[i] = (struct racer){.index = i};
        assert_int_equal(
            pthread_create(&racers[i].thread, NULL, race, &racers[i]), 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        pthread_join(racers[i].thread, NULL);
        assert_int_equal(racers[i].clashes, 0);
        tracked += racers[i].tracked;
    }
    aka_fd_forget(0, UINT32_MAX);
    assert_true(tracked > 0);
    assert_int_equal(retired, tracked);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_what_is_tracked_can_be_held),
        TEST(a_second_caller_leaves_a_mark),
        TEST(a_close_while_it_is_held_is_left_to_the_holder),
        TEST(a_number_that_is_used_again_starts_afresh),
        TEST(a_range_is_forgotten_up_to_any_number),
        TEST(another_process_retires_none_of_them),
        TEST(one_thread_holds_it_and_one_retires_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
