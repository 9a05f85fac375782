/* SPDX-License-Identifier: Apache-2.0 */
/* A connection's waits between requests, whichever server makes them. */
#include <errno.h>
#include <pthread.h>

#include "aka/os/clock.h"
#include "aka/runtime/delivery.h"
#include "fds.h"

static struct aka_process *const process = &aka_shim.process;

void aka_idle_begin(struct aka_shim_conn *conn, aka_us ceiling_us,
                    aka_us now_us)
{
    enum aka_inactive reason = aka_state_inactive(&process->state);

    if (reason == AKA_INACTIVE_NO_WAIT || reason == AKA_INACTIVE_EVENT_LOOP) {
        aka_state_set_inactive(&process->state, AKA_ACTIVE);
    }
    aka_process_tick(process, &conn->core, now_us);
    aka_worker_take(&conn->worker, &process->group, AKA_WORKER_IDLE);
    aka_conn_count_response(conn, ceiling_us, now_us);
    aka_connection_wait(&conn->core, now_us);
}

enum aka_poll_result aka_idle_wait(struct aka_shim_conn *conn,
                                   const struct aka_call *call, aka_us until_us,
                                   aka_us *now_us, int *result)
{
    struct aka_wait wait = {.process = process,
                            .connection = &conn->core,
                            .fds = call->fds,
                            .count = call->count,
                            .until_us = until_us,
                            .mask = call->mask,
                            .now_us = *now_us};
    enum aka_poll_result outcome = aka_wait_poll(&wait);

    *now_us = wait.now_us;
    *result = outcome == AKA_POLL_ERROR ? -1 : 0;
    for (struct pollfd *next = call->fds; next < call->fds + call->count;
         next++) {
        if (outcome != AKA_POLL_READY) {
            next->revents = 0;
        }
        *result += next->revents != 0;
        if (next->revents != 0 && next->fd == conn->fd) {
            conn->woke_us = *now_us;
        }
    }
    return outcome;
}

void aka_idle_end(struct aka_shim_conn *conn, enum aka_ending ending)
{
    aka_us now_us;

    if (!aka_connection_is_waiting(&conn->core)) {
        return;
    }
    now_us = conn->woke_us != 0 ? conn->woke_us : aka_now_us();
    conn->woke_us = 0;
    /* By the time of a close, our own close_notify may have been sent. */
    if (ending == AKA_END_REQUEST) {
        aka_delivery_discount(&conn->core, now_us);
    }
    aka_connection_settle(&conn->core, ending, now_us);
}

static bool has_listener(const struct aka_call *call)
{
    for (nfds_t i = 0; i < call->count; i++) {
        if (aka_shim_is_listener(call->fds[i].fd)) {
            return true;
        }
    }
    return false;
}

/* The one connection that the call waits for, if there is just one. A worker
 * may wait on a few other things too, such as a pipe that tells it to stop. */
static const struct pollfd *sole_connection(const struct aka_call *call)
{
    const struct pollfd *found = NULL;
    nfds_t connections = 0;

    if (call->count == 1 || !aka_shim_needs_every_call()) {
        return call->count == 1 ? call->fds : NULL;
    }
    for (nfds_t i = 0; i < call->count; i++) {
        if (aka_fd_is_tracked(call->fds[i].fd)) {
            found = &call->fds[i];
            connections++;
        }
    }
    if (connections == 0
        || (connections == 1 && call->count <= AKA_WAIT_FDS_MAX
            && !has_listener(call))) {
        return found;
    }
    for (nfds_t i = 0; i < call->count; i++) {
        aka_conn_multiplexed(call->fds[i].fd);
    }
    return NULL;
}

/* A thread that is cancelled in its wait must not stay reclaimable, or the
 * others would wait for it to go first. */
static void cancelled(void *conn)
{
    aka_conn_give_up(conn);
    aka_fd_unlock(conn);
}

static bool wait_cancellably(struct aka_shim_conn *conn,
                             const struct aka_call *call, int *result)
{
    volatile bool is_done;

    pthread_cleanup_push(cancelled, conn);
    is_done = aka_shim.recogniser->wait(conn, call, result);
    pthread_cleanup_pop(false);
    return is_done;
}

bool aka_idle_intercept(const struct aka_call *call, int *result)
{
    const struct pollfd *entry = sole_connection(call);
    struct aka_shim_conn *conn = entry ? aka_conn_lock(entry->fd) : NULL;
    int saved_errno = errno;
    bool is_done;

    if (!conn) {
        return false;
    }
    is_done = call->timeout_us > 0
              && (entry->events & (POLLIN | POLLOUT)) == POLLIN
              && wait_cancellably(conn, call, result);
    aka_fd_unlock(conn);
    if (!is_done || *result >= 0) {
        errno = saved_errno;
    }
    return is_done;
}
