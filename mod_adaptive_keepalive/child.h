/* SPDX-License-Identifier: Apache-2.0 */
/* What the module knows of the process that it is in. */
#ifndef AKA_CHILD_H
#define AKA_CHILD_H

#include "module.h"

#include "aka/os/linger.h"
#include "aka/os/process.h"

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
    enum aka_sharing sharing;
    uint32_t threads;
    bool is_wanted;  /* there is a state, and some server is not Off */
    bool is_serving; /* and this process is at work with it */
    bool is_fork;    /* of a child, by mpm_itk or by a script */
    bool is_retiring;
};

extern struct aka_child aka_child;

void aka_child_register(void);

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

bool aka_child_is_stopping(void);

/* For a cleanup of pchild. prefork destroys that inside its handlers of SIGTERM
 * and SIGHUP, which are for a stop or a restart that waits for no client. */
bool aka_child_is_being_killed(void);

/* Makes a prefork child exit once its connections are through, as it would at
 * a graceful restart. It takes effect at the next aka_child_safe_point(), which
 * is wherever httpd has not just promised to keep a connection. */
void aka_child_retire(void);
void aka_child_safe_point(void);

#endif
