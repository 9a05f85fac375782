/* Ends idle connections under the event MPM, where they have no thread to do
 * the waiting.
 *
 * Each child has a thread to keep the timeouts, since the MPM's timers are too
 * coarse. A connection is ended by shutting it for reading: the MPM then hands
 * it to a thread, which closes it unread. */
#include "connection.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <apr_skiplist.h>

/* How many ripe connections are compared, at each end of the list. */
#define VICTIM_SAMPLE 16

/* When to try again, if no thread was free to close a connection. */
#define RETRY_US (2 * AKA_MS)

static struct {
    bool is_running;
    apr_thread_t *thread;

    /* APR's condition variables go by the wall clock. */
    pthread_mutex_t lock; /* guards the rest, and the connections listed */
    pthread_cond_t changed;
    apr_skiplist *timers;
    TAILQ_HEAD(ripe_list, aka_connection) ripe; /* oldest first */
    uint32_t reaped; /* and not yet picked up by a thread */
    aka_us alarm_us;
    bool stopping;
} child = {.lock = PTHREAD_MUTEX_INITIALIZER};

bool aka_reaper_is_running(void)
{
    return child.is_running;
}

static int compare_timers(void *first, void *second)
{
    const struct aka_connection *a = first;
    const struct aka_connection *b = second;

    if (a->due_us != b->due_us) {
        return a->due_us < b->due_us ? -1 : 1;
    }
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void set_timer(struct aka_connection *conn)
{
    conn->due_us = aka_tenancy_due_us(&conn->tenancy);
    conn->list = AKA_LIST_TIMERS;
    apr_skiplist_insert(child.timers, conn);
    if (conn->due_us < child.alarm_us) {
        child.alarm_us = conn->due_us;
        pthread_cond_signal(&child.changed);
    }
}

static void unlist(struct aka_connection *conn)
{
    if (conn->list == AKA_LIST_TIMERS) {
        apr_skiplist_remove(child.timers, conn, NULL);
    }
    else if (conn->list == AKA_LIST_RIPE) {
        TAILQ_REMOVE(&child.ripe, conn, link);
    }
    conn->list = AKA_LIST_NONE;
}

/* On its error paths the MPM closes a socket before it tells us, and the
 * number may be another's by now. APR forgets the number before it closes, so
 * if it still has it after the dup, the copy is of the right socket. */
static int copy_socket(const struct aka_connection *conn)
{
    int copy = fcntl(conn->fd, F_DUPFD_CLOEXEC, 0);
    apr_os_sock_t fd = -1;

    apr_os_sock_get(&fd, conn->socket);
    if (copy >= 0 && fd != conn->fd) {
        close(copy);
        return -1;
    }
    return copy;
}

/* One that proves not to be idle goes back to the timers. */
static void reap(struct aka_connection *conn, aka_us now_us)
{
    int fd = copy_socket(conn);

    unlist(conn);
    if (fd < 0) {
        aka_tenancy_postpone(&conn->tenancy, now_us);
    }
    if (fd < 0 || !aka_idle_confirm(&conn->tenancy, fd, now_us)) {
        set_timer(conn);
    }
    else if (shutdown(fd, SHUT_RD) == 0) {
        conn->reaped = true;
        child.reaped++;
        aka_headroom_count(conn, false);
    }
    if (fd >= 0) {
        close(fd);
    }
}

/* Each close takes a thread for a moment, and when the MPM finds none free it
 * drops every idle connection of the child, the protected ones too. */
static bool has_spare_thread(void)
{
    return child.reaped < aka_headroom_spare_threads();
}

static struct aka_connection *
lower_ranked(struct aka_connection *a, struct aka_connection *b, aka_us now_us)
{
    uint64_t rank_a =
        aka_keep_rank(a->tenancy.learner, now_us - a->tenancy.idle_since_us);
    uint64_t rank_b =
        aka_keep_rank(b->tenancy.learner, now_us - b->tenancy.idle_since_us);

    return rank_a <= rank_b ? a : b;
}

static struct aka_connection *pick_victim(aka_us now_us)
{
    struct aka_connection *old = TAILQ_FIRST(&child.ripe);
    struct aka_connection *young = TAILQ_LAST(&child.ripe, ripe_list);
    struct aka_connection *victim = lower_ranked(old, young, now_us);

    for (int i = 1; i < VICTIM_SAMPLE && TAILQ_NEXT(old, link); i++) {
        old = TAILQ_NEXT(old, link);
        young = TAILQ_PREV(young, ripe_list, link);
        victim = lower_ranked(victim, lower_ranked(old, young, now_us), now_us);
    }
    return victim;
}

/* Returns false if there is more to do, and no thread to do it. */
static bool make_room(aka_us now_us)
{
    while (aka_headroom_excess() > 0 && !TAILQ_EMPTY(&child.ripe)) {
        if (!has_spare_thread()) {
            return false;
        }
        reap(pick_victim(now_us), now_us);
    }
    return true;
}

/* Returns when to run them again. */
static aka_us run_timers(aka_us now_us)
{
    struct aka_connection *conn;

    while ((conn = apr_skiplist_peek(child.timers)) && conn->due_us <= now_us) {
        if (conn->tenancy.plan == AKA_PLAN_ON_DEMAND) {
            unlist(conn);
            conn->list = AKA_LIST_RIPE;
            TAILQ_INSERT_TAIL(&child.ripe, conn, link);
        }
        else if (has_spare_thread()) {
            reap(conn, now_us);
        }
        else {
            return now_us + RETRY_US;
        }
    }
    if (!make_room(now_us)) {
        return now_us + RETRY_US;
    }
    conn = apr_skiplist_peek(child.timers);
    return conn ? conn->due_us : AKA_NEVER;
}

static void *APR_THREAD_FUNC run_reaper(apr_thread_t *thread, void *unused)
{
    (void)thread;
    (void)unused;
    pthread_mutex_lock(&child.lock);
    while (!child.stopping) {
        struct timespec alarm;

        child.alarm_us = run_timers(aka_now_us());
        if (child.alarm_us == AKA_NEVER) {
            pthread_cond_wait(&child.changed, &child.lock);
            continue;
        }
        alarm = aka_timespec(child.alarm_us);
        pthread_cond_timedwait(&child.changed, &child.lock, &alarm);
    }
    pthread_mutex_unlock(&child.lock);
    return NULL;
}

enum aka_room aka_reaper_room(struct aka_connection *conn)
{
    aka_us now_us;

    if (aka_headroom_excess() == 0) {
        return AKA_ROOM_ENOUGH;
    }
    now_us = aka_now_us();
    aka_pressure_note_shortage(&conn->tenancy.pool.head->pressure, now_us);
    pthread_mutex_lock(&child.lock);
    if (!make_room(now_us)) {
        pthread_cond_signal(&child.changed);
    }
    pthread_mutex_unlock(&child.lock);
    return aka_headroom_excess() == 0 ? AKA_ROOM_ENOUGH : AKA_ROOM_NONE;
}

void aka_reaper_give(struct aka_connection *conn)
{
    conn->handed_over = true;
    pthread_mutex_lock(&child.lock);
    set_timer(conn);
    pthread_mutex_unlock(&child.lock);
}

bool aka_reaper_take_back(struct aka_connection *conn)
{
    if (!conn->handed_over) {
        return false;
    }
    conn->handed_over = false;
    pthread_mutex_lock(&child.lock);
    unlist(conn);
    child.reaped -= conn->reaped;
    pthread_mutex_unlock(&child.lock);
    return conn->reaped;
}

static apr_status_t stop_reaper(void *unused)
{
    apr_status_t result;

    (void)unused;
    pthread_mutex_lock(&child.lock);
    child.stopping = true;
    pthread_cond_signal(&child.changed);
    pthread_mutex_unlock(&child.lock);
    return apr_thread_join(&result, child.thread);
}

static apr_status_t set_up_lists(void)
{
    pthread_condattr_t attributes;
    apr_pool_t *pool;
    /* The timers outlive pchild, as connections do when a child is stopped. */
    apr_status_t rv = apr_pool_create_unmanaged(&pool);

    if (rv == APR_SUCCESS) {
        rv = apr_skiplist_init(&child.timers, pool);
    }
    if (rv != APR_SUCCESS) {
        return rv;
    }
    apr_skiplist_set_compare(child.timers, compare_timers, compare_timers);
    TAILQ_INIT(&child.ripe);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    rv = pthread_cond_init(&child.changed, &attributes);
    pthread_condattr_destroy(&attributes);
    return rv;
}

/* The MPM's signals must go to its own threads. */
static apr_status_t start_reaper(apr_pool_t *pchild)
{
    sigset_t all;
    sigset_t before;
    apr_status_t rv;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    rv = apr_thread_create(&child.thread, NULL, run_reaper, NULL, pchild);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return rv;
}

bool aka_reaper_start(apr_pool_t *pchild, server_rec *s)
{
    apr_status_t rv = set_up_lists();

    if (rv == APR_SUCCESS) {
        rv = start_reaper(pchild);
    }
    if (rv != APR_SUCCESS) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, rv, s,
                     "cannot start a thread: this child's keep-alive stays as "
                     "stock");
        return false;
    }
    child.is_running = true;
    apr_pool_pre_cleanup_register(pchild, &child, stop_reaper);
    return true;
}
