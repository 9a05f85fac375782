/* SPDX-License-Identifier: Apache-2.0 */
/* Work that may block or that computes for long runs on other threads. */
#ifndef AKA_GATEWAY_JOBS_H
#define AKA_GATEWAY_JOBS_H

#include <apr_thread_pool.h>

/* It is embedded in what it is for. From aka_job_start() until `done`, all that
 * `run` uses belongs to the other thread. */
struct aka_job {
    void (*run)(struct aka_job *job);
    void (*done)(struct aka_job *job); /* on the gateway's own thread */
    struct aka_job *next;
};

/* Threads that are made as they are needed. NULL if there can be none. */
apr_thread_pool_t *aka_threads_create(unsigned most);
void aka_job_start(apr_thread_pool_t *threads, struct aka_job *job);

#endif
