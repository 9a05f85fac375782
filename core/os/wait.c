/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/wait.h"

#include <errno.h>
#include <string.h>

#include "aka/os/clock.h"
#include "aka/os/socket.h"
#include "aka/os/wake.h"
#include "aka/share.h"
#include "policy/demand.h"
#include "state/layout.h"

/* Where every worker watches for itself, they look less often. */
#define UNWOKEN_LOOK_PERIOD_US (5 * AKA_MS)

/* An offer outlasts a slice of the wait by this much, and is renewed at least
 * as often as the second says. */
#define OFFER_GRACE_US AKA_SECOND
#define OFFER_MAX_US (3600 * AKA_SECOND)

/* One poll: the server's descriptors, and then the listeners' set. */
struct round {
    struct pollfd fds[AKA_WAIT_FDS_MAX + 1];
    nfds_t count;
    aka_us until_us;
    struct aka_offer_terms offer;
};

/* A child that shares is back in a moment, so one watcher will do till then. */
void aka_wait_leave(const struct aka_worker *worker, aka_us now_us)
{
    enum aka_offer offer;
    bool was_appointed;

    if (aka_offer_picked(worker) != AKA_OFFER_NONE) {
        aka_pressure_declined(&worker->group->head->pressure);
    }
    offer = aka_offer_withdraw(worker, &was_appointed);
    if (offer != AKA_OFFER_NONE && (aka_watch_leave(worker) || was_appointed)) {
        aka_watch_appoint(worker->group,
                          offer == AKA_OFFER_SHARE ? 1 : AKA_WATCHERS, aka_wake,
                          now_us);
    }
}

/* The newcomer is then as good as served, so the pick is not declined. */
static enum aka_wake honour(struct aka_wait *wait, enum aka_wake wake)
{
    aka_offer_accept(wait->worker);
    aka_wait_leave(wait->worker, wait->now_us);
    return wake;
}

static aka_us share_from_us(const struct aka_wait *wait)
{
    if (wait->stance != AKA_STANCE_SHARE && wait->stance != AKA_STANCE_OWNED) {
        return AKA_NEVER;
    }
    return wait->own ? aka_share_from_us(wait->set, wait->own) : 0;
}

/* A process that is stopping could only be held up by an idle connection. */
static bool is_draining(const struct aka_wait *wait)
{
    bool (*is_stopping)(void) = wait->process->options.is_stopping;

    return aka_idle_first(wait->set, AKA_IDLE_RECLAIMABLE) && is_stopping
           && is_stopping();
}

/* Returns AKA_WAKE_TIMEOUT if there is nothing to do but wait. */
static enum aka_wake find_work(struct aka_wait *wait)
{
    enum aka_offer picked = aka_offer_picked(wait->worker);
    aka_us now_us = wait->now_us;

    wait->ended = aka_idle_expire(wait->set, aka_socket_confirm, now_us);
    if (wait->ended) {
        return wait->ended->until_us <= now_us ? AKA_WAKE_LIMIT
                                               : AKA_WAKE_EXPIRED;
    }
    if (share_from_us(wait) <= now_us
        && (picked != AKA_OFFER_NONE || wait->stance == AKA_STANCE_OWNED)) {
        return honour(wait, AKA_WAKE_SHARE);
    }
    if (picked != AKA_OFFER_NONE || is_draining(wait)) {
        wait->ended = aka_idle_pick(wait->set, aka_socket_confirm, now_us);
        if (wait->ended) {
            return honour(wait, picked ? AKA_WAKE_RECLAIMED : AKA_WAKE_EXPIRED);
        }
        aka_wait_leave(wait->worker, now_us);
    }
    return AKA_WAKE_TIMEOUT;
}

static void plan_round(const struct aka_wait *wait, struct round *round)
{
    aka_us from_us = share_from_us(wait);
    const struct aka_connection *victim;

    round->count = wait->count;
    round->until_us = aka_min(wait->until_us, aka_idle_next_due_us(wait->set));
    round->offer = (struct aka_offer_terms){0};
    if (from_us <= wait->now_us) {
        round->offer.kind = AKA_OFFER_SHARE;
        round->offer.load = aka_share_load(wait->set, wait->now_us);
        return;
    }
    round->until_us = aka_min(round->until_us, from_us);
    if (wait->stance != AKA_STANCE_OWNED
        && (victim = aka_idle_best(wait->set, wait->now_us))) {
        round->offer.kind = AKA_OFFER_CLOSE;
        round->offer.vhost = victim->vhost;
        round->offer.idle_since_us = victim->idle_since_us;
    }
}

/* A watcher's turn: it looks at the queue, and adds to the round what should
 * wake it for the next look. While newcomers wait, the listeners stay
 * readable, so it goes by the clock. */
static void watch(const struct aka_wait *wait, struct round *round)
{
    const struct aka_process *process = wait->process;
    aka_us period_us =
        process->can_be_woken ? AKA_LOOK_PERIOD_US : UNWOKEN_LOOK_PERIOD_US;
    enum aka_post post = process->can_be_woken
                             ? aka_watch_take(wait->worker, wait->now_us)
                             : AKA_POST_KEPT;

    if (post == AKA_POST_NONE) {
        return;
    }
    if (post == AKA_POST_RENEWED && round->offer.kind == AKA_OFFER_CLOSE) {
        aka_watch_appoint(&process->group, AKA_WATCHERS, aka_wake,
                          wait->now_us);
    }
    if (!aka_demand_meet(&process->group,
                         aka_listeners_backlog(&process->listeners), aka_wake,
                         wait->now_us)) {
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

    round->until_us = aka_min(round->until_us, wait->now_us + OFFER_MAX_US);
    round->offer.expires_us = round->until_us + OFFER_GRACE_US;
    aka_offer_make(wait->worker, &round->offer);
    if (can_be_woken) {
        aka_sleep_begin(&sleep, wait->mask);
        aka_offer_sleep(wait->worker, sleep.thread);
    }
    watch(wait, round);
    if (aka_offer_picked(wait->worker) == AKA_OFFER_NONE) {
        ready =
            poll_round(wait, round, can_be_woken ? &sleep.mask : wait->mask);
    }
    error = errno;
    if (can_be_woken && aka_sleep_end(&sleep, aka_offer_awake(wait->worker))) {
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

    memcpy(round.fds, wait->fds, wait->count * sizeof *round.fds);
    for (;;) {
        enum aka_wake wake = find_work(wait);
        int ready;

        /* If every worker has been idle, nobody else has seen the queue. */
        if (wake == AKA_WAKE_LIMIT) {
            aka_process_tick(wait->process, wait->own, wait->now_us);
        }
        if (wake != AKA_WAKE_TIMEOUT
            || (has_polled && wait->now_us >= wait->until_us)) {
            return wake;
        }
        plan_round(wait, &round);
        if (round.offer.kind == AKA_OFFER_NONE) {
            aka_wait_leave(wait->worker, wait->now_us);
            ready = poll_round(wait, &round, wait->mask);
        }
        else {
            aka_process_tick(wait->process, wait->own, wait->now_us);
            ready = poll_on_offer(wait, &round);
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
