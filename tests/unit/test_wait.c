/* SPDX-License-Identifier: Apache-2.0 */
/* The wait of a blocking worker, with real sockets, threads and signals. Each
 * thread passes for a process of its own. */
#include "loopback.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "aka/os/clock.h"
#include "aka/runtime/wait.h"
#include "aka/os/wake.h"
#include "state/offer.h"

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
    _Atomic int wake;
    int error;
    _Atomic bool is_frozen; /* it stops after its next poll, as by SIGSTOP */
    _Atomic bool is_polling;
    bool was_interrupted; /* after the wait */
};

static struct unit_server server;
static struct waiter waiters[WAITERS];
static unsigned started;
static _Thread_local struct waiter *self;
static struct aka_listeners listeners;
static int listener;
static _Atomic bool is_stopping;
static bool changes_user;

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
    is_stopping = changes_user = false;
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
                                                .changes_user = changes_user,
                                                .ppoll = watched_ppoll,
                                                .is_stopping =
                                                    is_server_stopping};
    struct waiter *waiter = &waiters[started];
    aka_us since_us = aka_now_us() - idle_ms * AKA_MS;

    waiter->process.state = server.state;
    waiter->process.listeners.entry = listeners.entry;
    waiter->process.listeners.key = server.group.head->key;
    aka_process_start(&waiter->process, &options);
    assert_int_equal(waiter->process.can_be_woken, !changes_user);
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
    waiter->wake = UNDECIDED;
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
    enum aka_wake wake;

    self = argument;
    self->wait.now_us = aka_now_us();
    wake = aka_wait_poll(&self->wait);
    self->error = errno;
    aka_wait_leave(&self->connection, self->wait.now_us);
    aka_worker_set_state(&self->worker, AKA_WORKER_SERVING);
    self->was_interrupted = poll(NULL, 0, 2) != 0;
    self->wake = (int)wake;
    return NULL;
}

static struct waiter *launch(struct waiter *waiter)
{
    assert_int_equal(pthread_create(&waiter->thread, NULL, run, waiter), 0);
    started++;
    return waiter;
}

static bool has_offer(const struct waiter *waiter)
{
    return aka_offer_is_open(waiter->worker.record);
}

static bool is_watcher(const struct waiter *waiter)
{
    for (unsigned i = 0; i < AKA_WATCHERS; i++) {
        uint64_t lease = server.group.head->watchers[i];

        if (lease != 0 && (uint8_t)lease == waiter - waiters) {
            return true;
        }
    }
    return false;
}

/* Returns once it sleeps, with an offer. */
static struct waiter *launch_offering(aka_us idle_ms)
{
    struct waiter *waiter = prepare(UNIT_BROWSER, idle_ms);

    launch(waiter);
    UNIT_AWAIT(has_offer(waiter) && waiter->is_polling);
    return waiter;
}

static void expect(const struct waiter *waiter, enum aka_wake wake)
{
    UNIT_AWAIT(waiter->wake != UNDECIDED);
    assert_int_equal(waiter->wake, wake);
    assert_false(waiter->was_interrupted);
    assert_false(has_offer(waiter));
}

static void ask(const struct waiter *waiter)
{
    assert_int_equal(write(waiter->pair.client, "G", 1), 1);
}

static void a_request_ends_the_wait(void **state)
{
    struct waiter *waiter = launch_offering(600);

    (void)state;
    ask(waiter);
    expect(waiter, AKA_WAKE_READY);
    assert_int_equal(waiter->fds[0].revents, POLLIN);
}

static void so_does_the_servers_own_timeout(void **state)
{
    aka_us until_us = aka_now_us() + 30 * AKA_MS;
    struct waiter *waiter = prepare(UNIT_BROWSER, 600);

    (void)state;
    waiter->wait.until_us = until_us;
    expect(launch(waiter), AKA_WAKE_TIMEOUT);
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
    assert_int_equal(waiter->wake, UNDECIDED);
    loopback_read(waiter->pair.client, sent);
    expect(waiter, AKA_WAKE_EXPIRED);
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
    expect(launch(waiter), AKA_WAKE_READY);
}

/* The last is no watcher, so it takes a signal. */
static void a_newcomer_reclaims_browsers_and_no_script(void **state)
{
    struct waiter *script = launch(prepare(UNIT_SCRIPT, 4000));
    struct waiter *last;

    (void)state;
    launch_offering(600);
    launch_offering(600);
    last = launch_offering(600);
    loopback_dial(listener);
    expect(last, AKA_WAKE_RECLAIMED);

    /* It is never accepted, so the other browsers go too. */
    expect(&waiters[1], AKA_WAKE_RECLAIMED);
    expect(&waiters[2], AKA_WAKE_RECLAIMED);
    ask(script);
    expect(script, AKA_WAKE_READY);
}

static void but_not_before_its_timeout(void **state)
{
    struct waiter *waiter = prepare(UNIT_BROWSER, 450);

    (void)state;
    loopback_dial(listener);
    expect(launch(waiter), AKA_WAKE_RECLAIMED);
    assert_true(waiter->wait.now_us
                >= waiter->connection.started_us + AKA_CAUTIOUS_US);
}

static void a_process_that_is_stopping_lets_its_browser_go(void **state)
{
    (void)state;
    is_stopping = true;
    expect(launch(prepare(UNIT_BROWSER, 450)), AKA_WAKE_EXPIRED);
}

static void workers_that_cannot_signal_watch_for_themselves(void **state)
{
    (void)state;
    changes_user = true;
    for (unsigned i = 0; i < WAITERS; i++) {
        launch_offering(600);
    }
    loopback_dial(listener);
    for (unsigned i = 0; i < WAITERS; i++) {
        expect(&waiters[i], AKA_WAKE_RECLAIMED);
    }
}

static void watchers_that_leave_hand_over(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 3; i++) {
        launch_offering(600);
    }
    ask(&waiters[0]);
    ask(&waiters[1]);
    expect(&waiters[0], AKA_WAKE_READY);
    expect(&waiters[1], AKA_WAKE_READY);
    loopback_dial(listener);
    expect(&waiters[2], AKA_WAKE_RECLAIMED);
}

/* The third is appointed, and has its request before it can take the lease. */
static void an_appointment_is_passed_on(void **state)
{
    struct waiter *last;

    (void)state;
    for (unsigned i = 0; i < 2; i++) {
        launch_offering(600);
    }
    launch_offering(600)->is_frozen = true;
    last = launch_offering(600);
    ask(&waiters[2]);
    assert_true(loopback_is_readable(waiters[2].pair.server, UNIT_PATIENCE_MS));
    for (unsigned i = 0; i < 3; i++) {
        waiters[i].is_frozen = false;
        ask(&waiters[i]);
        expect(&waiters[i], AKA_WAKE_READY);
    }
    loopback_dial(listener);
    expect(last, AKA_WAKE_RECLAIMED);
}

static void a_stopped_watcher_holds_no_newcomer_up(void **state)
{
    struct waiter *stopped = launch_offering(600);

    (void)state;
    assert_true(is_watcher(stopped));
    stopped->is_frozen = true;
    launch_offering(600);
    loopback_dial(listener);
    expect(&waiters[1], AKA_WAKE_RECLAIMED);
    assert_int_equal(stopped->wake, UNDECIDED);
}

static void ignore(int number)
{
    (void)number;
}

static void the_servers_own_signals_still_interrupt(void **state)
{
    struct waiter *waiter = launch_offering(600);

    (void)state;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    UNIT_AWAIT(waiter->wake != UNDECIDED
               || pthread_kill(waiter->thread, SIGUSR1) != 0);
    assert_int_equal(waiter->wake, AKA_WAKE_ERROR);
    assert_int_equal(waiter->error, EINTR);
}

static bool is_wake_blocked(void)
{
    sigset_t mask;

    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, AKA_WAKE_SIGNAL);
}

static void a_signal_that_comes_late_interrupts_nothing(void **state)
{
    struct aka_sleep sleep;
    sigset_t before;

    (void)state;
    assert_true(aka_wake_install());
    pthread_sigmask(SIG_BLOCK, NULL, &before);

    /* It comes after the poll, and is taken off again. */
    aka_sleep_begin(&sleep, NULL);
    aka_wake(sleep.thread);
    assert_false(aka_sleep_end(&sleep, true));
    assert_false(is_wake_blocked());

    /* It has yet to be sent. */
    aka_sleep_begin(&sleep, NULL);
    assert_false(aka_sleep_end(&sleep, true));
    assert_true(is_wake_blocked());
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void a_program_that_uses_the_signal_keeps_it(void **state)
{
    struct sigaction ours;
    struct sigaction after;

    (void)state;
    sigaction(AKA_WAKE_SIGNAL, &(struct sigaction){.sa_handler = ignore},
              &ours);
    assert_false(aka_wake_install());
    sigaction(AKA_WAKE_SIGNAL, &ours, &after);
    assert_true(after.sa_handler == ignore);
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
        TEST(workers_that_cannot_signal_watch_for_themselves),
        TEST(watchers_that_leave_hand_over),
        TEST(an_appointment_is_passed_on),
        TEST(a_stopped_watcher_holds_no_newcomer_up),
        TEST(the_servers_own_signals_still_interrupt),
        TEST(a_signal_that_comes_late_interrupts_nothing),
        TEST(a_program_that_uses_the_signal_keeps_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
