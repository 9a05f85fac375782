/* SPDX-License-Identifier: Apache-2.0 */
/* What reports need that no connection's own course shows: the queue and dead
 * children when no worker moves, and the wait for a CPU. It also says when a
 * shortage is worth a line in the log. */
#include "common/child.h"

#include <sys/resource.h>
#include <unistd.h>

#include <ap_mpm.h>
#include <mpm_common.h>

#include "aka/runtime/cpu.h"
#include "aka/os/clock.h"
#include "aka/os/ports.h"

/* A reading opens two files for a moment, which httpd must not miss. */
#define FDS_SPARE 64

void aka_monitor_tick(int newest_fd, aka_us now_us)
{
    const struct aka_state *state = &aka_child.process.state;
    struct rlimit limit;

    if (!aka_cpu_is_due(state, now_us)) {
        return;
    }
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0
        && (rlim_t)newest_fd + FDS_SPARE < limit.rlim_cur) {
        aka_cpu_record(state, now_us);
    }
    if (aka_history_elect_warner(state, now_us)) {
        aka_status_warn();
    }
}

/* The parent runs this about every ten seconds. It is root, and scripts can
 * write the state. So it reads only process ids and a count of connections, and
 * leaves samples and reports to the children and the gateways. */
static int monitor(apr_pool_t *p, server_rec *s)
{
    static _Atomic aka_us warned_us;
    const struct aka_state *state = aka_module_state();
    aka_us now_us = aka_now_us();
    uint32_t backlog;
    aka_us standing_us;

    (void)p;
    if (!state || !aka_child.is_wanted) {
        return DECLINED;
    }
    aka_process_sweep(state);
    backlog = aka_ports_of(getpid()).backlog;
    standing_us = aka_history_note_backlog(state, backlog, now_us);
    if (standing_us >= AKA_SEVERE_US
        && aka_elect(&warned_us, AKA_WARN_PERIOD_US, now_us)) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, s,
                     "AKA0010: No connection has been accepted for %d s, and "
                     "%u are waiting. Run akactl top to see what holds the "
                     "workers.",
                     (int)(standing_us / AKA_SECOND), backlog);
    }
    return DECLINED;
}

/* The request of a child that has crashed must not look stuck. */
static void child_status(server_rec *s, pid_t pid, ap_generation_t generation,
                         int slot, mpm_child_status status)
{
    (void)s;
    (void)pid;
    (void)generation;
    (void)slot;
    if (status == MPM_CHILD_EXITED && aka_module_state()) {
        aka_process_sweep(aka_module_state());
    }
}

void aka_monitor_register(void)
{
    ap_hook_child_status(child_status, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_monitor(monitor, NULL, NULL, APR_HOOK_MIDDLE);
}
