/* SPDX-License-Identifier: Apache-2.0 */
/* Each child joins the shared state, and starts what its MPM needs. */
#include "child.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ap_listen.h>
#include <ap_mpm.h>
#include <mpm_common.h>

#include "event/event.h"
#include "prefork/memory.h"

/* httpd unloads the module at each restart, so this starts out as zeroes. */
struct aka_child aka_child;

static bool forks_per_connection;

uint32_t aka_ask_mpm(int query)
{
    int answer = 0;

    return ap_mpm_query(query, &answer) == APR_SUCCESS && answer > 0
               ? (uint32_t)answer
               : 0;
}

uint32_t aka_buckets(void)
{
    return (uint32_t)aka_max(ap_num_listen_buckets, 1);
}

uint32_t aka_workers(void)
{
    return aka_ask_mpm(AP_MPMQ_MAX_DAEMONS) * aka_child.threads;
}

bool aka_child_is_stopping(void)
{
    return aka_ask_mpm(AP_MPMQ_MPM_STATE) == AP_MPMQ_STOPPING;
}

void aka_child_retire(void)
{
    aka_child.is_retiring = true;
}

/* prefork has no call for this, but its own handler of the signal does it. */
void aka_child_safe_point(void)
{
    aka_budget_heed();
    if (aka_child.is_retiring && !aka_child_is_stopping()) {
        raise(AP_SIG_GRACEFUL);
    }
}

static apr_status_t close_listeners(void *listeners)
{
    if (aka_listeners_fd(listeners) >= 0) {
        close(aka_listeners_fd(listeners));
    }
    aka_listeners_forget(listeners);
    return APR_SUCCESS;
}

/* ap_listeners is the first bucket only. A child of another has closed those,
 * and httpd does not say which it has instead, so it has to look. */
static void find_listeners(void)
{
    struct aka_listeners *listeners = &aka_child.process.listeners;
    struct rlimit limit = {0};
    int missing = 0;

    for (ap_listen_rec *listener = ap_listeners; listener;
         listener = listener->next) {
        apr_os_sock_t fd = -1;

        apr_os_sock_get(&fd, listener->sd);
        missing += !aka_listeners_add(listeners, fd);
    }
    if (aka_buckets() > 1) {
        getrlimit(RLIMIT_NOFILE, &limit);
    }
    for (int fd = 0;
         missing > 0 && fd < UINT16_MAX && (rlim_t)fd < limit.rlim_cur; fd++) {
        missing -= aka_listeners_add(listeners, fd);
    }
}

void aka_child_prepare_listeners(apr_pool_t *pconf)
{
    if (aka_child.mpm != AKA_MPM_EVENT && aka_buckets() == 1) {
        find_listeners();
        apr_pool_cleanup_register(pconf, &aka_child.process.listeners,
                                  close_listeners, apr_pool_cleanup_null);
    }
}

/* mpm_itk serves each connection in a fork, which carries on with the child's
 * record. Any other fork is a script's: it may return into httpd, and must
 * then leave the record and other clients' sockets alone. */
static void after_fork(void)
{
    if (aka_child.is_fork || !forks_per_connection) {
        aka_child.is_serving = false;
    }
    aka_child.is_fork = true;
    aka_linger_disown(&aka_child.lingers);
}

bool aka_child_is_being_killed(void)
{
    sigset_t blocked;

    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return aka_child.mpm == AKA_MPM_PREFORK
           && (sigismember(&blocked, SIGTERM) || sigismember(&blocked, SIGHUP));
}

static apr_status_t leave(void *unused)
{
    (void)unused;
    if (!aka_child.is_fork) {
        aka_worker_release(&aka_child.worker);
    }
    if (!aka_child_is_being_killed()) {
        aka_linger_drain(&aka_child.lingers);
    }
    return APR_SUCCESS;
}

static void child_init(apr_pool_t *pchild, server_rec *s)
{
    const struct aka_process_options options = {
        .capacity = aka_workers() / aka_buckets(),
        .lists_free = aka_child.mpm == AKA_MPM_PREFORK,
        .changes_user = aka_child.sharing == AKA_SHARING_CHANGES_USER,
        .ppoll = ppoll,
        .is_stopping = aka_child_is_stopping,
    };

    if (!aka_child.is_wanted) {
        return;
    }
    if (aka_child.mpm != AKA_MPM_EVENT && aka_buckets() > 1) {
        find_listeners();
    }
    aka_process_start(&aka_child.process, &options);
    forks_per_connection = ap_find_linked_module(AKA_ITK_MODULE) != NULL;
    pthread_atfork(NULL, NULL, after_fork);
    apr_pool_cleanup_register(pchild, &aka_child, leave, apr_pool_cleanup_null);
    if (aka_child.mpm == AKA_MPM_EVENT) {
        aka_child.is_serving = aka_reaper_start(pchild, s);
        return;
    }
    aka_linger_start(&aka_child.lingers, aka_child.threads);
    if (aka_child.mpm == AKA_MPM_PREFORK) {
        aka_worker_take(&aka_child.worker, &aka_child.process.group,
                        AKA_WORKER_FREE);
        aka_budget_admit(pchild);
    }
    aka_child.is_serving = true;
}

void aka_child_register(void)
{
    ap_hook_child_init(child_init, NULL, NULL, APR_HOOK_MIDDLE);
}
