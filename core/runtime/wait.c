/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/wait.h"

#include <errno.h>
#include <string.h>

#include "aka/os/clock.h"
#include "aka/runtime/delivery.h"
#include "aka/os/wake.h"
#include "policy/reclaim.h"
#include "state/layout.h"
#include "state/watch.h"

/* One poll: the server's descriptors, and then the listeners' set. */
struct round {
    struct pollfd fds[AKA_WAIT_FDS_MAX + 1];
    nfds_t count;
    aka_us until_us;
};

/* Returns whether the offer had been picked. */
static bool withdraw(const struct aka_worker *worker, aka_us now_us)
{
    unsigned offer = aka_offer_withdraw(worker);

    if (offer != 0
        && (aka_watch_leave(worker) || offer & AKA_OFFER_APPOINTED)) {
        aka_watch_appoint(worker->group, aka_wake, now_us);
    }
    return offer & AKA_OFFER_PICKED;
}

void aka_wait_leave(const struct aka_connection *connection, aka_us now_us)
{
    if (withdraw(connection->worker, now_us)) {
        aka_reclaim_declined(&connection->group->head->pressure);
    }
}

/* A process that is stopping could only be held up by an idle connection. */
static bool is_stopping(const struct aka_process *process)
{
    return process->options.is_stopping && process->options.is_stopping();
}

/* Returns AKA_WAKE_TIMEOUT if there is nothing to do but wait. The socket is
 * asked as the connection falls due, and again before it is given up. */
static enum aka_wake find_work(const struct aka_wait *wait, bool *is_due)
{
    struct aka_connection *connection = wait->connection;
    bool is_picked;

    if (aka_connection_due_us(connection) > wait->now_us) {
        return AKA_WAKE_TIMEOUT;
    }
    is_picked = aka_offer_is_picked(connection->worker);
    if (!is_picked && connection->plan != AKA_PLAN_EXPIRE
        && !is_stopping(wait->process)) {
        *is_due = *is_due || aka_delivery_confirm(connection, wait->now_us);
        return AKA_WAKE_TIMEOUT;
    }
    *is_due = aka_delivery_confirm(connection, wait->now_us);
    if (!*is_due) {
        return AKA_WAKE_TIMEOUT;
    }
    /* The newcomer is as good as served, so the pick is not declined. */
    withdraw(connection->worker, wait->now_us);
    return is_picked ? AKA_WAKE_RECLAIMED : AKA_WAKE_EXPIRED;
}

/* Picks an offer for each newcomer that needs one, and returns whether any is
 * waiting. */
static bool make_room(const struct aka_process *process, aka_us now_us)
{
    const struct aka_group *group = &process->group;
    struct aka_pressure *pressure = &group->head->pressure;
    struct aka_load load =
        aka_load_of(group, aka_listeners_backlog(&process->listeners), now_us);

    for (uint32_t need = aka_reclaim_need(pressure, &load, now_us); need > 0;
         need--) {
        /* Noted before the worker is woken, as it may be back at once. */
        aka_reclaim_picked(pressure, now_us);
        if (!aka_offer_pick(group, aka_wake)) {
            aka_reclaim_declined(pressure);
            break;
        }
    }
    return load.waiting > 0;
}

/* A watcher's turn: it looks at the queue, and adds to the round what should
 * wake it for the next look. While newcomers wait, the listeners stay
 * readable, so it goes by the clock: more slowly, where every worker has to
 * watch for itself. */
static void watch(const struct aka_wait *wait, struct round *round)
{
    const struct aka_process *process = wait->process;
    aka_us period_us = AKA_TICK_US / 4;

    if (process->can_be_woken) {
        enum aka_lease lease =
            aka_watch_take(wait->connection->worker, wait->now_us);

        if (lease == AKA_LEASE_NONE) {
            return;
        }
        if (lease == AKA_LEASE_RENEWED) {
            aka_watch_appoint(&process->group, aka_wake, wait->now_us);
        }
        period_us = AKA_LOOK_PERIOD_US;
    }
    if (!make_room(process, wait->now_us)) {
        round->fds[round->count++] =
            (struct pollfd){aka_listeners_fd(&process->listeners), POLLIN, 0};
        period_us = AKA_WATCH_PERIOD_US;
    }
    round->until_us = aka_min(round->until_us, wait->now_us + period_us);
}

static int poll_round(struct aka_wait *wait, struct round *round,
                      const sigset_t *mask)
{
    struct timespec timeout =
        aka_timespec(aka_max(round->until_us - wait->now_us, 0));
    int ready = wait->process->options.ppoll(
        round->fds, round->count,
        round->until_us == AKA_NEVER ? NULL : &timeout, mask);

    wait->now_us = aka_now_us();
    return ready;
}

/* It is ready to be woken before it looks at anything, so no call is missed. */
static int poll_on_offer(struct aka_wait *wait, struct round *round)
{
    bool can_be_woken = wait->process->can_be_woken;
    struct aka_sleep sleep;
    int ready = 0;
    int error;

    aka_offer_make(wait->connection->worker, wait->connection->idle_since_us);
    if (can_be_woken) {
        aka_sleep_begin(&sleep, wait->mask);
        aka_offer_sleep(wait->connection->worker, sleep.thread);
    }
    watch(wait, round);
    if (!aka_offer_is_picked(wait->connection->worker)) {
        ready =
            poll_round(wait, round, can_be_woken ? &sleep.mask : wait->mask);
    }
    error = errno;
    if (can_be_woken
        && aka_sleep_end(&sleep, aka_offer_awake(wait->connection->worker))) {
        return (int)aka_max(ready, 0);
    }
    errno = error;
    return ready;
}

static bool copy_revents(const struct aka_wait *wait, const struct round *round)
{
    bool any = false;

    for (nfds_t i = 0; i < wait->count; i++) {
        wait->fds[i].revents = round->fds[i].revents;
        any = any || round->fds[i].revents != 0;
    }
    return any;
}

enum aka_wake aka_wait_poll(struct aka_wait *wait)
{
    struct round round;
    bool has_polled = false;
    bool is_due = false;

    memcpy(round.fds, wait->fds, wait->count * sizeof *round.fds);
    for (;;) {
        enum aka_wake wake = find_work(wait, &is_due);
        int ready;

        if (wake != AKA_WAKE_TIMEOUT
            || (has_polled && wait->now_us >= wait->until_us)) {
            return wake;
        }
        round.count = wait->count;
        round.until_us = wait->until_us;
        if (is_due) {
            aka_process_tick(wait->process, wait->connection, wait->now_us);
            ready = poll_on_offer(wait, &round);
        }
        else {
            round.until_us = aka_min(round.until_us,
                                     aka_connection_due_us(wait->connection));
            aka_wait_leave(wait->connection, wait->now_us);
            ready = poll_round(wait, &round, wait->mask);
        }
        if (ready < 0) {
            return AKA_WAKE_ERROR;
        }
        if (ready > 0 && copy_revents(wait, &round)) {
            return AKA_WAKE_READY;
        }
        has_polled = true;
    }
}
