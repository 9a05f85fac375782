/* SPDX-License-Identifier: Apache-2.0 */
/* Who a sharing child serves next. */
#include "share.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ap_mpm.h>
#include <http_connection.h>
#include <http_core.h>
#include <scoreboard.h>

/* A child takes at most half of the descriptors that are free beyond these. */
#define FDS_SPARE 32

static struct {
    bool is_on;
    apr_pool_t *pchild;
    const conn_rec *first; /* the MPM's, while the child has any connection */
    const struct aka_conn *guest;
    uint32_t held_max;
    uint32_t connections; /* in its life, which the MPM counts only in part */
    uint32_t connections_max;
    bool is_cramped; /* its bound was lowered, for want of descriptors */
    bool has_shared;
    bool is_picked; /* to accept a newcomer */
} child;

/* Logs and listeners have the low numbers, so the lowest free one counts them.
 */
static int64_t free_descriptors(void)
{
    int lowest = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    struct rlimit limit = {0};

    if (lowest < 0) {
        return 0;
    }
    close(lowest);
    getrlimit(RLIMIT_NOFILE, &limit);
    return (limit.rlim_cur < INT32_MAX ? (int64_t)limit.rlim_cur : INT32_MAX)
           - lowest;
}

static void set_bound(void)
{
    int64_t affordable = (free_descriptors() - FDS_SPARE) / 2;

    child.held_max =
        affordable > 1 ? (uint32_t)aka_min(affordable, AKA_SHARE_HELD_MAX) : 0;
    child.is_cramped = child.held_max == 0;
}

void aka_share_start(apr_pool_t *pchild)
{
    set_bound();
    child.connections_max = aka_ask_mpm(AP_MPMQ_MAX_REQUESTS_DAEMON);
    child.pchild = pchild;
    child.is_on =
        aka_child.sharing == AKA_SHARING_ON && aka_child.process.can_be_woken;
}

void aka_share_disown(void)
{
    child.is_on = false;
    aka_held_disown();
}

bool aka_share_is_running(void)
{
    return child.is_on && child.first;
}

bool aka_share_is_guest(const struct aka_conn *conn)
{
    return conn == child.guest;
}

static bool has_served_enough(void)
{
    return child.connections_max > 0
           && child.connections >= child.connections_max;
}

static bool may_accept(void)
{
    return child.held_max > 0 && !has_served_enough() && !aka_child.is_retiring
           && !aka_child_is_stopping();
}

/* At its bound, a child reclaims as it would without sharing. */
static enum aka_stance stance(void)
{
    return may_accept() && aka_held_count() + 1 < child.held_max
               ? AKA_STANCE_SHARE
               : AKA_STANCE_RECLAIM;
}

enum aka_room aka_share_room(const struct aka_conn *conn)
{
    if (!child.is_on) {
        return AKA_ROOM_WORKER;
    }
    if (aka_share_is_guest(conn)) {
        return AKA_ROOM_GUEST;
    }
    return child.held_max > 0 ? AKA_ROOM_SHARING : AKA_ROOM_WORKER;
}

static bool equip(const struct aka_conn *conn)
{
    int error = aka_accept_equip();

    error = error ? error : aka_held_equip(child.pchild);
    if (error != 0) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, APR_FROM_OS_ERROR(error),
                     conn->c->base_server,
                     "AKA0030: cannot get a thread, a timer or a "
                     "descriptor: this child reclaims instead of sharing");
        child.held_max = 0;
        child.is_cramped = false;
    }
    return error == 0;
}

/* Call when the hooks have returned. A connection that is to be held is in the
 * set by then. Only an owner may take its time over closing. */
static void hold_or_close(struct aka_conn *conn)
{
    aka_held_enter();
    if (aka_idle_is_member(&conn->core)) {
        aka_held_add(conn);
    }
    else {
        aka_held_close(conn, aka_share_is_guest(conn));
    }
}

static void serve(struct aka_conn *conn)
{
    aka_held_take(conn);
    aka_held_leave();
    ap_run_process_connection(conn->c);
    if (child.is_on) {
        hold_or_close(conn);
    }
}

static void serve_guests(const struct aka_conn *owner)
{
    struct aka_conn *guest;

    while ((guest = aka_held_next(true))) {
        child.guest = guest;
        serve(guest);
        child.guest = NULL;
    }
    ap_update_child_status_from_conn(
        owner->c->sbh,
        aka_connection_state(&owner->core) == AKA_IDLE ? SERVER_BUSY_KEEPALIVE
                                                       : SERVER_BUSY_READ,
        owner->c);
}

static enum aka_obstacle obstacle_of(const struct aka_conn *owner)
{
    return aka_connection_state(&owner->core) == AKA_IDLE
                   && aka_connection_plan(&owner->core) != AKA_PLAN_ON_DEMAND
               ? AKA_BEHIND_PROTECTED
               : AKA_BEHIND_NEWCOMER;
}

/* One round of an owner's wait. Returns AKA_WAKE_ERROR to go on. */
static enum aka_wake wait_as_owner(struct aka_conn *owner, aka_us until_us)
{
    struct pollfd fds[] = {{aka_connection_fd(&owner->core), POLLIN, 0},
                           {aka_held_fd(), POLLIN, 0}};
    struct aka_wait wait = {.process = &aka_child.process,
                            .worker = &aka_child.worker,
                            .set = aka_held_set(),
                            .own = &owner->core,
                            .fds = fds,
                            .now_us = aka_now_us()};
    enum aka_wake wake;

    wait.until_us =
        aka_min(until_us, aka_held_let_go(obstacle_of(owner), wait.now_us));
    wait.stance = aka_held_count() > 0 ? AKA_STANCE_OWNED : stance();
    wait.count = aka_held_count() > 0 ? 2 : 1;
    wake = aka_wait_poll(&wait);
    owner->woke_us = wait.now_us;
    if (wake == AKA_WAKE_ERROR) {
        return errno == EINTR ? wake : AKA_WAKE_READY;
    }
    if (wake == AKA_WAKE_SHARE) {
        child.is_picked = wait.stance == AKA_STANCE_SHARE;
        return equip(owner) ? wake : AKA_WAKE_ERROR;
    }
    if (wait.ended && wait.ended != &owner->core) {
        aka_held_end(&wait, wake);
        return AKA_WAKE_ERROR;
    }
    if (wake == AKA_WAKE_READY && fds[0].revents == 0) {
        aka_held_collect(wait.now_us);
        serve_guests(owner);
        return AKA_WAKE_ERROR;
    }
    return wake == AKA_WAKE_TIMEOUT && wait.now_us < until_us ? AKA_WAKE_ERROR
                                                              : wake;
}

enum aka_wake aka_share_wait(struct aka_conn *conn, aka_us until_us)
{
    enum aka_wake wake;

    aka_held_enter();
    if (aka_connection_is_waiting(&conn->core)) {
        aka_idle_add(aka_held_set(), &conn->core);
    }
    if (aka_share_is_guest(conn)) {
        return AKA_WAKE_SHARE;
    }
    aka_held_set_owner(conn);
    if (aka_held_count() > 0
        && aka_share_from_us(aka_held_set(), &conn->core) > aka_now_us()) {
        aka_held_collect(0);
        serve_guests(conn);
    }
    do {
        wake = wait_as_owner(conn, until_us);
    } while (wake == AKA_WAKE_ERROR);
    aka_held_set_owner(NULL);
    aka_wait_leave(&aka_child.worker, conn->woke_us);
    if (wake != AKA_WAKE_SHARE) {
        aka_idle_remove(aka_held_set(), &conn->core);
        aka_held_leave();
    }
    return wake;
}

/* Our hook counts it and declines, so the other hooks run as they would. */
static void serve_newcomer(void)
{
    apr_status_t rv = APR_EAGAIN;
    apr_socket_t *socket;
    conn_rec *c = NULL;

    /* An application may have opened files since the bound was set. */
    if (may_accept()) {
        rv = free_descriptors() < FDS_SPARE / 2
                 ? APR_EMFILE
                 : aka_accept(&c, child.first, child.pchild);
    }
    if (rv != APR_SUCCESS && rv != APR_EAGAIN) {
        child.held_max = (uint32_t)aka_min(child.held_max, aka_held_count());
        child.is_cramped = true;
    }
    if (rv != APR_SUCCESS) {
        return;
    }
    socket = ap_get_conn_socket(c);
    child.has_shared = true;
    aka_held_leave();
    ap_process_connection(c, socket);
    if (aka_conn_of(c)) {
        hold_or_close(aka_conn_of(c));
        return;
    }
    ap_lingering_close(c);
    aka_accept_release(c, socket);
    aka_held_enter();
}

/* With no owner. Returns whether to accept a newcomer. */
static bool wait_for_any(void)
{
    struct pollfd fds[] = {{aka_held_fd(), POLLIN, 0}};
    struct aka_wait wait = {.process = &aka_child.process,
                            .worker = &aka_child.worker,
                            .set = aka_held_set(),
                            .stance = stance(),
                            .fds = fds,
                            .count = 1,
                            .until_us = AKA_NEVER,
                            .now_us = aka_now_us()};
    enum aka_wake wake;

    if (wait.stance == AKA_STANCE_SHARE
        && aka_share_is_backed_up(&aka_child.process.group, wait.now_us)
        && aka_listeners_backlog(&aka_child.process.listeners) > 0) {
        return true;
    }
    aka_worker_set_state(&aka_child.worker, AKA_WORKER_IDLE);
    ap_update_child_status(child.first->sbh, SERVER_BUSY_KEEPALIVE, NULL);
    aka_linger_sweep(&aka_child.lingers, wait.now_us);
    wake = aka_wait_poll(&wait);
    aka_wait_leave(&aka_child.worker, wait.now_us);
    if (wait.ended) {
        aka_held_end(&wait, wake);
    }
    else if (wake == AKA_WAKE_READY) {
        aka_held_collect(wait.now_us);
    }
    return wake == AKA_WAKE_SHARE || wake == AKA_WAKE_RECLAIMED;
}

/* Requests that have come go before newcomers, whom another child may take. */
static void serve_held(void)
{
    while (child.is_on && aka_held_count() > 0) {
        struct aka_conn *next = aka_held_next(false);

        aka_child_safe_point();
        if (child.is_picked) {
            child.is_picked = false;
            serve_newcomer();
        }
        else if (next) {
            aka_connection_bind(&next->core, &aka_child.worker);
            serve(next);
        }
        else {
            child.is_picked = wait_for_any();
            continue;
        }
        aka_held_collect(0);
    }
    child.is_picked = false;
}

int aka_share_process(struct aka_conn *conn)
{
    if (!child.is_on) {
        return DECLINED;
    }
    child.connections++;
    if (child.has_shared && has_served_enough()) {
        aka_child_retire();
    }
    if (child.first) {
        aka_connection_count(&conn->core, AKA_COUNT_SHARED, 1);
        return DECLINED;
    }
    if (child.is_cramped) {
        set_bound();
    }
    child.first = conn->c;
    ap_run_process_connection(conn->c);
    if (child.is_on && aka_idle_is_member(&conn->core)) {
        aka_held_add(conn);
        serve_held();
    }
    child.first = NULL;
    return OK;
}
