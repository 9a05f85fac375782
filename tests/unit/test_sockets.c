/* SPDX-License-Identifier: Apache-2.0 */
/* The parts that talk to the kernel, on loopback connections. */
#include "unit.h"

#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include "aka/os/linger.h"
#include "aka/os/listeners.h"
#include "aka/os/socket.h"
#include "aka/tls.h"

/* Only a test that fails waits this long. */
#define PATIENCE_MS 10000

static int listener;
static struct sockaddr_in address;

static int open_listener(void **state)
{
    socklen_t size = sizeof address;

    (void)state;
    address = (struct sockaddr_in){.sin_family = AF_INET,
                                   .sin_addr = {htonl(INADDR_LOOPBACK)}};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    return listener < 0 || bind(listener, (struct sockaddr *)&address, size)
           || listen(listener, 8)
           || getsockname(listener, (struct sockaddr *)&address, &size);
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

static int dial(void)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);

    if (client < 0
        || connect(client, (struct sockaddr *)&address, sizeof address)) {
        fail_msg("cannot connect");
    }
    assert_true(is_readable(listener, PATIENCE_MS));
    return client;
}

static size_t fill(int fd)
{
    static const char block[65536];
    size_t total = 0;
    ssize_t sent;

    while ((sent = send(fd, block, sizeof block, MSG_DONTWAIT)) > 0) {
        total += (size_t)sent;
    }
    return total;
}

static size_t read_to_end(int fd)
{
    static char block[65536];
    size_t total = 0;
    ssize_t got;

    while ((got = read(fd, block, sizeof block)) > 0) {
        total += (size_t)got;
    }
    assert_int_equal(got, 0);
    return total;
}

static void listeners_show_their_queue_until_they_are_closed(void **state)
{
    static struct aka_listeners listeners;
    int client = dial();

    (void)state;
    assert_false(aka_listeners_add(&listeners, client));
    assert_true(aka_listeners_add(&listeners, listener));
    assert_true(aka_listeners_add(&listeners, listener));
    assert_int_equal(aka_listeners_backlog(&listeners), 1);

    assert_int_equal(dup2(client, listener), listener);
    assert_int_equal(aka_listeners_backlog(&listeners), 0);
}

static void bytes_in_flight_are_seen_both_ways(void **state)
{
    int client = dial();
    int server = accept(listener, NULL, NULL);

    (void)state;
    assert_false(aka_socket_has_unread(server));
    assert_false(aka_socket_has_unacknowledged(server));
    fill(server);
    assert_true(aka_socket_has_unacknowledged(server));
    assert_true(is_readable(client, PATIENCE_MS));
    assert_true(aka_socket_has_unread(client));
    assert_true(aka_socket_has_unread(-1));
}

static void
a_lingering_socket_delivers_all_to_a_client_that_pipelines(void **state)
{
    static struct aka_lingers lingers = {.size = 1};
    int client = dial();
    int server = accept(listener, NULL, NULL);
    size_t sent = fill(server);

    (void)state;
    assert_true(aka_linger_add(&lingers, server, UNIT_EPOCH_US));
    close(server);
    assert_int_equal(write(client, "GET", 3), 3);
    aka_linger_sweep(&lingers, UNIT_EPOCH_US + AKA_SECOND);
    aka_linger_sweep(&lingers, UNIT_EPOCH_US + 10 * AKA_SECOND);
    assert_int_equal(lingers.count, 1);

    /* It is not pushed out while it has bytes to deliver. */
    dial();
    assert_false(aka_linger_add(&lingers, accept(listener, NULL, NULL),
                                UNIT_EPOCH_US + AKA_SECOND));
    assert_int_equal(read_to_end(client), sent);
    close(client);
    aka_linger_drain(&lingers);
    assert_int_equal(lingers.count, 0);
}

static void a_silent_client_is_given_up_on(void **state)
{
    static struct aka_lingers lingers = {.size = 1};

    (void)state;
    dial();
    assert_true(
        aka_linger_add(&lingers, accept(listener, NULL, NULL), UNIT_EPOCH_US));
    aka_linger_sweep(&lingers, UNIT_EPOCH_US + AKA_SECOND);
    assert_int_equal(lingers.count, 1);
    aka_linger_sweep(&lingers, UNIT_EPOCH_US + 31 * AKA_SECOND);
    assert_int_equal(lingers.count, 0);
}

static void tls_records_are_followed_in_any_split(void **state)
{
    /* Records of 2, 0 and 259 bytes. */
    uint8_t stream[5 + 2 + 5 + 5 + 259] = {22, 3, 1, 0,  2, 23, 23, 23, 3,
                                           3,  0, 0, 23, 3, 3,  1,  3};

    (void)state;
    for (size_t cut = 1; cut <= sizeof stream; cut++) {
        struct aka_tls tls = {0};

        aka_tls_feed(&tls, stream, cut);
        assert_int_equal(aka_tls_at_boundary(&tls),
                         cut == 7 || cut == 12 || cut == sizeof stream);
        aka_tls_feed(&tls, stream + cut, sizeof stream - cut);
        assert_true(aka_tls_at_boundary(&tls));
        aka_tls_feed(&tls, "GET", 3);
        assert_false(aka_tls_at_boundary(&tls) || aka_tls_is_absent(&tls));
    }
}

#define TEST(name) cmocka_unit_test_setup(name, open_listener)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(listeners_show_their_queue_until_they_are_closed),
        TEST(bytes_in_flight_are_seen_both_ways),
        TEST(a_lingering_socket_delivers_all_to_a_client_that_pipelines),
        TEST(a_silent_client_is_given_up_on),
        cmocka_unit_test(tls_records_are_followed_in_any_split),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
