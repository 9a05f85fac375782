/* SPDX-License-Identifier: Apache-2.0 */
/* Each child joins the shared state, and starts what its MPM needs. */
#include "startup.h"

#include <pthread.h>

#include "direct/mpm.h"

static bool forks_per_connection;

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

/* prefork destroys pchild inside its handlers of SIGTERM and SIGHUP, which are
 * for a stop or a restart that waits for no client. */
static bool is_being_killed(void)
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
    if (!is_being_killed()) {
        aka_linger_drain(&aka_child.lingers);
    }
    return APR_SUCCESS;
}

static void child_init(apr_pool_t *pchild, server_rec *s)
{
    if (!aka_child.is_wanted) {
        return;
    }
    forks_per_connection = ap_find_linked_module(AKA_ITK_MODULE) != NULL;
    pthread_atfork(NULL, NULL, after_fork);
    apr_pool_cleanup_register(pchild, &aka_child, leave, apr_pool_cleanup_null);
    aka_child.is_serving = aka_child.ops->start(pchild, s);
}

void aka_child_register(void)
{
    ap_hook_child_init(child_init, NULL, NULL, APR_HOOK_MIDDLE);
}
