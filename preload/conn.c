/* A connection's life, whichever server has it. */
#include <errno.h>

#include "aka/os/clock.h"
#include "aka/os/socket.h"
#include "fds.h"
#include "real.h"

/* The longest stock timeout seen stands for this long, as the server may have
 * several, and a restart may change them. */
#define CEILING_VALID_US (10 * AKA_SECOND)

/* A TLS alert is a record of this type, or in TLS 1.3 one of this size: too
 * small for a request. */
#define TLS_ALERT 21
#define TLS13_ALERT_BYTES 24

static struct aka_host *const host = &aka_shim.host;

void aka_conn_accepted(int listener, int fd)
{
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    int saved_errno = errno;
    struct aka_conn *conn;

    if (aka_shim_serves(listener) && (conn = aka_fd_track(fd))) {
        getpeername(fd, (struct sockaddr *)&peer, &size);
        aka_host_admit(host, &conn->tenancy, (struct sockaddr *)&peer);
        aka_tenancy_occupy(&conn->tenancy, AKA_LOAD(&host->pid));
        aka_pressure_served(&conn->tenancy.pool.head->pressure);
        aka_host_tick(host, &conn->tenancy, aka_now_us());
        aka_fd_release(conn);
    }
    errno = saved_errno;
}

static void respond(struct aka_conn *conn, aka_us ceiling_us)
{
    const struct aka_response response = {
        .settings = &aka_shim.settings,
        .traits = aka_shim.recogniser->traits(conn),
        .ceiling_us = ceiling_us,
        .keeps_alive = ceiling_us > 0,
        .room = AKA_ROOM_ENOUGH,
    };

    aka_tenancy_respond(&conn->tenancy, &response);
    conn->has_request = false;
}

static void end_wait(struct aka_conn *conn, enum aka_outcome outcome,
                     bool early, aka_us now_us)
{
    aka_wait_leave(&conn->wait, host, &conn->tenancy);
    aka_idle_settle(&conn->tenancy, conn->fd, outcome, early, now_us);
    conn->stage = AKA_STAGE_BUSY;
}

static bool is_waiting(const struct aka_conn *conn)
{
    return conn->stage == AKA_STAGE_WAITING || conn->stage == AKA_STAGE_WOKEN;
}

void aka_conn_retire(struct aka_conn *conn)
{
    if (is_waiting(conn)) {
        end_wait(conn, AKA_CUT, false, aka_now_us());
    }
    if (conn->has_request) {
        respond(conn, 0);
    }
    aka_tenancy_vacate(&conn->tenancy);
}

static bool is_goodbye(const struct aka_conn *conn, const unsigned char *bytes,
                       ssize_t result)
{
    return result <= 0
           || ((conn->tenancy.traits & AKA_TRAIT_OPAQUE)
               && (bytes[0] == TLS_ALERT || result == TLS13_ALERT_BYTES));
}

void aka_conn_read(int fd, const void *bytes, ssize_t result)
{
    struct aka_conn *conn = aka_fd_hold(fd);
    int saved_errno = errno;
    bool found_nothing = result < 0 && (errno == EAGAIN || errno == EINTR);

    if (!conn) {
        return;
    }
    if (conn->stage < AKA_STAGE_ENDED && !found_nothing) {
        bool is_request = !is_goodbye(conn, bytes, result);

        if (is_waiting(conn)) {
            end_wait(conn, is_request ? AKA_REUSED : AKA_ABANDONED, false,
                     conn->stage == AKA_STAGE_WOKEN ? conn->woke_us
                                                    : aka_now_us());
        }
        conn->has_request = conn->has_request || is_request;
    }
    if (result > 0 || (found_nothing && saved_errno == EAGAIN)) {
        aka_shim.recogniser->read(conn, bytes, (size_t)aka_max(result, 0));
    }
    aka_fd_release(conn);
    errno = saved_errno;
}

void aka_conn_shut_down(int fd)
{
    struct aka_conn *conn = aka_fd_hold(fd);
    int saved_errno = errno;

    if (!conn) {
        return;
    }
    if (is_waiting(conn)) {
        end_wait(conn, AKA_CUT, false, aka_now_us());
    }
    if (conn->stage != AKA_STAGE_ENDED) {
        conn->stage = AKA_STAGE_ALONE;
    }
    aka_fd_release(conn);
    errno = saved_errno;
}

static void note_ceiling(aka_us ceiling_us, aka_us now_us)
{
    static _Atomic aka_us seen_us;
    _Atomic aka_us *shared_us = &host->state.learners->ceiling_us;
    aka_us known_us = AKA_LOAD(shared_us);

    if (ceiling_us >= known_us
        || aka_since(AKA_LOAD(&seen_us), now_us) > CEILING_VALID_US) {
        AKA_STORE(&seen_us, now_us);
        if (ceiling_us != known_us) {
            AKA_STORE(shared_us, ceiling_us);
        }
    }
}

static void begin_wait(struct aka_conn *conn, aka_us timeout_us, aka_us now_us)
{
    _Atomic uint32_t *inactive = &host->state.header->inactive;

    if (AKA_LOAD(inactive) == AKA_INACTIVE_NO_WAIT) {
        AKA_STORE(inactive, AKA_ACTIVE);
    }
    note_ceiling(timeout_us, now_us);
    aka_host_tick(host, &conn->tenancy, now_us);
    aka_tenancy_occupy(&conn->tenancy, AKA_LOAD(&host->pid));
    respond(conn, timeout_us);
    aka_tenancy_idle(&conn->tenancy, now_us);
    conn->until_us = now_us + timeout_us;
    conn->stage = AKA_STAGE_WAITING;
}

static bool may_skip_linger(const struct aka_conn *conn)
{
    return aka_shim.settings.mode == AKA_MODE_ON
           && conn->tenancy.client != AKA_CLIENT_STOCK
           && !aka_socket_has_unacknowledged(conn->fd);
}

/* Returns what poll() should. To httpd, 0 is its own timeout come early. */
static int wait_idle(struct aka_conn *conn, struct pollfd *fds, aka_us now_us)
{
    const struct aka_poll request = {
        .fd = conn->fd, .fds = fds, .count = 1, .until_us = conn->until_us};
    enum aka_wake wake =
        aka_wait_poll(&conn->wait, host, &conn->tenancy, &request, &now_us);

    if (wake == AKA_WAKE_ERROR) {
        return -1;
    }
    if (wake == AKA_WAKE_READY) {
        aka_wait_leave(&conn->wait, host, &conn->tenancy);
        conn->stage = AKA_STAGE_WOKEN;
        conn->woke_us = now_us;
        return 1;
    }
    fds->revents = 0;
    end_wait(conn, AKA_CUT, wake == AKA_WAKE_END, now_us);
    conn->stage = AKA_STAGE_ALONE;
    if (may_skip_linger(conn)) {
        aka_count(conn->tenancy.learner, AKA_COUNT_LINGERS_SKIPPED, 1);
        conn->stage = AKA_STAGE_ENDED;
    }
    return 0;
}

static bool poll_held(struct aka_conn *conn, struct pollfd *fds,
                      aka_us timeout_us, int *result)
{
    aka_us now_us;

    /* The lingering close: it takes in what has come, and waits for no more. */
    if (conn->stage == AKA_STAGE_ENDED) {
        *result = REAL(poll)(fds, 1, 0);
        return true;
    }
    if (conn->stage > AKA_STAGE_WAITING || aka_fd_was_disturbed(conn)
        || !aka_shim.recogniser->is_idle(conn, timeout_us)) {
        return false;
    }
    /* A wait that a signal interrupted goes on where it was. */
    now_us = aka_now_us();
    if (conn->stage == AKA_STAGE_BUSY) {
        begin_wait(conn, timeout_us, now_us);
    }
    *result = wait_idle(conn, fds, now_us);
    return true;
}

bool aka_conn_poll(struct pollfd *fds, nfds_t count, aka_us timeout_us,
                   int *result)
{
    int saved_errno = errno;
    struct aka_conn *conn;
    bool is_done;

    if (count != 1 || (fds->events & (POLLIN | POLLOUT)) != POLLIN
        || !(conn = aka_fd_hold(fds->fd))) {
        return false;
    }
    is_done = poll_held(conn, fds, timeout_us, result);
    aka_fd_release(conn);
    if (!is_done || *result >= 0) {
        errno = saved_errno;
    }
    return is_done;
}
