/* SPDX-License-Identifier: Apache-2.0 */
/* A thread that runs one function whenever its time comes, under a lock that
 * the process's other threads take to reach the same data. It goes by the
 * monotonic clock, which APR's condition variables cannot, and it gets none of
 * the server's signals. */
#ifndef AKA_OS_THREAD_H
#define AKA_OS_THREAD_H

#include <pthread.h>

#include "aka/base.h"

/* Returns when to be run again, or AKA_NEVER. */
typedef aka_us aka_task_fn(aka_us now_us);

/* Only the core looks inside. */
struct aka_thread {
    pthread_t id;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    aka_task_fn *task;
    aka_us alarm_us;
    bool is_stopped;
};

/* Returns 0 or an errno value. */
int aka_thread_start(struct aka_thread *thread, aka_task_fn *task);

/* The task is then run by `due_us`, if it would not have been. */
void aka_thread_lock(struct aka_thread *thread);
void aka_thread_unlock(struct aka_thread *thread, aka_us due_us);

/* Joins the thread. */
void aka_thread_stop(struct aka_thread *thread);

#endif
