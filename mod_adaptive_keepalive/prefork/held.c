/* SPDX-License-Identifier: Apache-2.0 */
/* The connections that a sharing child holds, and the watchdog: a thread that
 * lets them go when the child has been busy for too long. It only shuts their
 * sockets, and touches nothing of httpd's or of the request that is running. */
#include "share.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <http_connection.h>

#include "aka/os/socket.h"
#include "aka/os/thread.h"

#define COLLECT_MAX 64

/* A browser's head is shorter. */
#define HEAD_BYTES 8000

#define OVERTAKE_US (200 * AKA_MS)

/* How often the watchdog looks: before any connection can be due, and after. */
#define WATCH_PERIOD_US (80 * AKA_MS)
#define SLOW_PERIOD_US (15 * AKA_MS)

/* A child that was busy for less cannot have kept a request waiting. */
#define NOTICEABLE_US (5 * AKA_MS)

/* The watchdog's lock guards the set and its members while `busy_us` is set,
 * and `busy_us` itself. */
static struct {
    struct aka_idle_set set;
    const struct aka_conn *owner;
    int epoll;
    bool is_equipped;
    struct aka_thread watchdog;
    aka_us busy_us;      /* since when; 0 while the set is the child's own */
    aka_us left_us;      /* when it was last busy */
    aka_us collected_us; /* no request that is unknown came before */
    uint32_t shut;       /* by the watchdog, and still in the set */
} held;

struct aka_idle_set *aka_held_set(void)
{
    return &held.set;
}

uint32_t aka_held_count(void)
{
    return aka_idle_count(&held.set)
           - (held.owner && aka_idle_is_member(&held.owner->core));
}

void aka_held_set_owner(const struct aka_conn *owner)
{
    held.owner = owner;
}

int aka_held_fd(void)
{
    return held.is_equipped ? held.epoll : -1;
}

/* `visit` may remove the connection that it is given. */
static void each_held(void (*visit)(struct aka_conn *conn, void *context),
                      void *context)
{
    for (unsigned kind = 0; kind < AKA_IDLE_KINDS; kind++) {
        struct aka_connection *next = aka_idle_first(&held.set, kind);

        while (next) {
            struct aka_conn *conn = aka_conn_around(next);

            next = aka_idle_next(next);
            if (conn != held.owner) {
                visit(conn, context);
            }
        }
    }
}

/* The soonest that a request which the child has not seen can have come. */
static aka_us unknown_since_us(const struct aka_conn *conn)
{
    return aka_max(held.collected_us, aka_connection_started_us(&conn->core));
}

/* When what is unread came, as near as the kernel will tell. */
static aka_us arrival_us(const struct aka_conn *conn, aka_us now_us)
{
    aka_us since_us = unknown_since_us(conn);

    if (now_us - since_us < NOTICEABLE_US) {
        return now_us;
    }
    return now_us
           - aka_min(aka_socket_heard_us(aka_connection_fd(&conn->core)),
                     now_us - since_us);
}

struct verdict {
    enum aka_obstacle obstacle;
    aka_us now_us;
    aka_us next_us;
};

/* If so, it is counted as closed. One that is still downloading is not idle. */
static bool must_go(struct aka_conn *conn, aka_us asked_us,
                    struct verdict *verdict)
{
    struct aka_connection *core = &conn->core;
    aka_us due_us =
        aka_share_let_go_us(core, asked_us, verdict->obstacle, held.busy_us);

    if (due_us <= verdict->now_us && asked_us == AKA_NEVER) {
        aka_socket_is_sending(core, verdict->now_us);
        due_us = aka_share_let_go_us(core, asked_us, verdict->obstacle,
                                     held.busy_us);
    }
    if (due_us > verdict->now_us) {
        verdict->next_us = aka_min(verdict->next_us, due_us);
        return false;
    }
    if (asked_us != AKA_NEVER) {
        aka_share_count_wait(core, asked_us, true, verdict->now_us);
    }
    aka_connection_settle(core, AKA_END_EARLY, verdict->now_us);
    return true;
}

/* The FIN goes out behind whatever is still to be delivered. */
static void shut_if_due(struct aka_conn *conn, void *context)
{
    struct verdict *verdict = context;
    int fd = aka_connection_fd(&conn->core);
    aka_us asked_us = aka_idle_asked_us(&held.set, &conn->core);

    if (!aka_connection_is_waiting(&conn->core)) {
        return;
    }
    if (asked_us == AKA_NEVER) {
        aka_us soonest_us =
            aka_share_let_go_us(&conn->core, unknown_since_us(conn),
                                verdict->obstacle, held.busy_us);

        verdict->next_us = aka_min(verdict->next_us, soonest_us);
        if (soonest_us > verdict->now_us) {
            return;
        }
        if (aka_socket_has_unread(fd)) {
            asked_us = arrival_us(conn, verdict->now_us);
        }
    }
    if (must_go(conn, asked_us, verdict)) {
        shutdown(fd, SHUT_WR);
        held.shut++;
    }
}

/* While requests keep coming it goes by the clock, so that none of them has to
 * wake it. */
static aka_us watch(aka_us now_us)
{
    struct verdict verdict = {AKA_BEHIND_REQUEST, now_us, AKA_NEVER};

    if (held.busy_us == 0) {
        return now_us - held.left_us < WATCH_PERIOD_US
                   ? now_us + WATCH_PERIOD_US
                   : AKA_NEVER;
    }
    each_held(shut_if_due, &verdict);
    if (held.shut == aka_held_count()) {
        return AKA_NEVER;
    }
    return aka_clamp(verdict.next_us, now_us + SLOW_PERIOD_US,
                     now_us + WATCH_PERIOD_US);
}

void aka_held_leave(void)
{
    aka_us now_us;

    if (aka_held_count() == 0) {
        return;
    }
    now_us = aka_now_us();
    aka_thread_lock(&held.watchdog);
    held.busy_us = now_us;
    held.left_us = now_us;
    aka_thread_unlock(&held.watchdog, now_us + WATCH_PERIOD_US);
}

/* Its FIN has gone, so no close_notify can. */
static void close_if_shut(struct aka_conn *conn, void *unused)
{
    (void)unused;
    if (!aka_connection_is_waiting(&conn->core)) {
        conn->c->aborted = 1;
        aka_held_close(conn, true);
    }
}

void aka_held_enter(void)
{
    aka_us busy_us = held.busy_us;

    if (busy_us == 0) {
        return;
    }
    aka_thread_lock(&held.watchdog);
    held.busy_us = 0;
    aka_thread_unlock(&held.watchdog, AKA_NEVER);
    aka_share_note_request(&aka_child.process.group, aka_now_us() - busy_us);
    if (held.shut > 0) {
        held.shut = 0;
        each_held(close_if_shut, NULL);
    }
}

static void close_if_due(struct aka_conn *conn, void *verdict)
{
    if (must_go(conn, aka_idle_asked_us(&held.set, &conn->core), verdict)) {
        aka_held_close(conn, true);
    }
}

aka_us aka_held_let_go(enum aka_obstacle obstacle, aka_us now_us)
{
    struct verdict verdict = {obstacle, now_us, AKA_NEVER};

    each_held(close_if_due, &verdict);
    return verdict.next_us;
}

void aka_held_close(struct aka_conn *conn, bool is_hurried)
{
    if (conn->share.is_polled) {
        epoll_ctl(held.epoll, EPOLL_CTL_DEL, aka_connection_fd(&conn->core),
                  NULL);
    }
    aka_idle_remove(&held.set, &conn->core);
    aka_worker_set_held(&aka_child.worker, aka_held_count());
    conn->share.is_hurried = is_hurried;
    if (!is_hurried) {
        aka_held_leave();
    }
    ap_lingering_close(conn->c);
    aka_connection_bind(&conn->core, NULL);
    aka_accept_release(conn->c, conn->socket);
    if (!is_hurried) {
        aka_held_enter();
    }
}

/* One event at a time, since what is read after it may leave more unread. */
static void listen_to(struct aka_conn *conn)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT,
                                .data.ptr = conn};

    if (epoll_ctl(held.epoll,
                  conn->share.is_polled ? EPOLL_CTL_MOD : EPOLL_CTL_ADD,
                  aka_connection_fd(&conn->core), &event)
        == 0) {
        conn->share.is_polled = true;
        return;
    }
    aka_connection_settle(&conn->core, AKA_END_EARLY, aka_now_us());
    aka_held_close(conn, true);
}

void aka_held_add(struct aka_conn *conn)
{
    aka_connection_bind(&conn->core, NULL);
    aka_worker_set_held(&aka_child.worker, aka_held_count());
    listen_to(conn);
}

static void ask(struct aka_conn *conn, uint64_t key, aka_us asked_us)
{
    conn->share.key = key;
    aka_idle_ask(&held.set, &conn->core, asked_us);
}

static bool is_blank(const char *bytes, size_t length)
{
    while (length > 0 && (*bytes == '\r' || *bytes == '\n')) {
        bytes++;
        length--;
    }
    return length == 0;
}

/* A stray CRLF is no request. Half a TLS record is the start of a request too.
 */
static void look_at(struct aka_conn *conn, aka_us now_us)
{
    aka_us asked_us = arrival_us(conn, now_us);
    char head[HEAD_BYTES];
    apr_size_t length = sizeof head;
    apr_status_t rv = aka_input_peek(conn, head, &length);

    if (rv == APR_SUCCESS && is_blank(head, length)) {
        aka_input_skip(conn, length);
        length = sizeof head;
        rv = aka_input_peek(conn, head, &length);
    }
    if (rv == APR_SUCCESS) {
        ask(conn, aka_quick_key_of_head(head, length), asked_us);
    }
    else if (!APR_STATUS_IS_EAGAIN(rv)) {
        aka_connection_settle(&conn->core, AKA_END_CLIENT, now_us);
        aka_held_close(conn, true);
    }
    else if (!aka_input_is_empty(conn)) {
        ask(conn, 0, asked_us);
    }
    else {
        listen_to(conn);
    }
}

void aka_held_collect(aka_us quiet_us)
{
    struct epoll_event events[COLLECT_MAX];
    aka_us now_us = aka_now_us();
    int ready;

    if (aka_held_count() == 0) {
        return;
    }
    held.collected_us = aka_max(held.collected_us, quiet_us);
    do {
        ready = epoll_wait(held.epoll, events, COLLECT_MAX, 0);
        for (int i = 0; i < ready; i++) {
            struct aka_conn *conn = events[i].data.ptr;

            /* One that a probe found speaking may be the owner by now. */
            if (conn != held.owner
                && aka_idle_asked_us(&held.set, &conn->core) == AKA_NEVER) {
                look_at(conn, now_us);
            }
        }
    } while (ready == COLLECT_MAX);
    held.collected_us = now_us;
}

/* A quick request may overtake, but not for ever. */
struct aka_conn *aka_held_next(bool must_be_quick)
{
    struct aka_connection *first = aka_idle_first(&held.set, AKA_IDLE_ASKING);

    for (struct aka_connection *each = first; each;
         each = aka_idle_next(each)) {
        if (!must_be_quick
            && aka_idle_asked_us(&held.set, each)
                   > aka_idle_asked_us(&held.set, first) + OVERTAKE_US) {
            break;
        }
        if (aka_quick_is(&aka_child.process.group,
                         aka_conn_around(each)->share.key)) {
            return aka_conn_around(each);
        }
    }
    return first && !must_be_quick ? aka_conn_around(first) : NULL;
}

void aka_held_take(struct aka_conn *conn)
{
    aka_us asked_us = aka_idle_asked_us(&held.set, &conn->core);
    aka_us now_us = aka_now_us();

    aka_idle_remove(&held.set, &conn->core);
    aka_worker_set_held(&aka_child.worker, aka_held_count());
    aka_share_count_wait(&conn->core, asked_us, false, now_us);
    aka_socket_discount(&conn->core, now_us);
    aka_connection_settle(&conn->core, AKA_END_REQUEST, asked_us);
    conn->woke_us = now_us;
    /* Saves APR from polling before it reads. */
    apr_socket_opt_set(conn->socket, APR_INCOMPLETE_READ, 0);
}

void aka_held_end(const struct aka_wait *wait, enum aka_wake wake)
{
    struct aka_conn *conn = aka_conn_around(wait->ended);
    apr_status_t rv = APR_TIMEUP;

    if (wake == AKA_WAKE_LIMIT
        && aka_connection_state(&conn->core) == AKA_SILENT) {
        rv = aka_input_probe(conn, wait->now_us);
    }
    else if (wake == AKA_WAKE_LIMIT
             && aka_socket_has_unread(aka_connection_fd(&conn->core))) {
        rv = APR_SUCCESS; /* it came while the child was busy */
    }
    if (rv == APR_SUCCESS) {
        ask(conn, 0, wait->now_us);
    }
    else if (APR_STATUS_IS_EAGAIN(rv)) {
        aka_idle_add(&held.set, &conn->core);
    }
    else {
        aka_conn_end_wait(conn, wake, wait->now_us);
        aka_held_close(conn, true);
    }
}

/* prefork may destroy pchild, and the connections with it, in a signal handler
 * at any instant. */
static apr_status_t halt_watchdog(void *unused)
{
    (void)unused;
    if (held.is_equipped) {
        aka_thread_halt(&held.watchdog);
    }
    if (aka_child_is_being_killed()) {
        aka_thread_exit_if_heap_is_locked();
    }
    return APR_SUCCESS;
}

int aka_held_equip(apr_pool_t *pchild)
{
    int error;

    if (held.is_equipped) {
        return 0;
    }
    held.epoll = epoll_create1(EPOLL_CLOEXEC);
    if (held.epoll < 0) {
        return errno;
    }
    error = aka_thread_start(&held.watchdog, watch);
    if (error != 0) {
        close(held.epoll);
        return error;
    }
    held.is_equipped = true;
    apr_pool_pre_cleanup_register(pchild, &held, halt_watchdog);
    return 0;
}

static void close_copy(struct aka_conn *conn, void *unused)
{
    (void)unused;
    apr_socket_close(conn->socket);
}

void aka_held_disown(void)
{
    if (held.is_equipped) {
        each_held(close_copy, NULL);
        close(held.epoll);
        memset(&held, 0, sizeof held);
    }
}
