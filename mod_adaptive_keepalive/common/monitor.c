/* SPDX-License-Identifier: Apache-2.0 */
/* The lines that a shortage is worth in the log, and what the parent sees to
 * when no worker moves. */
#include "common/child.h"

#include <ifaddrs.h>
#include <unistd.h>

#include <ap_mpm.h>
#include <http_main.h>
#include <mpm_common.h>

#include "aka/os/clock.h"
#include "aka/os/ports.h"
#include "aka/state/history.h"

/* A ban on this host, or on a network that it is in, would cut the site off
 * from itself. So the answer is yes if its addresses cannot be listed. */
static bool may_include_this_host(const char *name)
{
    struct aka_range range;
    struct ifaddrs *list;
    bool is_included = false;

    if (!aka_range_parse(&range, name, strlen(name))
        || getifaddrs(&list) != 0) {
        return true;
    }
    for (const struct ifaddrs *each = list; each; each = each->ifa_next) {
        struct aka_address address;

        is_included |= each->ifa_addr
                       && aka_address_from(&address, each->ifa_addr)
                       && aka_range_contains(&range, &address);
    }
    freeifaddrs(list);
    return is_included;
}

/* conf/fail2ban-filter.conf matches this line. It has no text of a client's. */
static void log_flooders(const struct aka_state *state, aka_us now_us)
{
    struct aka_top top;

    aka_top_read(state, &top, now_us);
    for (uint32_t i = 0; i < aka_count_flooders(&top); i++) {
        const struct aka_top_row *row = &top.lists[AKA_TOP_ADDRESSES].rows[i];

        if (may_include_this_host(row->name)) {
            continue;
        }
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                     "AKA0061: flood from %s: %" APR_INT64_T_FMT
                     " of %" APR_INT64_T_FMT " requests",
                     row->name, aka_top_present(row),
                     aka_top_present(&top.all));
    }
}

void aka_monitor_tick(aka_us now_us)
{
    const struct aka_state *state = aka_module_state();

    if (aka_history_elect_warner(state, now_us)) {
        aka_status_warn();
    }
    if (aka_history_elect_flood_warner(state, now_us)) {
        log_flooders(state, now_us);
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
