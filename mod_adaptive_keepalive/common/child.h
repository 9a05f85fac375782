/* SPDX-License-Identifier: Apache-2.0 */
/* What the module knows of the process that it is in. */
#ifndef AKA_CHILD_H
#define AKA_CHILD_H

#include "common/module.h"

#include "aka/os/linger.h"
#include "aka/runtime/process.h"

enum aka_mpm {
    AKA_MPM_PREFORK,
    AKA_MPM_WORKER,
    AKA_MPM_EVENT
};

/* startup.c fills in what the parent can know. From child_init on, only
 * prefork's one thread changes any of it. */
struct aka_child {
    struct aka_process process;
    struct aka_lingers lingers;
    struct aka_worker worker; /* its record, but for the worker MPM */
    enum aka_mpm mpm;
    const struct aka_mpm_ops *ops; /* see direct/mpm.h */
    const conn_rec *held;          /* the one whose client a gateway holds */
    uint32_t threads;
    bool is_wanted;  /* there is a state, and some server is not Off */
    bool is_serving; /* and this process is at work with it */
    bool is_fork;    /* of a child, by mpm_itk or by a script */
};

extern struct aka_child aka_child;

/* An answer of ap_mpm_query(), or 0. */
uint32_t aka_ask_mpm(int query);

/* With ListenCoresBucketsRatio, each bucket of listeners has children of its
 * own, and is a group of its own. */
uint32_t aka_buckets(void);

/* MaxRequestWorkers. */
uint32_t aka_workers(void);

/* Call in the parent. With one bucket, all children share one epoll set, so
 * that a new connection does not have to notify one for each. */
void aka_child_prepare_listeners(apr_pool_t *pconf);

/* In place of that, for children that take their work from a gateway. See
 * aka_listeners_add_queue(). */
bool aka_child_watch_queue(apr_pool_t *pconf, int fd,
                           const _Atomic uint32_t *length);

/* Call in a child, for whom the parent may have done neither. */
void aka_child_find_listeners(void);

/* Joins the shared state. See struct aka_process_options. */
void aka_child_join(void);

bool aka_child_is_stopping(void);

#endif
