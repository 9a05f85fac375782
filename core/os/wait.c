#include "aka/os/wait.h"

#include <string.h>
#include <unistd.h>

#include "aka/os/bell.h"
#include "aka/os/clock.h"
#include "aka/os/socket.h"

/* While newcomers wait, the listeners stay readable, so the watcher goes by
 * the clock. */
#define LOOK_PERIOD_US AKA_MS

/* A poll keeps a listener open after the server has closed it. This bounds
 * for how long. */
#define WATCH_SLICE_US AKA_SECOND

/* With no descriptor left for a bell, a ripe wait has to keep looking. */
#define NO_BELL_SLICE_US (100 * AKA_MS)

/* The kernel's clock ticks are up to this long. */
#define KERNEL_TICK_US (10 * AKA_MS)

/* The most that one look reclaims. */
#define RECLAIM_BATCH 64U

/* The descriptors of one poll: the server's, the bell, then the listeners. */
struct round {
    struct pollfd fds[AKA_WAIT_FDS_MAX + 1 + AKA_LISTENERS_MAX];
    nfds_t count;
    aka_us until_us;
};

/* The send buffer may hold megabytes when the wait begins. The gap starts when
 * the last of them leaves. */
static void discount_sending(struct aka_tenancy *tenancy, int fd, aka_us now_us)
{
    aka_us idle_us = now_us - tenancy->idle_since_us;
    aka_us silent_us;

    if (idle_us <= 2 * KERNEL_TICK_US) {
        return;
    }
    silent_us = aka_socket_silent_us(fd);
    if (silent_us < idle_us - 2 * KERNEL_TICK_US) {
        aka_tenancy_postpone(tenancy, now_us - silent_us);
    }
}

bool aka_idle_confirm(struct aka_tenancy *tenancy, int fd, aka_us now_us)
{
    if (aka_socket_has_unacknowledged(fd) || aka_socket_has_unread(fd)) {
        aka_tenancy_postpone(tenancy, now_us);
        return false;
    }
    discount_sending(tenancy, fd, now_us);
    return aka_tenancy_due_us(tenancy) <= now_us;
}

void aka_idle_settle(struct aka_tenancy *tenancy, int fd,
                     enum aka_outcome outcome, bool early, aka_us now_us)
{
    /* By the time of a close, our own close_notify may have been sent. */
    if (outcome == AKA_REUSED && tenancy->started_us != 0) {
        discount_sending(tenancy, fd, now_us);
    }
    aka_tenancy_settle(tenancy, outcome, early, now_us);
}

static void ripen(struct aka_wait *wait, struct aka_host *host,
                  const struct aka_tenancy *tenancy)
{
    /* The bell comes first: from the moment it is ripe, it may be rung. */
    *wait = (struct aka_wait){
        .ripe = true,
        .bell = aka_bell_open(&host->state, &tenancy->pool, tenancy->slot)};
    aka_pool_add(&tenancy->pool, AKA_SET_RIPE, tenancy->slot);
}

void aka_wait_leave(struct aka_wait *wait, struct aka_host *host,
                    struct aka_tenancy *tenancy)
{
    if (!wait->ripe) {
        return;
    }
    aka_pool_remove(&tenancy->pool, AKA_SET_RIPE, tenancy->slot);
    aka_pool_unwatch(&tenancy->pool, tenancy->slot);
    aka_host_post_watcher(host, &tenancy->pool, wait->bell);
    if (wait->bell >= 0) {
        close(wait->bell);
    }
    *wait = (struct aka_wait){0};
}

static void reclaim(const struct aka_wait *wait, const struct aka_host *host,
                    const struct aka_tenancy *tenancy, uint32_t need,
                    aka_us now_us)
{
    const struct aka_pool *pool = &tenancy->pool;

    for (uint32_t i = 0; i < need && i < RECLAIM_BATCH; i++) {
        uint32_t victim = aka_pick_victim(&host->state, pool, now_us);

        if (victim == AKA_NO_SLOT) {
            return;
        }
        /* Noted before the ring, as the victim may be back at once. */
        aka_pressure_reclaimed(&pool->head->pressure, 1, now_us);
        if (victim != tenancy->slot) {
            aka_bell_ring(wait->bell, &host->state, pool, victim);
        }
    }
}

/* The watcher's turn: it looks at the queue, and adds to the round what
 * should wake it for the next look. */
static void watch(struct aka_wait *wait, struct aka_host *host,
                  const struct aka_tenancy *tenancy, struct aka_backlog backlog,
                  struct round *round, aka_us now_us)
{
    const struct aka_pool *pool = &tenancy->pool;
    struct aka_load load =
        aka_pool_load(pool, tenancy->capacity, backlog.waiting);

    reclaim(
        wait, host, tenancy,
        aka_pressure_need(&pool->head->pressure, &wait->watch, &load, now_us),
        now_us);
    if (load.waiting > 0) {
        round->until_us = aka_min(round->until_us, now_us + LOOK_PERIOD_US);
    }
    else {
        round->count += backlog.listeners;
        round->until_us = aka_min(round->until_us, now_us + WATCH_SLICE_US);
    }
}

/* Returns whether this connection is to make way. */
static bool tend_ripe(struct aka_wait *wait, struct aka_host *host,
                      const struct aka_tenancy *tenancy, struct round *round,
                      aka_us now_us)
{
    const struct aka_pool *pool = &tenancy->pool;
    struct aka_backlog backlog;

    round->fds[round->count++] = (struct pollfd){wait->bell, POLLIN, 0};
    if (wait->bell < 0) {
        round->until_us = aka_min(round->until_us, now_us + NO_BELL_SLICE_US);
    }
    backlog = aka_listeners_look(&host->listeners, round->fds + round->count);
    if (backlog.listeners == 0) {
        aka_pool_unwatch(pool, tenancy->slot);
        if (host->stops_with_listeners) {
            return true;
        }
    }
    else if (aka_pool_has(pool, AKA_SET_RIPE, tenancy->slot)
             && aka_pool_watch(pool, tenancy->slot)) {
        watch(wait, host, tenancy, backlog, round, now_us);
    }
    return !aka_pool_has(pool, AKA_SET_RIPE, tenancy->slot);
}

/* Sets up the next poll. Returns whether the connection is to end instead. */
static bool plan_round(struct aka_wait *wait, struct aka_host *host,
                       struct aka_tenancy *tenancy, int fd, struct round *round,
                       aka_us now_us)
{
    if (!wait->ripe && aka_tenancy_due_us(tenancy) <= now_us
        && aka_idle_confirm(tenancy, fd, now_us)) {
        if (tenancy->plan == AKA_PLAN_EXPIRE) {
            return true;
        }
        if (tenancy->slot == AKA_NO_SLOT) {
            return false;
        }
        aka_host_tick(host, tenancy, now_us);
        ripen(wait, host, tenancy);
    }
    if (wait->ripe && tend_ripe(wait, host, tenancy, round, now_us)) {
        aka_wait_leave(wait, host, tenancy);
        if (aka_idle_confirm(tenancy, fd, now_us)) {
            return true;
        }
    }
    if (!wait->ripe) {
        round->until_us = aka_min(round->until_us, aka_tenancy_due_us(tenancy));
    }
    return false;
}

static bool copy_revents(const struct aka_poll *request,
                         const struct round *round)
{
    bool any = false;

    for (nfds_t i = 0; i < request->count; i++) {
        request->fds[i].revents = round->fds[i].revents;
        any = any || round->fds[i].revents != 0;
    }
    return any;
}

enum aka_wake aka_wait_poll(struct aka_wait *wait, struct aka_host *host,
                            struct aka_tenancy *tenancy,
                            const struct aka_poll *request, aka_us *now_us)
{
    struct round round;

    memcpy(round.fds, request->fds, request->count * sizeof *round.fds);
    do {
        struct timespec timeout;
        int ready;

        round.count = request->count;
        round.until_us = request->until_us;
        if (plan_round(wait, host, tenancy, request->fd, &round, *now_us)) {
            return AKA_WAKE_END;
        }
        timeout = aka_timespec(aka_max(round.until_us - *now_us, 0));
        ready = host->ppoll(
            round.fds, wait->ripe ? round.count : request->count,
            round.until_us == AKA_NEVER ? NULL : &timeout, request->mask);
        *now_us = aka_now_us();
        if (ready < 0) {
            return AKA_WAKE_ERROR;
        }
        if (copy_revents(request, &round)) {
            return AKA_WAKE_READY;
        }
        if (wait->ripe && round.fds[request->count].revents != 0) {
            aka_bell_silence(wait->bell);
        }
    } while (*now_us < request->until_us);
    return AKA_WAKE_TIMEOUT;
}
