/* SPDX-License-Identifier: Apache-2.0 */
/* What the module knows of the process that it is in. */
#include "common/child.h"

#include <sys/resource.h>
#include <unistd.h>

#include <ap_listen.h>
#include <ap_mpm.h>

/* httpd unloads the module at each restart, so this starts out as zeroes. */
struct aka_child aka_child;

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
    /* It may have a gateway's queue, whose memory is gone. */
    close_listeners(&aka_child.process.listeners);
    if (aka_child.mpm != AKA_MPM_EVENT && aka_buckets() == 1) {
        find_listeners();
        apr_pool_cleanup_register(pconf, &aka_child.process.listeners,
                                  close_listeners, apr_pool_cleanup_null);
    }
}

bool aka_child_watch_queue(apr_pool_t *pconf, int fd,
                           const _Atomic uint32_t *length)
{
    apr_pool_cleanup_register(pconf, &aka_child.process.listeners,
                              close_listeners, apr_pool_cleanup_null);
    return aka_listeners_add_queue(&aka_child.process.listeners, fd, length);
}

void aka_child_find_listeners(void)
{
    if (aka_listeners_fd(&aka_child.process.listeners) < 0) {
        find_listeners();
    }
}

void aka_child_join(void)
{
    const struct aka_process_options options = {
        .capacity = aka_workers() / aka_buckets(),
        .ppoll = ppoll,
        .read_top = aka_top_read,
        .is_stopping = aka_child_is_stopping,
        .checks_by_clock = aka_buckets() > 1,
    };

    aka_process_start(&aka_child.process, &options);
}

const struct aka_state *aka_module_state(void)
{
    const struct aka_state *state = &aka_child.process.state;

    return aka_state_exists(state) ? state : NULL;
}
