/* SPDX-License-Identifier: Apache-2.0 */
/* Each way of moving a connection's bytes, seen and unseen. */
#include "harness.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

ssize_t __read_chk(int fd, void *bytes, size_t size, size_t room);
ssize_t __recv_chk(int fd, void *bytes, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *bytes, size_t size, size_t room, int flags,
                       struct sockaddr *peer, socklen_t *peer_size);

#define READ_WAYS 8
#define WRITE_WAYS 7

static ssize_t read_by(unsigned way, int fd)
{
    char bytes[256];
    struct iovec parts[] = {{bytes, 5}, {NULL, 0}, {bytes + 100, 100}};

    switch (way) {
    case 0:
        return read(fd, bytes, sizeof bytes);
    case 1:
        return readv(fd, parts, 3);
    case 2:
        return recv(fd, bytes, sizeof bytes, 0);
    case 3:
        return recvfrom(fd, bytes, sizeof bytes, 0, NULL, NULL);
    case 4:
        return recvmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3},
                       0);
    case 5:
        return __read_chk(fd, bytes, sizeof bytes, sizeof bytes);
    case 6:
        return __recv_chk(fd, bytes, sizeof bytes, sizeof bytes, 0);
    default:
        return __recvfrom_chk(fd, bytes, sizeof bytes, sizeof bytes, 0, NULL,
                              NULL);
    }
}

static ssize_t send_from_file(int fd, bool is_large)
{
    int file = memfd_create("body", 0);
    ssize_t result;

    put(file, "ok");
    put(fd, RESPONSE_HEAD);
    result = is_large ? sendfile64(fd, file, &(off64_t){0}, 2)
                      : sendfile(fd, file, &(off_t){0}, 2);
    close(file);
    return (ssize_t)strlen(RESPONSE_HEAD) + result;
}

static ssize_t respond_by(unsigned way, int fd)
{
    char bytes[] = RESPONSE;
    size_t size = strlen(bytes);
    struct iovec parts[] = {{bytes, 5}, {NULL, 0}, {bytes + 5, size - 5}};

    switch (way) {
    case 0:
        return write(fd, bytes, size);
    case 1:
        return writev(fd, parts, 3);
    case 2:
        return send(fd, bytes, size, 0);
    case 3:
        return sendto(fd, bytes, size, 0, NULL, 0);
    case 4:
        return sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3},
                       0);
    default:
        return send_from_file(fd, way == 6);
    }
}

static void every_call_is_followed(void **unused)
{
    (void)unused;
    for (unsigned way = 0; way < READ_WAYS; way++) {
        struct pair pair = connected();

        put(pair.client, REQUEST);
        assert_int_equal(read_by(way, pair.server), strlen(REQUEST));
        assert_int_equal(respond_by(way % WRITE_WAYS, pair.server),
                         strlen(RESPONSE));
        expect(pair.client, RESPONSE);
        assert_cut(pair.server);
        hang_up(pair);
    }
    assert_int_equal(counted(AKA_COUNT_REQUESTS), READ_WAYS);
    assert_int_equal(counted(AKA_COUNT_LEFT_ALONE), 0);
}

static void a_peek_is_not_a_read(void **unused)
{
    struct pair pair = connected();
    char bytes[8];

    (void)unused;
    put(pair.client, REQUEST);
    assert_int_equal(recv(pair.server, bytes, sizeof bytes, MSG_PEEK),
                     sizeof bytes);
    expect(pair.server, REQUEST);
    put(pair.server, RESPONSE);
    assert_cut(pair.server);
    hang_up(pair);
}

static void a_request_that_crosses_the_close_is_never_read(void **unused)
{
    struct pair pair = idle_pair();
    char byte;

    (void)unused;
    assert_int_equal(poll_input(pair.server, PATIENCE_MS), 1);
    put(pair.client, REQUEST);
    /* The kernel itself would hand it over. */
    while (syscall(SYS_recvfrom, pair.server, &byte, 1, MSG_PEEK, NULL, NULL)
           == 0) {
        usleep(1000);
    }
    assert_int_equal(shutdown(pair.server, SHUT_WR), 0);
    for (unsigned way = 0; way < READ_WAYS; way++) {
        assert_int_equal(read_by(way, pair.server), 0);
    }
    hang_up(pair);
}

static void assert_left_alone(struct pair pair)
{
    assert_kept(pair.server);
    hang_up(pair);
    assert_int_equal(counted(AKA_COUNT_LEFT_ALONE), 1);
}

static void half_a_request_read_unseen_is_not_cut(void **unused)
{
    struct pair pair = idle_pair();
    char bytes[4];

    (void)unused;
    put(pair.client, "POST");
    assert_int_equal(syscall(SYS_read, pair.server, bytes, 4), 4);
    assert_left_alone(pair);
}

static void bytes_written_through_a_duplicate_are_noticed(void **unused)
{
    struct pair pair = idle_pair();
    int copy = dup(pair.server);

    (void)unused;
    put(copy, "more");
    close(copy);
    assert_left_alone(pair);
}

static void a_response_through_stdio_is_counted(void **unused)
{
    struct pair pair = connected();

    (void)unused;
    put(pair.client, REQUEST);
    expect(pair.server, REQUEST);
    assert_int_equal(dprintf(pair.server, RESPONSE), strlen(RESPONSE));
    assert_left_alone(pair);
}

static void discarded_bytes_are_not_looked_at(void **unused)
{
    struct pair pair = idle_pair();
    char untouched[4] = {0};

    (void)unused;
    put(pair.client, "\r\n\r\n");
    assert_int_equal(recv(pair.server, untouched, 4, MSG_TRUNC), 4);
    assert_left_alone(pair);
}

static void tls_is_left_alone_for_good(void **unused)
{
    struct pair pair = connected();

    (void)unused;
    put(pair.client, "\x16\x03\x01");
    expect(pair.server, "\x16\x03\x01");
    exchange(pair);
    assert_left_alone(pair);
}

static void requests_count_without_a_wait_between(void **unused)
{
    struct pair pair = idle_pair();

    (void)unused;
    exchange(pair);
    exchange(pair);
    assert_cut(pair.server);
    hang_up(pair);
    assert_int_equal(counted(AKA_COUNT_REQUESTS), 3);
}

static void a_failed_read_keeps_its_errno(void **unused)
{
    struct pair pair = idle_pair();
    char byte;

    (void)unused;
    assert_int_equal(recv(pair.server, &byte, 1, MSG_DONTWAIT), -1);
    assert_int_equal(errno, EAGAIN);
    assert_cut(pair.server);
    hang_up(pair);
}

static void a_fortified_read_still_checks(void **unused)
{
    pid_t child = fork();
    char bytes[2];
    int status;

    (void)unused;
    if (child == 0) {
        close(STDERR_FILENO);
        _exit((int)__read_chk(-1, bytes, 2, 1));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHIM_TEST(every_call_is_followed),
        SHIM_TEST(a_peek_is_not_a_read),
        SHIM_TEST(a_request_that_crosses_the_close_is_never_read),
        SHIM_TEST(half_a_request_read_unseen_is_not_cut),
        SHIM_TEST(bytes_written_through_a_duplicate_are_noticed),
        SHIM_TEST(a_response_through_stdio_is_counted),
        SHIM_TEST(discarded_bytes_are_not_looked_at),
        SHIM_TEST(tls_is_left_alone_for_good),
        SHIM_TEST(requests_count_without_a_wait_between),
        SHIM_TEST(a_failed_read_keeps_its_errno),
        SHIM_TEST(a_fortified_read_still_checks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
