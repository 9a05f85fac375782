/* SPDX-License-Identifier: Apache-2.0 */
/* Signals and other threads can come in the middle of a wait. */
#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <sys/select.h>
#include <sys/time.h>

#define THREADS 8
#define ROUNDS 200

static volatile sig_atomic_t to_close = -1;

static void on_signal(int number)
{
    (void)number;
    if (to_close >= 0) {
        close(to_close);
        to_close = -1;
    }
}

/* 0 stops them. */
static void signal_every(int period_ms)
{
    struct timeval period = {0, period_ms * AKA_MS};

    assert_int_equal(
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, NULL),
        0);
    assert_int_equal(
        setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
}

static void signals_interrupt_but_do_not_restart_the_timeout(void **unused)
{
    struct pair pair = idle_pair();
    int interruptions = 0;

    (void)unused;
    signal_every(2);
    while (poll_input(pair.server, PATIENCE_MS) < 0) {
        assert_int_equal(errno, EINTR);
        assert_true(++interruptions < PATIENCE_MS / 2);
    }
    signal_every(0);
    assert_true(interruptions > 0);
    assert_int_equal(counted(AKA_COUNT_CLOSED_EARLY), 1);
    hang_up(pair);
}

static void the_signal_mask_of_a_wait_applies(void **unused)
{
    struct pair pair = idle_pair();
    sigset_t blocked;
    sigset_t open;
    fd_set set;

    (void)unused;
    signal_every(0);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGALRM);
    assert_int_equal(pthread_sigmask(SIG_BLOCK, &blocked, &open), 0);
    assert_int_equal(raise(SIGALRM), 0);
    assert_int_equal(
        ppoll(&(struct pollfd){pair.server, POLLIN, 0}, 1, NULL, &open), -1);

    FD_ZERO(&set);
    FD_SET(pair.server, &set);
    assert_int_equal(raise(SIGALRM), 0);
    assert_int_equal(pselect(pair.server + 1, &set, NULL, NULL, NULL, &open),
                     -1);
    assert_int_equal(errno, EINTR);
    assert_int_equal(pthread_sigmask(SIG_SETMASK, &open, NULL), 0);
    hang_up(pair);
}

/* A protected client, so that the wait lasts until something is done to it. */
static struct pair waiting_pair(void)
{
    const char request[] = "GET / HTTP/1.1\r\nVia: a\r\n\r\n";
    struct pair pair = connected();

    put(pair.client, request);
    expect(pair.server, request);
    put(pair.server, RESPONSE);
    return pair;
}

static void a_handler_may_close_the_connection(void **unused)
{
    struct pair pair = waiting_pair();

    (void)unused;
    to_close = pair.server;
    signal_every(OUTLAST_MS);
    assert_int_not_equal(poll_input(pair.server, PATIENCE_MS), 0);
    signal_every(0);
    close(pair.client);
}

static void *wait_for_ever(void *fd)
{
    poll_input(*(int *)fd, -1);
    return NULL;
}

static pthread_t start_waiting(struct pair *pair)
{
    pthread_t thread;

    assert_int_equal(
        pthread_create(&thread, NULL, wait_for_ever, &pair->server), 0);
    while (counted(AKA_COUNT_REQUESTS) == 0) {
        usleep(1000);
    }
    return thread;
}

static void a_cancelled_thread_lets_go(void **unused)
{
    struct pair pair = waiting_pair();
    pthread_t thread = start_waiting(&pair);
    void *result;

    (void)unused;
    assert_int_equal(pthread_cancel(thread), 0);
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_ptr_equal(result, PTHREAD_CANCELED);
    hang_up(pair);
}

static void another_thread_may_shut_it_down(void **unused)
{
    struct pair pair = waiting_pair();
    pthread_t thread = start_waiting(&pair);

    (void)unused;
    assert_int_equal(shutdown(pair.server, SHUT_RDWR), 0);
    close(pair.server);
    assert_int_equal(pthread_join(thread, NULL), 0);
    close(pair.client);
}

static void *churn(void *unused)
{
    /* Or a thread could accept another's connection. */
    static pthread_mutex_t accepting = PTHREAD_MUTEX_INITIALIZER;

    for (unsigned round = 1; round <= ROUNDS; round++) {
        struct pair pair;

        pthread_mutex_lock(&accepting);
        pair = connected();
        pthread_mutex_unlock(&accepting);
        exchange(pair);
        if (round % 50 == 0) {
            assert_cut(pair.server);
        }
        hang_up(pair);
    }
    return unused;
}

static void threads_reuse_each_others_numbers(void **unused)
{
    pthread_t threads[THREADS];

    (void)unused;
    for (unsigned i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, churn, NULL), 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    }
    assert_int_equal(counted(AKA_COUNT_REQUESTS), THREADS * ROUNDS);
    assert_int_equal(counted(AKA_COUNT_CLOSED_EARLY), THREADS * ROUNDS / 50);
    assert_int_equal(counted(AKA_COUNT_LEFT_ALONE), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHIM_TEST(signals_interrupt_but_do_not_restart_the_timeout),
        SHIM_TEST(the_signal_mask_of_a_wait_applies),
        SHIM_TEST(a_handler_may_close_the_connection),
        SHIM_TEST(a_cancelled_thread_lets_go),
        SHIM_TEST(another_thread_may_shut_it_down),
        SHIM_TEST(threads_reuse_each_others_numbers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
