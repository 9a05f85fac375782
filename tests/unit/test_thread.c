/* SPDX-License-Identifier: Apache-2.0 */
/* The thread behind the reaper. */
#include "unit.h"

#include <signal.h>

#include "aka/os/clock.h"
#include "aka/os/thread.h"

static struct aka_thread thread;

/* Under the thread's lock. */
static struct {
    aka_us due_us;
    aka_us rang_us; /* when the task found that time had come */
    unsigned runs;
    bool gets_signals;
} task;

static aka_us run_task(aka_us now_us)
{
    sigset_t mask;

    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    task.gets_signals =
        !sigismember(&mask, SIGTERM) || !sigismember(&mask, SIGURG);
    task.runs++;
    if (now_us >= task.due_us) {
        task.rang_us = now_us;
        task.due_us = AKA_NEVER;
    }
    return task.due_us;
}

static unsigned runs(void)
{
    unsigned count;

    aka_thread_lock(&thread);
    count = task.runs;
    aka_thread_unlock(&thread, AKA_NEVER);
    return count;
}

static void set_alarm(aka_us due_us)
{
    aka_thread_lock(&thread);
    task.due_us = due_us;
    task.rang_us = 0;
    aka_thread_unlock(&thread, due_us);
}

static bool has_rung(void)
{
    bool has;

    aka_thread_lock(&thread);
    has = task.rang_us != 0;
    aka_thread_unlock(&thread, AKA_NEVER);
    return has;
}

static int start(void **state)
{
    (void)state;
    task.due_us = AKA_NEVER;
    task.runs = 0;
    assert_int_equal(aka_thread_start(&thread, run_task), 0);
    UNIT_AWAIT(runs() > 0);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    aka_thread_stop(&thread);
    return 0;
}

static void it_sleeps_while_nothing_is_due(void **state)
{
    (void)state;
    for (int i = 0; i < 20; i++) {
        poll(NULL, 0, 1);
        assert_int_equal(runs(), 1);
    }
}

static void an_earlier_time_replaces_a_later_one(void **state)
{
    (void)state;
    set_alarm(aka_now_us() + 3600 * AKA_SECOND);
    for (aka_us wait_us = 0; wait_us < 5 * AKA_MS; wait_us += 200) {
        set_alarm(aka_now_us() + wait_us);
        UNIT_AWAIT(has_rung());
    }
}

static void it_gets_no_signal_and_its_maker_still_does(void **state)
{
    sigset_t mask;

    (void)state;
    assert_false(task.gets_signals);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    assert_false(sigismember(&mask, SIGTERM));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_sleeps_while_nothing_is_due),
        TEST(an_earlier_time_replaces_a_later_one),
        TEST(it_gets_no_signal_and_its_maker_still_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
