/* SPDX-License-Identifier: Apache-2.0 */
/* What reports need that no connection's own course shows: the queue and dead
 * children when no worker moves, and the wait for a CPU. */
#include "common/child.h"

#include <sys/resource.h>
#include <unistd.h>

#include <mpm_common.h>

#include "aka/runtime/cpu.h"
#include "aka/os/clock.h"
#include "aka/os/ports.h"

/* A reading opens two files for a moment, which httpd must not miss. */
#define FDS_SPARE 64

void aka_monitor_tick(int newest_fd, aka_us now_us)
{
    struct rlimit limit;

    if (aka_cpu_is_due(&aka_child.process.state, now_us)
        && getrlimit(RLIMIT_NOFILE, &limit) == 0
        && (rlim_t)newest_fd + FDS_SPARE < limit.rlim_cur) {
        aka_cpu_record(&aka_child.process.state, now_us);
    }
}

/* The parent runs this about every ten seconds. */
static int monitor(apr_pool_t *p, server_rec *s)
{
    const struct aka_state *state = aka_module_state();

    (void)p;
    (void)s;
    if (state && aka_child.is_wanted) {
        struct aka_look look = {.backlog = aka_ports_of(getpid()).backlog};
        aka_us now_us = aka_now_us();

        aka_process_sweep(state);
        aka_history_record(state, &look, now_us);
        if (aka_cpu_is_due(state, now_us)) {
            aka_cpu_record(state, now_us);
        }
    }
    return DECLINED;
}

void aka_monitor_register(void)
{
    ap_hook_monitor(monitor, NULL, NULL, APR_HOOK_MIDDLE);
}
