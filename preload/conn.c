/* SPDX-License-Identifier: Apache-2.0 */
/* A connection's life, whichever server has it. */
#include <errno.h>
#include <sys/stat.h>

#include "aka/os/clock.h"
#include "fds.h"
#include "real.h"

/* A TLS alert is a record of this type, or in TLS 1.3 one of this size: too
 * small for a request. */
#define TLS_ALERT 21
#define TLS13_ALERT_BYTES 24

static struct aka_process *const process = &aka_shim.process;

static bool is_in(const struct aka_shim_conn *conn,
                  enum aka_connection_state state)
{
    return aka_connection_state(&conn->core) == state;
}

/* It repeats, since another thread may publish a newer count before ours. */
static void count_queued(uint32_t change)
{
    uint32_t queued;

    atomic_fetch_add(&aka_shim.queued, change);
    do {
        queued = atomic_load(&aka_shim.queued);
        aka_worker_set_queued(&aka_shim.acceptor, queued);
    } while (queued != atomic_load(&aka_shim.queued));
}

static void admit(struct aka_shim_conn *conn)
{
    aka_worker_take(&conn->worker, &process->group, AKA_WORKER_SILENT);
    aka_connection_bind(&conn->core, &conn->worker);
    aka_connection_enter(&conn->core, AKA_SILENT);
    aka_connection_admit(&conn->core, aka_now_us());
}

/* A server may accept far more than it has workers for. Those it has not got
 * to yet are as much a queue as the listener's. */
static void dequeue(struct aka_shim_conn *conn)
{
    if (is_in(conn, AKA_ACCEPTED)) {
        count_queued(UINT32_MAX);
        admit(conn);
    }
}

void aka_conn_accepted(int listener, int fd)
{
    struct sockaddr_storage peer = {0};
    struct sockaddr_storage local = {0};
    int saved_errno = errno;
    struct aka_shim_conn *conn;

    if (aka_shim_serves(listener) && (conn = aka_fd_track(fd))) {
        getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
        aka_connection_open(&conn->core, &process->group, fd,
                            (struct sockaddr *)&peer, &aka_shim.settings, 0);
        getsockname(fd, (struct sockaddr *)&local, &(socklen_t){sizeof local});
        aka_connection_set_local(&conn->core, (struct sockaddr *)&local);
        if (aka_shim_needs_every_call()) {
            count_queued(1);
        }
        else {
            admit(conn);
        }
        aka_process_tick(process, &conn->core, aka_now_us());
        aka_fd_unlock(conn);
    }
    errno = saved_errno;
}

struct aka_shim_conn *aka_conn_lock(int fd)
{
    struct aka_shim_conn *conn = aka_fd_lock(fd);

    if (conn) {
        dequeue(conn);
    }
    return conn;
}

/* Does `act` to the descriptor's connection, if it has one. */
static void apply(int fd, void (*act)(struct aka_shim_conn *conn))
{
    struct aka_shim_conn *conn = aka_conn_lock(fd);
    int saved_errno = errno;

    if (conn) {
        act(conn);
        aka_fd_unlock(conn);
        errno = saved_errno;
    }
}

void aka_conn_touched(int fd)
{
    apply(fd, dequeue);
}

void aka_conn_count_response(struct aka_shim_conn *conn, aka_us ceiling_us,
                             aka_us now_us)
{
    const struct aka_response response = {
        .settings = &aka_shim.settings,
        .traits = aka_shim.recogniser->traits(conn),
        .ceiling_us = ceiling_us,
        .keeps_alive = ceiling_us > 0,
        .place = AKA_PLACE_ANY,
    };

    aka_connection_respond(&conn->core, &response, now_us);
    conn->has_request = false;
}

void aka_conn_retire(struct aka_shim_conn *conn)
{
    dequeue(conn);
    aka_idle_end(conn, AKA_END_TIMEOUT);
    if (aka_shim_needs_every_call()) {
        aka_shim.recogniser->closing(conn);
    }
    if (conn->has_request) {
        aka_conn_count_response(conn, 0, aka_now_us());
    }
    aka_worker_release(&conn->worker);
}

/* A connection that we have ended stays ended, so that it is never read again.
 */
static void stop_waiting(struct aka_shim_conn *conn,
                         enum aka_connection_state state)
{
    aka_idle_end(conn, AKA_END_TIMEOUT);
    if (!is_in(conn, AKA_ENDED)) {
        aka_connection_enter(&conn->core, state);
    }
}

static void begin_closing(struct aka_shim_conn *conn)
{
    stop_waiting(conn, AKA_CLOSING);
}

void aka_conn_shut_down(int fd)
{
    apply(fd, begin_closing);
}

void aka_conn_give_up(struct aka_shim_conn *conn)
{
    stop_waiting(conn, AKA_LEFT_ALONE);
    /* The core has counted a stock client already. */
    if (!conn->is_given_up
        && aka_connection_client(&conn->core) != AKA_CLIENT_STOCK) {
        aka_connection_count(&conn->core, AKA_COUNT_LEFT_ALONE, 1);
    }
    conn->is_given_up = true;
    conn->has_request = false;
}

void aka_conn_lost(int fd)
{
    apply(fd, aka_conn_give_up);
}

/* The server seems to be an event loop. The first idle wait, in any of its
 * processes, shows otherwise and makes the shim active again. */
static void yield_to_loop(struct aka_shim_conn *conn)
{
    aka_conn_give_up(conn);
    aka_worker_release(&conn->worker);
    if (aka_state_inactive(&process->state) == AKA_INACTIVE_NO_WAIT) {
        aka_state_set_inactive(&process->state, AKA_INACTIVE_EVENT_LOOP);
    }
}

void aka_conn_multiplexed(int fd)
{
    apply(fd, yield_to_loop);
}

static uint64_t inode_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino
                                                               : 0;
}

void aka_conn_hang_up(struct aka_shim_conn *conn)
{
    aka_idle_end(conn, AKA_END_EARLY);
    aka_connection_enter(&conn->core, AKA_ENDED);
    conn->inode = inode_of(conn->fd);
    REAL(shutdown)(conn->fd, SHUT_RD);
}

/* Linux goes on delivering after shutdown(SHUT_RD). A request that crossed our
 * close would reach the application up to its first pause, as if that were its
 * end. */
bool aka_conn_is_at_end(int fd)
{
    struct aka_shim_conn *conn =
        aka_shim_needs_every_call() ? aka_conn_lock(fd) : NULL;
    int saved_errno = errno;
    bool is_at_end;

    if (!conn) {
        return false;
    }
    /* A worker that blocks in a read cannot check the queue. */
    aka_worker_set_reclaimable(&conn->worker, 0);
    is_at_end = is_in(conn, AKA_ENDED);
    /* After a close that we did not see, such as fclose(), the number may be
     * another file's. */
    if (is_at_end && inode_of(fd) != conn->inode) {
        is_at_end = false;
        aka_fd_forget((unsigned)fd, (unsigned)fd);
    }
    aka_fd_unlock(conn);
    errno = saved_errno;
    return is_at_end;
}

static bool is_goodbye(const struct aka_shim_conn *conn,
                       const unsigned char *bytes, ssize_t result)
{
    return result <= 0
           || (conn->is_encrypted
               && (bytes[0] == TLS_ALERT || result == TLS13_ALERT_BYTES));
}

void aka_conn_read(int fd, const void *bytes, ssize_t result)
{
    struct aka_shim_conn *conn = aka_conn_lock(fd);
    int saved_errno = errno;
    bool found_nothing = result < 0 && (errno == EAGAIN || errno == EINTR);

    if (!conn) {
        return;
    }
    if (aka_connection_state(&conn->core) < AKA_CLOSING && !found_nothing) {
        bool is_request = !is_goodbye(conn, bytes, result);

        aka_idle_end(conn, is_request ? AKA_END_REQUEST : AKA_END_CLIENT);
        conn->has_request = conn->has_request || is_request;
    }
    if (!conn->is_given_up
        && (result > 0 || (found_nothing && saved_errno == EAGAIN))) {
        aka_shim.recogniser->read(conn, bytes, (size_t)aka_max(result, 0));
    }
    aka_fd_unlock(conn);
    errno = saved_errno;
}

void aka_conn_wrote(int fd, const void *bytes, ssize_t result)
{
    struct aka_shim_conn *conn =
        result > 0 && aka_shim_needs_every_call() ? aka_conn_lock(fd) : NULL;
    int saved_errno = errno;

    if (!conn) {
        return;
    }
    if (!conn->is_given_up) {
        aka_shim.recogniser->wrote(conn, bytes, (size_t)result);
    }
    aka_fd_unlock(conn);
    errno = saved_errno;
}
