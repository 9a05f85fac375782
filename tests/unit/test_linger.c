/* SPDX-License-Identifier: Apache-2.0 */
/* The list of sockets that linger without a worker. */
#include "loopback.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "aka/os/linger.h"
#include "aka/os/socket.h"

#define THREADS 4U
#define EACH 50U

static struct aka_lingers lingers;

static int start(void **state)
{
    (void)state;
    memset(&lingers, 0, sizeof lingers);
    aka_linger_start(&lingers, 1);
    return 0;
}

/* Returns the client. */
static int linger(struct pair pair)
{
    assert_true(aka_linger_add(&lingers, pair.server, UNIT_AT(0)));
    close(pair.server);
    return pair.client;
}

static uint32_t left_at(aka_us at_ms)
{
    aka_linger_sweep(&lingers, UNIT_AT(at_ms));
    return lingers.count;
}

static void all_is_delivered_to_a_client_that_pipelines(void **state)
{
    struct pair pair = loopback_pair();
    size_t sent = loopback_fill(pair.server);

    (void)state;
    lingers.size = 1;
    linger(pair);
    assert_int_equal(write(pair.client, "GET", 3), 3);
    assert_int_equal(left_at(1000), 1);
    assert_int_equal(left_at(10000), 1);

    /* It is not pushed out while it has bytes to deliver. */
    assert_false(
        aka_linger_add(&lingers, loopback_pair().server, UNIT_AT(1000)));
    loopback_read(pair.client, sent);
    assert_true(loopback_ends(pair.client));
    close(pair.client);
    aka_linger_drain(&lingers);
    assert_int_equal(lingers.count, 0);
}

static void a_silent_client_is_given_up_on(void **state)
{
    (void)state;
    assert_true(loopback_ends(linger(loopback_pair())));
    assert_int_equal(left_at(1000), 1);
    assert_int_equal(left_at(31000), 0);
}

static void one_that_has_everything_makes_room(void **state)
{
    (void)state;
    lingers.size = 1;
    linger(loopback_pair());
    UNIT_AWAIT(!aka_socket_has_unacknowledged(lingers.sockets[0].entry - 1));
    linger(loopback_pair());
    assert_int_equal(lingers.count, 1);
}

static void without_descriptors_to_spare_nothing_is_done(void **state)
{
    struct pair pair = loopback_pair();

    (void)state;
    lingers.reserve = UINT32_MAX / 2;
    assert_false(aka_linger_add(&lingers, pair.server, UNIT_AT(0)));
    assert_int_equal(lingers.count, 0);
    assert_int_equal(send(pair.server, "x", 1, MSG_NOSIGNAL), 1);
}

static void the_child_of_a_fork_keeps_none_and_takes_none(void **state)
{
    int copy;

    (void)state;
    linger(loopback_pair());
    copy = lingers.sockets[0].entry - 1;
    aka_linger_disown(&lingers);
    assert_int_equal(close(copy), -1);
    assert_false(aka_linger_add(&lingers, loopback_pair().server, UNIT_AT(0)));
}

static void *close_all(void *argument)
{
    const struct pair *pairs = argument;

    for (unsigned i = 0; i < EACH; i++) {
        aka_linger_add(&lingers, pairs[i].server, UNIT_AT(20 * (aka_us)i));
        loopback_close(pairs[i]);
        aka_linger_sweep(&lingers, UNIT_AT(20 * (aka_us)i));
    }
    return NULL;
}

static unsigned open_descriptors(void)
{
    unsigned count = 0;

    for (int fd = 0; fd < 1024; fd++) {
        count += fcntl(fd, F_GETFD) >= 0;
    }
    return count;
}

static void threads_leak_no_socket_and_no_place(void **state)
{
    struct pair pairs[THREADS][EACH];
    unsigned before = open_descriptors();
    pthread_t threads[THREADS];

    (void)state;
    lingers.size = THREADS;
    for (unsigned i = 0; i < THREADS * EACH; i++) {
        pairs[i / EACH][i % EACH] = loopback_pair();
    }
    for (unsigned i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, close_all, pairs[i]),
                         0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(left_at(60000), 0);
    assert_int_equal(open_descriptors(), before);
    for (unsigned i = 0; i < THREADS; i++) {
        assert_int_equal(lingers.sockets[i].entry, 0);
    }
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(all_is_delivered_to_a_client_that_pipelines),
        TEST(a_silent_client_is_given_up_on),
        TEST(one_that_has_everything_makes_room),
        TEST(without_descriptors_to_spare_nothing_is_done),
        TEST(the_child_of_a_fork_keeps_none_and_takes_none),
        TEST(threads_leak_no_socket_and_no_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
