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
    _Atomic bool is_running_task;
    _Atomic bool is_halted;
};

/* Returns 0 or an errno value. */
int aka_thread_start(struct aka_thread *thread, aka_task_fn *task);

/* The task is then run by `due_us`, if it would not have been. */
void aka_thread_lock(struct aka_thread *thread);
void aka_thread_unlock(struct aka_thread *thread, aka_us due_us);

/* After either, the task never runs again. The first joins the thread. The
 * second takes no lock, and so is safe in a signal handler. */
void aka_thread_stop(struct aka_thread *thread);
void aka_thread_halt(struct aka_thread *thread);

/* Once a process has had a second thread, malloc() takes a lock. A signal
 * handler that has interrupted it would wait for ever in its first free(). Call
 * this from a handler that is to clean up and exit: in that case it exits
 * without the cleaning. */
void aka_thread_exit_if_heap_is_locked(void);

#endif
