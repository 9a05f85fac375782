/* SPDX-License-Identifier: Apache-2.0 */
/* The wait of a blocking worker, with real sockets, threads and signals. Each
 * thread passes for a process of its own. */
#include "loopback.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "aka/os/clock.h"
#include "aka/runtime/wait.h"
#include "state/layout.h"

#define WAITERS 4U
#define UNDECIDED (-1)

struct waiter {
    struct aka_process process;
    struct aka_worker worker;
    struct aka_connection connection;
    struct pair pair;
    struct pollfd fds[1];
    struct aka_wait wait;

    pthread_t thread;
    _Atomic unsigned polls;
    _Atomic int outcome;
    int error;
    _Atomic bool is_frozen; /* it stops after its next poll, as by SIGSTOP */
    _Atomic bool is_polling;
};

static struct unit_server server;
static struct waiter waiters[WAITERS];
static unsigned started;
static _Thread_local struct waiter *self;
static struct aka_listeners listeners;
static int listener;
static _Atomic bool is_stopping;

static int watched_ppoll(struct pollfd *fds, nfds_t count,
                         const struct timespec *timeout, const sigset_t *mask)
{
    int ready;
    int error;

    self->polls++;
    self->is_polling = true;
    ready = ppoll(fds, count, timeout, mask);
    error = errno;
    while (self->is_frozen) {
        poll(NULL, 0, 1);
    }
    self->is_polling = false;
    errno = error;
    return ready;
}

static bool is_server_stopping(void)
{
    return is_stopping;
}

static int start(void **state)
{
    (void)state;
    unit_start(&server, WAITERS, AKA_SETTING_POLICY, "auto");
    memset(waiters, 0, sizeof waiters);
    aka_listeners_forget(&listeners);
    listener = loopback_listen();
    is_stopping = false;
    started = 0;
    return !aka_listeners_add(&listeners, listener);
}

static int stop(void **state)
{
    (void)state;
    for (unsigned i = 0; i < started; i++) {
        waiters[i].is_frozen = false;
        shutdown(waiters[i].pair.client, SHUT_WR);
        pthread_join(waiters[i].thread, NULL);
        loopback_close(waiters[i].pair);
    }
    close(aka_listeners_fd(&listeners));
    return close(listener);
}

/* The next waiter, whose connection has been idle for so long already. */
static struct waiter *prepare(unsigned traits, aka_us idle_ms)
{
    const struct aka_process_options options = {.capacity = WAITERS,
                                                .ppoll = watched_ppoll,
                                                .is_stopping =
                                                    is_server_stopping};
    struct waiter *waiter = &waiters[started];
    aka_us since_us = aka_now_us() - idle_ms * AKA_MS;

    waiter->process.state = server.state;
    waiter->process.listeners.entry = listeners.entry;
    waiter->process.listeners.key = server.group.head->key;
    aka_process_start(&waiter->process, &options);
    waiter->process.group.claim += started;
    aka_worker_take(&waiter->worker, &waiter->process.group,
                    AKA_WORKER_SERVING);

    waiter->pair = loopback_pair();
    unit_open(&waiter->connection, &server, waiter->pair.server, 1, since_us);
    aka_connection_bind(&waiter->connection, &waiter->worker);
    unit_answer(&waiter->connection, traits, AKA_PLACE_ANY, since_us);
    waiter->fds[0] = (struct pollfd){waiter->pair.server, POLLIN, 0};
    waiter->wait = (struct aka_wait){.process = &waiter->process,
                                     .connection = &waiter->connection,
                                     .fds = waiter->fds,
                                     .count = 1,
                                     .until_us = AKA_NEVER};
    waiter->outcome = UNDECIDED;
    return waiter;
}

/* The tick asks this of the made-up process ids. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int kill(pid_t pid, int number)
{
    (void)pid;
    (void)number;
    return 0;
}

static void *run(void *argument)
{
    enum aka_poll_result outcome;

    self = argument;
    self->wait.now_us = aka_now_us();
    outcome = aka_wait_poll(&self->wait);
    self->error = errno;
    aka_worker_set_state(&self->worker, AKA_WORKER_SERVING);
    self->outcome = (int)outcome;
    return NULL;
}

static struct waiter *launch(struct waiter *waiter)
{
    assert_int_equal(pthread_create(&waiter->thread, NULL, run, waiter), 0);
    started++;
    return waiter;
}

static bool is_reclaimable(const struct waiter *waiter)
{
    return waiter->worker.record->idle_since_us != 0;
}

/* Returns once it sleeps, past its timeout. */
static struct waiter *launch_reclaimable(aka_us idle_ms)
{
    struct waiter *waiter = prepare(UNIT_BROWSER, idle_ms);

    launch(waiter);
    UNIT_AWAIT(is_reclaimable(waiter) && waiter->is_polling);
    return waiter;
}

static void expect(const struct waiter *waiter, enum aka_poll_result outcome)
{
    UNIT_AWAIT(waiter->outcome != UNDECIDED);
    assert_int_equal(waiter->outcome, outcome);
}

static void ask(const struct waiter *waiter)
{
    assert_int_equal(write(waiter->pair.client, "G", 1), 1);
}

static void a_request_ends_the_wait(void **state)
{
    struct waiter *waiter = launch_reclaimable(600);

    (void)state;
    ask(waiter);
    expect(waiter, AKA_POLL_READY);
    assert_int_equal(waiter->fds[0].revents, POLLIN);
}

static void so_does_the_servers_own_timeout(void **state)
{
    aka_us until_us = aka_now_us() + 30 * AKA_MS;
    struct waiter *waiter = prepare(UNIT_BROWSER, 600);

    (void)state;
    waiter->wait.until_us = until_us;
    expect(launch(waiter), AKA_POLL_TIMEOUT);
    assert_true(waiter->wait.now_us >= until_us);
}

static void under_knee_it_expires_once_all_is_delivered(void **state)
{
    struct waiter *waiter;
    size_t sent;

    (void)state;
    unit_start(&server, WAITERS, AKA_SETTING_POLICY, "knee start=50ms");
    waiter = prepare(UNIT_BROWSER, 0);
    sent = loopback_fill(waiter->pair.server);
    launch(waiter);
    UNIT_AWAIT(waiter->polls >= 3);
    assert_int_equal(waiter->outcome, UNDECIDED);
    loopback_read(waiter->pair.client, sent);
    expect(waiter, AKA_POLL_CLOSE);
    assert_true(waiter->wait.now_us
                >= waiter->connection.idle_since_us + 50 * AKA_MS);
}

static void a_request_that_has_come_is_never_cut(void **state)
{
    struct waiter *waiter = prepare(UNIT_BROWSER, 600);

    (void)state;
    loopback_dial(listener);
    ask(waiter);
    assert_true(loopback_is_readable(waiter->pair.server, UNIT_PATIENCE_MS));
    expect(launch(waiter), AKA_POLL_READY);
}

static void a_newcomer_reclaims_browsers_and_no_script(void **state)
{
    struct waiter *script = launch(prepare(UNIT_SCRIPT, 4000));
    struct waiter *last;

    (void)state;
    launch_reclaimable(600);
    launch_reclaimable(600);
    last = launch_reclaimable(600);
    loopback_dial(listener);
    expect(last, AKA_POLL_CLOSE);

    /* It is never accepted, so the other browsers go too. */
    expect(&waiters[1], AKA_POLL_CLOSE);
    expect(&waiters[2], AKA_POLL_CLOSE);
    ask(script);
    expect(script, AKA_POLL_READY);
}

static void but_not_before_its_timeout(void **state)
{
    struct waiter *waiter = prepare(UNIT_BROWSER, 450);

    (void)state;
    loopback_dial(listener);
    expect(launch(waiter), AKA_POLL_CLOSE);
    assert_true(waiter->wait.now_us
                >= waiter->connection.started_us + AKA_CAUTIOUS_US);
}

static void a_process_that_is_stopping_lets_its_browser_go(void **state)
{
    (void)state;
    is_stopping = true;
    expect(launch(prepare(UNIT_BROWSER, 450)), AKA_POLL_CLOSE);
}

/* Its listeners stay empty, as if another thread had accepted the client. */
static void a_client_that_waits_inside_the_server_is_seen(void **state)
{
    struct waiter *waiter = prepare(UNIT_BROWSER, 600);

    (void)state;
    waiter->process.options.checks_by_clock = true;
    launch(waiter);
    UNIT_AWAIT(waiter->polls >= 3);
    assert_int_equal(waiter->outcome, UNDECIDED);
    aka_worker_set_queued(&waiter->worker, 1);
    expect(waiter, AKA_POLL_CLOSE);
}

static void workers_that_resume_hold_no_newcomer_up(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 3; i++) {
        launch_reclaimable(600);
    }
    ask(&waiters[0]);
    ask(&waiters[1]);
    expect(&waiters[0], AKA_POLL_READY);
    expect(&waiters[1], AKA_POLL_READY);
    loopback_dial(listener);
    expect(&waiters[2], AKA_POLL_CLOSE);
}

static void a_stopped_worker_holds_no_newcomer_up(void **state)
{
    struct waiter *stopped = launch_reclaimable(600);

    (void)state;
    stopped->is_frozen = true;
    launch_reclaimable(600);
    loopback_dial(listener);
    expect(&waiters[1], AKA_POLL_CLOSE);
    assert_int_equal(stopped->outcome, UNDECIDED);
}

static void ignore(int number)
{
    (void)number;
}

static void the_servers_own_signals_still_interrupt(void **state)
{
    struct waiter *waiter = launch_reclaimable(600);

    (void)state;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    UNIT_AWAIT(waiter->outcome != UNDECIDED
               || pthread_kill(waiter->thread, SIGUSR1) != 0);
    assert_int_equal(waiter->outcome, AKA_POLL_ERROR);
    assert_int_equal(waiter->error, EINTR);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_request_ends_the_wait),
        TEST(so_does_the_servers_own_timeout),
        TEST(under_knee_it_expires_once_all_is_delivered),
        TEST(a_request_that_has_come_is_never_cut),
        TEST(a_newcomer_reclaims_browsers_and_no_script),
        TEST(but_not_before_its_timeout),
        TEST(a_process_that_is_stopping_lets_its_browser_go),
        TEST(a_client_that_waits_inside_the_server_is_seen),
        TEST(workers_that_resume_hold_no_newcomer_up),
        TEST(a_stopped_worker_holds_no_newcomer_up),
        TEST(the_servers_own_signals_still_interrupt),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
