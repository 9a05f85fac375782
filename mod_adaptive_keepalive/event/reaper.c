/* SPDX-License-Identifier: Apache-2.0 */
/* Ends idle connections under the event MPM, where they have no thread to do
 * the waiting.
 *
 * Each child has a thread to keep the timeouts, since the MPM's timers are too
 * coarse. A connection is ended by shutting it for reading: the MPM then hands
 * it to a thread, which closes it unread. */
#include "event.h"

#include <fcntl.h>
#include <unistd.h>

#include "aka/runtime/idle.h"
#include "aka/runtime/delivery.h"
#include "aka/os/thread.h"

/* When to try again, if no thread was free to close a connection. */
#define RETRY_US (2 * AKA_MS)

static struct {
    struct aka_thread thread; /* its lock guards the rest, and the members */
    struct aka_idle_set idle;
    uint32_t ended; /* and not yet picked up by a thread */
} reaper;

/* On its error paths the MPM closes a socket before it tells us, and the
 * number may be another's by now. APR forgets the number before it closes, so
 * if it still has it after the dup, the copy is of the right socket. */
static void reap(struct aka_direct *conn, aka_us now_us)
{
    int copy = fcntl(aka_connection_fd(&conn->core), F_DUPFD_CLOEXEC, 0);
    apr_os_sock_t fd = -1;

    if (copy < 0) {
        aka_connection_postpone(&conn->core, now_us);
        aka_idle_add(&reaper.idle, &conn->core);
        return;
    }
    apr_os_sock_get(&fd, conn->socket);
    if (fd == aka_connection_fd(&conn->core) && shutdown(copy, SHUT_RD) == 0) {
        aka_direct_end_wait(conn, AKA_POLL_CLOSE, now_us);
        aka_limit_count(conn, false);
        reaper.ended++;
    }
    close(copy);
}

/* Each close takes a thread for a moment, and when the MPM finds none free it
 * drops every idle connection of the child, the protected ones too. Returns
 * false if that has left something undone. */
static bool reap_all(aka_us now_us)
{
    while (reaper.ended < aka_limit_spare_threads()) {
        struct aka_connection *next =
            aka_idle_expire(&reaper.idle, aka_delivery_confirm, now_us);

        if (!next && aka_limit_must_shed()) {
            next = aka_idle_pick(&reaper.idle, aka_delivery_confirm, now_us);
        }
        if (!next) {
            return true;
        }
        reap(AKA_CONTAINER_OF(next, struct aka_direct, core), now_us);
    }
    return aka_idle_next_due_us(&reaper.idle) > now_us
           && !(aka_idle_can_reclaim(&reaper.idle) && aka_limit_must_shed());
}

static aka_us run_reaper(aka_us now_us)
{
    aka_limit_renew();
    return reap_all(now_us) ? aka_min(aka_idle_next_due_us(&reaper.idle),
                                      now_us + AKA_SECOND)
                            : now_us + RETRY_US;
}

enum aka_place aka_reaper_place(void)
{
    aka_us now_us;

    if (!aka_limit_must_shed()) {
        return AKA_PLACE_ANY;
    }
    now_us = aka_now_us();
    aka_thread_lock(&reaper.thread);
    aka_thread_unlock(&reaper.thread, reap_all(now_us)
                                          ? aka_idle_next_due_us(&reaper.idle)
                                          : now_us + RETRY_US);
    return aka_limit_must_shed() ? AKA_PLACE_FULL : AKA_PLACE_ANY;
}

void aka_reaper_give(struct aka_direct *conn)
{
    conn->event.is_handed_over = true;
    aka_thread_lock(&reaper.thread);
    aka_idle_add(&reaper.idle, &conn->core);
    aka_thread_unlock(&reaper.thread, aka_idle_next_due_us(&reaper.idle));
}

void aka_reaper_take_back(struct aka_direct *conn)
{
    if (!conn->event.is_handed_over) {
        return;
    }
    conn->event.is_handed_over = false;
    aka_thread_lock(&reaper.thread);
    aka_idle_remove(&conn->core);
    reaper.ended -= aka_connection_state(&conn->core) == AKA_ENDED;
    aka_thread_unlock(&reaper.thread, AKA_NEVER);
}

static apr_status_t stop_reaper(void *unused)
{
    (void)unused;
    if (!aka_child.is_fork) {
        aka_thread_stop(&reaper.thread);
    }
    return APR_SUCCESS;
}

bool aka_reaper_start(apr_pool_t *pchild, server_rec *s)
{
    int error;

    aka_limit_start();
    error = aka_thread_start(&reaper.thread, run_reaper);
    if (error != 0) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, APR_FROM_OS_ERROR(error), s,
                     "AKA0004: cannot start a thread: this child's "
                     "keep-alive stays as stock");
        aka_worker_release(&aka_child.worker);
        return false;
    }
    apr_pool_pre_cleanup_register(pchild, &reaper, stop_reaper);
    return true;
}
