/* SPDX-License-Identifier: Apache-2.0 */
/* A descriptor's number may come to mean something else, or be very high. */
#include "harness.h"

#include <limits.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Beyond what an fd_set holds. */
#define HIGH_FD 3000
#define WORD_BITS (sizeof(unsigned long) * CHAR_BIT)

static void a_connection_is_queued_until_it_is_used(void **unused)
{
    struct pair one = connected();
    struct pair two = connected();

    (void)unused;
    assert_int_equal(queued(), 2);
    assert_int_equal(poll_input(one.server, 0), 0);
    assert_int_equal(queued(), 1);
    hang_up(two);
    assert_int_equal(queued(), 0);
    hang_up(one);
}

/* Had the shim missed it, the new file would read as ended, like the old. */
static void assert_forgotten(void (*replace)(int from, int to))
{
    struct pair pair = idle_pair();
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_cut(pair.server);
    replace(ends[0], pair.server);
    assert_int_equal(tracked(), 0);
    put(ends[1], "new");
    expect(pair.server, "new");
    hang_up((struct pair){ends[0], ends[1]});
    hang_up(pair);
}

static void by_dup2(int from, int to)
{
    assert_int_equal(dup2(from, to), to);
}

static void by_dup3(int from, int to)
{
    assert_int_equal(dup3(from, to, O_CLOEXEC), to);
}

static void by_close(int from, int to)
{
    assert_int_equal(close(to), 0);
    assert_int_equal(fcntl(from, F_DUPFD, to), to);
}

static void by_close_range(int from, int to)
{
    assert_int_equal(close_range((unsigned)to, (unsigned)to, 0), 0);
    assert_int_equal(fcntl(from, F_DUPFD, to), to);
}

static void a_replaced_descriptor_is_forgotten(void **unused)
{
    (void)unused;
    assert_forgotten(by_dup2);
    assert_forgotten(by_dup3);
    assert_forgotten(by_close);
    assert_forgotten(by_close_range);
}

static void calls_that_close_nothing_forget_nothing(void **unused)
{
    struct pair pair = idle_pair();
    unsigned fd = (unsigned)pair.server;

    (void)unused;
    assert_int_equal(dup2(pair.server, pair.server), pair.server);
    assert_int_equal(close_range(fd, fd, CLOSE_RANGE_CLOEXEC), 0);
    assert_cut(pair.server);
    hang_up(pair);
}

static void a_number_closed_unseen_starts_afresh_at_accept(void **unused)
{
    struct pair old = idle_pair();
    struct pair new;

    (void)unused;
    assert_cut(old.server);
    close(old.client);
    assert_int_equal(syscall(SYS_close, old.server), 0);
    new = idle_pair();
    assert_int_equal(new.server, old.server);
    assert_int_equal(tracked(), 1);
    hang_up(new);
}

/* fclose() is one way to close a descriptor unseen. */
static void a_number_closed_unseen_does_not_end_its_successor(void **unused)
{
    struct pair pair = idle_pair();
    int ends[2];

    (void)unused;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_cut(pair.server);
    assert_int_equal(syscall(SYS_close, pair.server), 0);
    assert_int_equal(fcntl(ends[0], F_DUPFD, pair.server), pair.server);
    put(ends[1], "new");
    expect(pair.server, "new");
    hang_up((struct pair){ends[0], ends[1]});
    hang_up(pair);
}

static struct pair high_pair(void)
{
    static int fillers[HIGH_FD];
    struct rlimit limit;
    struct pair pair;
    size_t count = 0;

    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = HIGH_FD + 16;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    do {
        fillers[count] = dup(STDERR_FILENO);
    } while (fillers[count++] < HIGH_FD);
    pair = idle_pair();
    while (count > 0) {
        close(fillers[--count]);
    }
    return pair;
}

static void high_numbers_work_in_poll_and_select(void **unused)
{
    unsigned long set[HIGH_FD / WORD_BITS + 2] = {0};
    struct pair pair = high_pair();

    (void)unused;
    assert_cut(pair.server);
    closefrom(HIGH_FD);
    assert_int_equal(tracked(), 0);

    pair = high_pair();
    set[pair.server / WORD_BITS] = 1UL << pair.server % WORD_BITS;
    assert_int_equal(select(pair.server + 1, (fd_set *)set, NULL, NULL,
                            &(struct timeval){PATIENCE_MS / 1000, 0}),
                     1);
    hang_up(pair);
}

static void assert_child_succeeds(pid_t child)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void a_child_leaves_its_parents_connection_alone(void **unused)
{
    struct pair pair = idle_pair();
    pid_t child = fork();

    (void)unused;
    if (child == 0) {
        _exit(poll_input(pair.server, OUTLAST_MS) || close(pair.server));
    }
    assert_child_succeeds(child);
    assert_int_equal(tracked(), 1);
    assert_cut(pair.server);
    hang_up(pair);
}

static void a_child_serves_its_own(void **unused)
{
    pid_t child = fork();

    (void)unused;
    if (child == 0) {
        struct pair pair = idle_pair();
        int ready = poll_input(pair.server, PATIENCE_MS);

        hang_up(pair);
        _exit(ready != 1);
    }
    assert_child_succeeds(child);
    assert_int_equal(counted(AKA_COUNT_CLOSED_EARLY), 1);
}

/* Its child shares our memory, and runs no fork handler. */
static pid_t close_after_vfork(int fd)
{
    /* NOLINTBEGIN(clang-analyzer-*Vfork,*.vfork): servers spawn so */
    pid_t child = vfork();

    if (child == 0) {
        _exit(close(fd));
    }
    /* NOLINTEND(clang-analyzer-*Vfork,*.vfork) */
    return child;
}

static void a_close_after_vfork_is_not_the_parents(void **unused)
{
    struct pair pair = idle_pair();

    (void)unused;
    assert_child_succeeds(close_after_vfork(pair.server));
    assert_cut(pair.server);
    hang_up(pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHIM_TEST(a_connection_is_queued_until_it_is_used),
        SHIM_TEST(a_replaced_descriptor_is_forgotten),
        SHIM_TEST(calls_that_close_nothing_forget_nothing),
        SHIM_TEST(a_number_closed_unseen_starts_afresh_at_accept),
        SHIM_TEST(a_number_closed_unseen_does_not_end_its_successor),
        SHIM_TEST(high_numbers_work_in_poll_and_select),
        SHIM_TEST(a_child_leaves_its_parents_connection_alone),
        SHIM_TEST(a_child_serves_its_own),
        SHIM_TEST(a_close_after_vfork_is_not_the_parents),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
