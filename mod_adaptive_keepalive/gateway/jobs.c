/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/jobs.h"

#include <sys/eventfd.h>

#include "gateway/gateway.h"

static struct aka_job *_Atomic finished; /* newest first */
static int wakeup = -1;

static void on_wakeup(struct aka_source *source, uint32_t events)
{
    struct aka_job *job = atomic_exchange(&finished, NULL);
    struct aka_job *oldest = NULL;

    (void)source;
    (void)events;
    while (job) {
        struct aka_job *next = job->next;

        job->next = oldest;
        oldest = job;
        job = next;
    }
    while ((job = oldest)) {
        oldest = job->next;
        job->done(job);
    }
}

static void *APR_THREAD_FUNC run(apr_thread_t *thread, void *data)
{
    struct aka_job *job = data;
    struct aka_job *newest = NULL;

    (void)thread;
    job->run(job);
    do {
        job->next = newest;
    } while (!atomic_compare_exchange_weak(&finished, &newest, job));
    if (!newest) {
        eventfd_write(wakeup, 1);
    }
    return NULL;
}

apr_thread_pool_t *aka_threads_create(unsigned most)
{
    static struct aka_source source = {.on_event = on_wakeup};
    apr_thread_pool_t *threads;

    if (wakeup < 0
        && ((wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0
            || !aka_loop_watch(&source, wakeup, EPOLLIN | EPOLLET))) {
        return NULL;
    }
    /* The first is made now, so that a limit on threads only slows jobs. */
    if (apr_thread_pool_create(&threads, 1, most, aka_gateway.pool)
        != APR_SUCCESS) {
        return NULL;
    }
    apr_thread_pool_idle_max_set(threads, most);
    return threads;
}

void aka_job_start(apr_thread_pool_t *threads, struct aka_job *job)
{
    /* It fails only to make one more thread, and has queued the job by then. */
    apr_thread_pool_push(threads, run, job, APR_THREAD_TASK_PRIORITY_NORMAL,
                         NULL);
}
