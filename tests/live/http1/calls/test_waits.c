/* SPDX-License-Identifier: Apache-2.0 */
/* Each way of waiting for the next request. */
#include "harness.h"

#include <sys/epoll.h>
#include <sys/select.h>

int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, size_t room);
int __ppoll_chk(struct pollfd *fds, nfds_t count,
                const struct timespec *timeout, const sigset_t *mask,
                size_t room);

typedef int wait_fn(int fd, int timeout_ms);

static int by_poll_chk(int fd, int timeout_ms)
{
    struct pollfd entry = {fd, POLLIN, 0};

    return __poll_chk(&entry, 1, timeout_ms, sizeof entry);
}

static int by_ppoll(int fd, int timeout_ms)
{
    struct timespec timeout = aka_timespec(timeout_ms * AKA_MS);

    return ppoll(&(struct pollfd){fd, POLLIN, 0}, 1,
                 timeout_ms < 0 ? NULL : &timeout, NULL);
}

static int by_ppoll_chk(int fd, int timeout_ms)
{
    struct timespec timeout = aka_timespec(timeout_ms * AKA_MS);
    struct pollfd entry = {fd, POLLIN, 0};

    return __ppoll_chk(&entry, 1, timeout_ms < 0 ? NULL : &timeout, NULL,
                       sizeof entry);
}

static fd_set set_of(int fd)
{
    fd_set set;

    FD_ZERO(&set);
    FD_SET(fd, &set);
    return set;
}

static int by_select(int fd, int timeout_ms)
{
    struct timeval timeout = {0, timeout_ms * AKA_MS};
    fd_set set = set_of(fd);
    int result =
        select(fd + 1, &set, NULL, NULL, timeout_ms < 0 ? NULL : &timeout);

    assert_int_equal(!!FD_ISSET(fd, &set), result);
    return result;
}

static int by_pselect(int fd, int timeout_ms)
{
    struct timespec timeout = aka_timespec(timeout_ms * AKA_MS);
    fd_set set = set_of(fd);

    return pselect(FD_SETSIZE, &set, NULL, NULL,
                   timeout_ms < 0 ? NULL : &timeout, NULL);
}

static wait_fn *const waits[] = {poll_input,   by_poll_chk, by_ppoll,
                                 by_ppoll_chk, by_select,   by_pselect};

static void each_is_cut_at_the_timeout(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < 2 * AKA_COUNT_OF(waits); i++) {
        struct pair pair = idle_pair();
        aka_us started_us = aka_now_us();

        errno = EDOM;
        assert_int_equal(waits[i / 2](pair.server, i % 2 ? -1 : PATIENCE_MS),
                         1);
        assert_int_equal(errno, EDOM);
        assert_true(aka_now_us() - started_us >= TIMEOUT_MS * AKA_MS);
        assert_int_equal(counted(AKA_COUNT_CLOSED_EARLY), i + 1);
        assert_cut(pair.server);
        hang_up(pair);
    }
}

static void slices_add_up_and_none_is_shortened(void **unused)
{
    const int slice_ms = 10;

    (void)unused;
    for (size_t i = 0; i < AKA_COUNT_OF(waits); i++) {
        struct pair pair = idle_pair();
        aka_us started_us = aka_now_us();

        for (int slices = 1; waits[i](pair.server, slice_ms) == 0; slices++) {
            assert_true(aka_now_us() - started_us
                        >= AKA_MS * slice_ms * slices);
            assert_true(slices < PATIENCE_MS / slice_ms);
        }
        assert_cut(pair.server);
        hang_up(pair);
    }
}

static void a_request_ends_each(void **unused)
{
    struct pair pair = idle_pair();

    (void)unused;
    for (size_t i = 0; i < AKA_COUNT_OF(waits); i++) {
        put(pair.client, REQUEST);
        assert_int_equal(waits[i](pair.server, PATIENCE_MS), 1);
        expect(pair.server, REQUEST);
        put(pair.server, RESPONSE);
    }
    hang_up(pair);
    assert_int_equal(counted(AKA_COUNT_GAPS), AKA_COUNT_OF(waits));
}

static void only_a_wait_between_requests_is_cut(void **unused)
{
    struct pair pair = connected();

    (void)unused;
    assert_kept(pair.server);
    put(pair.client, REQUEST);
    expect(pair.server, REQUEST);
    put(pair.server, RESPONSE_HEAD "o");
    assert_kept(pair.server);
    put(pair.server, "k");
    assert_cut(pair.server);
    hang_up(pair);
}

static void select_reports_the_time_left(void **unused)
{
    struct pair pair = idle_pair();
    struct timeval timeout = {100, 0};
    fd_set set = set_of(pair.server);

    (void)unused;
    assert_int_equal(select(pair.server + 1, &set, NULL, NULL, &timeout), 1);
    assert_in_range(timeout.tv_sec * 1000 + timeout.tv_usec / 1000,
                    100000 - PATIENCE_MS, 100000 - TIMEOUT_MS);
    hang_up(pair);
}

static void bad_timeouts_are_still_refused(void **unused)
{
    struct pair pair = idle_pair();
    fd_set set = set_of(pair.server);

    (void)unused;
    assert_int_equal(ppoll(&(struct pollfd){pair.server, POLLIN, 0}, 1,
                           &(struct timespec){1, -1}, NULL),
                     -1);
    assert_int_equal(
        select(pair.server + 1, &set, NULL, NULL, &(struct timeval){-1, 0}),
        -1);
    assert_int_equal(errno, EINVAL);
    hang_up(pair);
}

static void a_stop_pipe_may_share_the_wait(void **unused)
{
    struct pair pair = idle_pair();
    struct pollfd fds[2] = {{.events = POLLIN}, {pair.server, POLLIN, 0}};
    int ends[2];

    (void)unused;
    assert_int_equal(pipe(ends), 0);
    fds[0].fd = ends[0];
    put(ends[1], "x");
    assert_int_equal(poll(fds, 2, PATIENCE_MS), 1);
    assert_true(fds[0].revents && !fds[1].revents);
    assert_int_equal(read(ends[0], &(char){0}, 1), 1);
    assert_int_equal(poll(fds, 2, PATIENCE_MS), 1);
    assert_true(!fds[0].revents && fds[1].revents);
    hang_up((struct pair){ends[0], ends[1]});
    hang_up(pair);
}

static void assert_left_to_the_loop(struct pair pair, uint64_t count)
{
    assert_int_equal(tracked(), 0);
    assert_kept(pair.server);
    hang_up(pair);
    assert_int_equal(counted(AKA_COUNT_LEFT_ALONE), count);
}

static void a_wait_with_the_listener_is_a_loop(void **unused)
{
    struct pair pair = idle_pair();
    fd_set set = set_of(pair.server);

    (void)unused;
    FD_SET(listener, &set);
    assert_int_equal(select(FD_SETSIZE, &set, NULL, NULL,
                            &(struct timeval){0, OUTLAST_MS * AKA_MS}),
                     0);
    assert_left_to_the_loop(pair, 1);
}

static void a_wait_for_two_connections_is_a_loop(void **unused)
{
    struct pair one = idle_pair();
    struct pair two = idle_pair();
    struct pollfd fds[] = {{one.server, POLLIN, 0}, {two.server, POLLIN, 0}};

    (void)unused;
    assert_int_equal(poll(fds, 2, OUTLAST_MS), 0);
    assert_left_to_the_loop(one, 2);
    hang_up(two);
}

static void a_large_select_is_a_loop(void **unused)
{
    struct pair pair = idle_pair();
    fd_set set = set_of(pair.server);
    int others[4];

    (void)unused;
    for (size_t i = 0; i < AKA_COUNT_OF(others); i++) {
        others[i] = epoll_create1(0);
        FD_SET(others[i], &set);
    }
    assert_int_equal(select(FD_SETSIZE, &set, NULL, NULL, &(struct timeval){0}),
                     0);
    for (size_t i = 0; i < AKA_COUNT_OF(others); i++) {
        close(others[i]);
    }
    assert_left_to_the_loop(pair, 1);
}

static void epoll_is_a_loop(void **unused)
{
    struct pair pair = idle_pair();
    int epoll = epoll_create1(0);

    (void)unused;
    assert_int_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.server,
                               &(struct epoll_event){.events = EPOLLIN}),
                     0);
    assert_left_to_the_loop(pair, 1);
    close(epoll);
}

/* It must come first, as the verdict is on the whole server. */
static void one_idle_wait_overrules_a_loop(void **unused)
{
    struct pair pair;

    epoll_is_a_loop(unused);
    assert_int_equal(inactive(), AKA_INACTIVE_EVENT_LOOP);
    pair = idle_pair();
    assert_cut(pair.server);
    assert_int_equal(inactive(), AKA_ACTIVE);
    hang_up(pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHIM_TEST(one_idle_wait_overrules_a_loop),
        SHIM_TEST(each_is_cut_at_the_timeout),
        SHIM_TEST(slices_add_up_and_none_is_shortened),
        SHIM_TEST(a_request_ends_each),
        SHIM_TEST(only_a_wait_between_requests_is_cut),
        SHIM_TEST(select_reports_the_time_left),
        SHIM_TEST(bad_timeouts_are_still_refused),
        SHIM_TEST(a_stop_pipe_may_share_the_wait),
        SHIM_TEST(a_wait_with_the_listener_is_a_loop),
        SHIM_TEST(a_wait_for_two_connections_is_a_loop),
        SHIM_TEST(a_large_select_is_a_loop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
