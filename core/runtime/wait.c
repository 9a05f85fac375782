/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/wait.h"

#include <string.h>

#include "aka/os/clock.h"
#include "aka/runtime/delivery.h"
#include "policy/reclaim.h"
#include "state/layout.h"

/* One poll: the server's descriptors, and perhaps the listeners' after them. */
struct poll_set {
    struct pollfd fds[AKA_WAIT_FDS_MAX + 1];
    nfds_t count;
    aka_us until_us;
};

/* A process that is stopping could only be held up by an idle connection. */
static bool is_stopping(const struct aka_process *process)
{
    return process->options.is_stopping && process->options.is_stopping();
}

/* A worker that polls the listeners is woken by every new connection, and so
 * are all others that do. It therefore polls them only while connections come
 * more rarely than its checks would. */
static void plan_next_check(const struct aka_wait *wait,
                            const struct aka_load *load, uint32_t rank,
                            struct poll_set *set)
{
    const struct aka_process *process = wait->process;
    const struct aka_pressure *pressure = &process->group.head->pressure;
    aka_us period_us =
        aka_reclaim_period_us(pressure, load, rank, wait->now_us);

    if (load->waiting == 0 && !process->options.checks_by_clock
        && aka_since(AKA_LOAD(&pressure->served_us), wait->now_us)
               > period_us) {
        set->fds[set->count++] =
            (struct pollfd){aka_listeners_fd(&process->listeners), POLLIN, 0};
    }
    else {
        set->until_us = aka_min(set->until_us, wait->now_us + period_us);
    }
}

/* Returns whether to close the connection for a client that waits. */
static bool check_queue(const struct aka_wait *wait, struct poll_set *set)
{
    const struct aka_process *process = wait->process;
    struct aka_connection *connection = wait->connection;
    struct aka_pressure *pressure = &process->group.head->pressure;
    struct aka_load load;
    uint32_t rank;

    aka_process_tick(process, connection, wait->now_us);
    rank = aka_census_rank(&process->group, connection->idle_since_us);
    load =
        aka_load_of(&process->group, aka_listeners_backlog(&process->listeners),
                    wait->now_us);
    if (aka_reclaim_is_due(pressure, &load, rank, wait->now_us)
        && aka_delivery_confirm(connection, wait->now_us)
        && aka_reclaim_commit(pressure, &load, wait->now_us)) {
        return true;
    }
    plan_next_check(wait, &load, rank, set);
    return false;
}

/* Returns whether to close the connection. If not, `set` gets whatever should
 * wake the worker to ask again. The socket is asked whether anything is in
 * flight as the timeout runs out, and again just before a close. */
static bool should_close(const struct aka_wait *wait, struct poll_set *set,
                         bool *is_reclaimable)
{
    struct aka_connection *connection = wait->connection;

    if (aka_connection_due_us(connection) <= wait->now_us) {
        bool expires =
            connection->plan == AKA_PLAN_EXPIRE || is_stopping(wait->process);

        *is_reclaimable = (*is_reclaimable && !expires)
                          || aka_delivery_confirm(connection, wait->now_us);
        if (*is_reclaimable) {
            aka_worker_set_reclaimable(connection->worker,
                                       connection->idle_since_us);
            if (expires || check_queue(wait, set)) {
                return true;
            }
        }
    }
    /* What is in flight may just have postponed the timeout. */
    if (aka_connection_due_us(connection) > wait->now_us) {
        *is_reclaimable = false;
        aka_worker_set_reclaimable(connection->worker, 0);
        set->until_us =
            aka_min(set->until_us, aka_connection_due_us(connection));
    }
    return false;
}

static int poll_once(struct aka_wait *wait, struct poll_set *set)
{
    struct timespec timeout =
        aka_timespec(aka_max(set->until_us - wait->now_us, 0));
    int ready = wait->process->options.ppoll(
        set->fds, set->count, set->until_us == AKA_NEVER ? NULL : &timeout,
        wait->mask);

    wait->now_us = aka_now_us();
    return ready;
}

static bool copy_revents(const struct aka_wait *wait,
                         const struct poll_set *set)
{
    bool any = false;

    for (nfds_t i = 0; i < wait->count; i++) {
        wait->fds[i].revents = set->fds[i].revents;
        any = any || set->fds[i].revents != 0;
    }
    return any;
}

enum aka_poll_result aka_wait_poll(struct aka_wait *wait)
{
    struct poll_set set;
    bool is_reclaimable = false;

    memcpy(set.fds, wait->fds, wait->count * sizeof *set.fds);
    for (bool has_polled = false;; has_polled = true) {
        int ready;

        set.count = wait->count;
        set.until_us = wait->until_us;
        if (should_close(wait, &set, &is_reclaimable)) {
            aka_worker_set_reclaimable(wait->connection->worker, 0);
            return AKA_POLL_CLOSE;
        }
        if (has_polled && wait->now_us >= wait->until_us) {
            return AKA_POLL_TIMEOUT;
        }
        ready = poll_once(wait, &set);
        if (ready < 0) {
            return AKA_POLL_ERROR;
        }
        if (ready > 0 && copy_revents(wait, &set)) {
            return AKA_POLL_READY;
        }
    }
}
