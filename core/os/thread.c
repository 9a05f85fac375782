/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "aka/os/clock.h"

/* Too large for the caches that malloc() reaches without its lock. */
#define PROBE_BYTES 4096
#define PROBE_PATIENCE_US (200 * AKA_MS)

/* It says that it is running before it looks, and aka_thread_halt() does the
 * reverse, so one of the two sees the other. */
static bool run_task(struct aka_thread *thread)
{
    bool is_halted;

    atomic_store(&thread->is_running_task, true);
    is_halted = atomic_load(&thread->is_halted);
    if (!is_halted) {
        thread->alarm_us = thread->task(aka_now_us());
    }
    atomic_store(&thread->is_running_task, false);
    return !is_halted;
}

static void *run(void *data)
{
    struct aka_thread *thread = data;

    pthread_mutex_lock(&thread->lock);
    while (run_task(thread)) {
        struct timespec alarm = aka_timespec(thread->alarm_us);

        if (thread->alarm_us == AKA_NEVER) {
            pthread_cond_wait(&thread->changed, &thread->lock);
        }
        else {
            pthread_cond_timedwait(&thread->changed, &thread->lock, &alarm);
        }
    }
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

int aka_thread_start(struct aka_thread *thread, aka_task_fn *task)
{
    pthread_condattr_t attributes;
    sigset_t all;
    sigset_t before;
    int error;

    *thread = (struct aka_thread){.task = task};
    pthread_mutex_init(&thread->lock, NULL);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&thread->changed, &attributes);
    pthread_condattr_destroy(&attributes);

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(&thread->id, NULL, run, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

void aka_thread_lock(struct aka_thread *thread)
{
    pthread_mutex_lock(&thread->lock);
}

void aka_thread_unlock(struct aka_thread *thread, aka_us due_us)
{
    if (due_us < thread->alarm_us) {
        thread->alarm_us = due_us;
        pthread_cond_signal(&thread->changed);
    }
    pthread_mutex_unlock(&thread->lock);
}

void aka_thread_stop(struct aka_thread *thread)
{
    aka_thread_lock(thread);
    atomic_store(&thread->is_halted, true);
    aka_thread_unlock(thread, -1);
    pthread_join(thread->id, NULL);
}

void aka_thread_halt(struct aka_thread *thread)
{
    atomic_store(&thread->is_halted, true);
    while (atomic_load(&thread->is_running_task)) {
        sched_yield();
    }
}

static void exit_now(int number)
{
    (void)number;
    _exit(0);
}

void aka_thread_exit_if_heap_is_locked(void)
{
    const struct sigaction give_up = {.sa_handler = exit_now};
    const struct itimerval soon = {.it_value.tv_usec = PROBE_PATIENCE_US};
    struct sigaction action_before;
    struct itimerval timer_before;
    sigset_t mask_before;
    sigset_t alarm_only;
    void *volatile probe;

    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    setitimer(ITIMER_REAL, &soon, &timer_before);
    sigaction(SIGALRM, &give_up, &action_before);
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, &mask_before);

    probe = malloc(PROBE_BYTES);
    free(probe);

    setitimer(ITIMER_REAL, &timer_before, NULL);
    pthread_sigmask(SIG_SETMASK, &mask_before, NULL);
    sigaction(SIGALRM, &action_before, NULL);
}
