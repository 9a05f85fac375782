/* SPDX-License-Identifier: Apache-2.0 */
/* What the kernel tells of connections and listeners. */
#include "loopback.h"

#include <errno.h>

#include "aka/os/listeners.h"
#include "aka/os/socket.h"

#define MANY 200U

static void bytes_in_flight_are_seen_both_ways(void **state)
{
    struct pair pair = loopback_pair();

    (void)state;
    assert_false(aka_socket_has_unread(pair.server));
    assert_false(aka_socket_has_unacknowledged(pair.server));
    loopback_fill(pair.server);
    assert_true(aka_socket_has_unacknowledged(pair.server));
    assert_true(loopback_is_readable(pair.client, UNIT_PATIENCE_MS));
    assert_true(aka_socket_has_unread(pair.client));
    loopback_close(pair);
}

static void no_answer_counts_as_the_safe_one(void **state)
{
    (void)state;
    assert_true(aka_socket_has_unread(-1));
    assert_true(aka_socket_has_unacknowledged(-1));
}

static void an_empty_set_has_no_queue(void **state)
{
    struct aka_listeners listeners = {0};
    struct pair pair = loopback_pair();

    (void)state;
    assert_false(aka_listeners_add(&listeners, pair.server));
    assert_false(aka_listeners_add(&listeners, -1));
    assert_int_equal(aka_listeners_fd(&listeners), -1);
    assert_int_equal(aka_listeners_backlog(&listeners), 0);
    loopback_close(pair);
}

static void each_of_many_listeners_shows_its_queue(void **state)
{
    struct aka_listeners listeners = {0};
    int fds[MANY];

    (void)state;
    for (unsigned i = 0; i < MANY; i++) {
        fds[i] = loopback_listen();
        assert_true(aka_listeners_add(&listeners, fds[i]));
    }
    assert_true(aka_listeners_add(&listeners, fds[0]));
    for (unsigned i = 0; i < MANY; i++) {
        struct pair pair = {.client = loopback_dial(fds[i])};

        assert_true(loopback_is_readable(aka_listeners_fd(&listeners),
                                         UNIT_PATIENCE_MS));
        assert_int_equal(aka_listeners_backlog(&listeners), 1);
        pair.server = accept(fds[i], NULL, NULL);
        assert_int_equal(aka_listeners_backlog(&listeners), 0);
        loopback_close(pair);
        close(fds[i]);
    }
}

static void queues_add_up(void **state)
{
    struct aka_listeners listeners = {0};
    const int fds[] = {loopback_listen(), loopback_listen()};

    (void)state;
    for (unsigned i = 0; i < 5; i++) {
        assert_true(aka_listeners_add(&listeners, fds[i % 2]));
        loopback_dial(fds[i % 2]);
    }
    UNIT_AWAIT(aka_listeners_backlog(&listeners) == 5);
}

static void a_gateways_queue_counts_while_it_is_readable(void **state)
{
    struct aka_listeners listeners = {0};
    struct pair pair = loopback_pair();
    _Atomic uint32_t length = 7;

    (void)state;
    assert_true(aka_listeners_add_queue(&listeners, pair.server, &length));
    assert_int_equal(aka_listeners_backlog(&listeners), 0);
    assert_int_equal(write(pair.client, "", 1), 1);
    UNIT_AWAIT(aka_listeners_backlog(&listeners) == 7);
    loopback_close(pair);
}

static void the_key_does_not_depend_on_the_order(void **state)
{
    struct aka_listeners sets[2] = {{0}};
    const int fds[] = {loopback_listen(), loopback_listen()};

    (void)state;
    aka_listeners_add(&sets[0], fds[0]);
    aka_listeners_add(&sets[1], fds[1]);
    assert_int_not_equal(sets[0].key, sets[1].key);
    aka_listeners_add(&sets[0], fds[1]);
    aka_listeners_add(&sets[1], fds[0]);
    assert_int_equal(sets[0].key, sets[1].key);
}

static void a_closed_listener_is_not_kept_open(void **state)
{
    struct aka_listeners listeners = {0};
    int listener = loopback_listen();
    int client = loopback_dial(listener);
    char byte;

    (void)state;
    assert_true(aka_listeners_add(&listeners, listener));
    UNIT_AWAIT(aka_listeners_backlog(&listeners) == 1);
    close(listener);
    assert_int_equal(aka_listeners_backlog(&listeners), 0);
    assert_true(loopback_is_readable(client, UNIT_PATIENCE_MS));
    assert_int_equal(read(client, &byte, 1), -1);
    assert_int_equal(errno, ECONNRESET);
}

static void one_that_only_another_has_still_shows(void **state)
{
    struct aka_listeners listeners = {0};
    int listener = loopback_listen();
    int anothers = dup(listener);

    (void)state;
    assert_true(aka_listeners_add(&listeners, listener));
    close(listener);
    loopback_dial(anothers); /* which gets the listener's number */
    UNIT_AWAIT(aka_listeners_backlog(&listeners) == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_in_flight_are_seen_both_ways),
        cmocka_unit_test(no_answer_counts_as_the_safe_one),
        cmocka_unit_test(an_empty_set_has_no_queue),
        cmocka_unit_test(each_of_many_listeners_shows_its_queue),
        cmocka_unit_test(queues_add_up),
        cmocka_unit_test(a_gateways_queue_counts_while_it_is_readable),
        cmocka_unit_test(the_key_does_not_depend_on_the_order),
        cmocka_unit_test(a_closed_listener_is_not_kept_open),
        cmocka_unit_test(one_that_only_another_has_still_shows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
