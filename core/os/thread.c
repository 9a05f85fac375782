/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/thread.h"

#include <signal.h>

#include "aka/os/clock.h"

static void *run(void *data)
{
    struct aka_thread *thread = data;

    pthread_mutex_lock(&thread->lock);
    while (!thread->is_stopped) {
        struct timespec alarm;

        thread->alarm_us = thread->task(aka_now_us());
        alarm = aka_timespec(thread->alarm_us);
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
    thread->is_stopped = true;
    aka_thread_unlock(thread, -1);
    pthread_join(thread->id, NULL);
}
