/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/linger.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "aka/os/clock.h"
#include "aka/os/socket.h"

#define BUSY (-1)

#define SWEEP_PERIOD_US (20 * AKA_MS)

/* A read takes all that a socket holds, and the next finds its end. A client
 * that sends more meanwhile has to wait for another step. */
#define DISCARDS_MAX 4
#define DISCARD_BYTES (1 << 30)

#define SOCKETS_PER_THREAD 32U

/* A request takes its socket and a file or a backend. The rest is for whatever
 * else the process may open. */
#define FDS_PER_THREAD 2U
#define FDS_SPARE 32U

bool aka_linger_begin(struct aka_linger *linger, int fd, aka_us longest_us,
                      aka_us now_us)
{
    *linger = (struct aka_linger){now_us, now_us + longest_us};
    return shutdown(fd, SHUT_WR) == 0;
}

aka_us aka_linger_step(struct aka_linger *linger, int fd, aka_us now_us)
{
    ssize_t got = 1;

    for (int i = 0; i < DISCARDS_MAX && got > 0; i++) {
        /* MSG_TRUNC makes TCP drop the bytes without copying them. */
        got = recvfrom(fd, NULL, DISCARD_BYTES, MSG_DONTWAIT | MSG_TRUNC, NULL,
                       NULL);
        linger->heard_us = got > 0 ? now_us : linger->heard_us;
    }
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        return 0;
    }
    return aka_min(linger->heard_us + AKA_LINGER_SILENCE_US, linger->until_us);
}

void aka_linger_start(struct aka_lingers *lingers, uint32_t threads)
{
    lingers->size = (uint32_t)aka_min((int64_t)threads * SOCKETS_PER_THREAD,
                                      AKA_LINGERS_MAX);
    lingers->reserve = threads * FDS_PER_THREAD + FDS_SPARE;
}

/* httpd needs descriptors more than we do. */
static bool is_affordable(const struct aka_lingers *lingers, int fd)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0
           && (rlim_t)fd < limit.rlim_cur / 4 * 3
           && (rlim_t)fd + lingers->reserve < limit.rlim_cur;
}

/* Whether the socket may be closed. A slow client gets until it has
 * acknowledged everything. In a hurry, one that has and is quiet gets no more.
 */
static bool is_done(struct aka_linger *linger, int fd, bool is_hurried,
                    aka_us now_us)
{
    aka_us heard_us = linger->heard_us;
    aka_us due_us = aka_linger_step(linger, fd, now_us);

    if (due_us == 0 || now_us >= linger->until_us) {
        return true;
    }
    if (is_hurried) {
        return now_us >= due_us
               || (linger->heard_us == heard_us
                   && !aka_socket_has_unacknowledged(fd));
    }
    return now_us >= due_us && !aka_socket_has_unacknowledged(fd);
}

static void sweep(struct aka_lingers *lingers, bool is_hurried, aka_us now_us)
{
    for (uint32_t i = 0; i < lingers->size; i++) {
        struct aka_lingering *lingering = &lingers->sockets[i];
        int entry = AKA_LOAD(&lingering->entry);

        if (entry <= 0
            || !atomic_compare_exchange_strong(&lingering->entry, &entry,
                                               BUSY)) {
            continue;
        }
        if (is_done(&lingering->linger, entry - 1, is_hurried, now_us)) {
            close(entry - 1);
            entry = 0;
            atomic_fetch_sub(&lingers->count, 1);
        }
        atomic_store(&lingering->entry, entry);
    }
}

void aka_linger_sweep(struct aka_lingers *lingers, aka_us now_us)
{
    if (AKA_LOAD(&lingers->count) > 0
        && aka_elect(&lingers->swept_us, SWEEP_PERIOD_US, now_us)) {
        sweep(lingers, false, now_us);
    }
}

static struct aka_lingering *reserve_entry(struct aka_lingers *lingers)
{
    for (uint32_t i = 0; i < lingers->size; i++) {
        int entry = 0;

        if (AKA_LOAD(&lingers->sockets[i].entry) == 0
            && atomic_compare_exchange_strong(&lingers->sockets[i].entry,
                                              &entry, BUSY)) {
            return &lingers->sockets[i];
        }
    }
    return NULL;
}

bool aka_linger_add(struct aka_lingers *lingers, int fd, aka_us now_us)
{
    struct aka_lingering *lingering = reserve_entry(lingers);
    int copy;

    if (!lingering) {
        /* Give up those whose clients have acknowledged everything. */
        sweep(lingers, true, now_us);
        lingering = reserve_entry(lingers);
    }
    if (!lingering) {
        return false;
    }
    copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0
        && (!is_affordable(lingers, copy)
            || !aka_linger_begin(&lingering->linger, copy, AKA_LINGER_MAX_US,
                                 now_us))) {
        close(copy);
        copy = -1;
    }
    atomic_fetch_add(&lingers->count, copy >= 0);
    atomic_store(&lingering->entry, copy + 1);
    return copy >= 0;
}

void aka_linger_drain(struct aka_lingers *lingers)
{
    /* A signal may have brought us here from the middle of a sweep, and then
     * one entry stays busy for good. */
    aka_us until_us = aka_now_us() + AKA_LINGER_SILENCE_US;

    sweep(lingers, true, aka_now_us());
    while (AKA_LOAD(&lingers->count) > 0 && aka_now_us() < until_us) {
        poll(NULL, 0, (int)(SWEEP_PERIOD_US / AKA_MS));
        sweep(lingers, true, aka_now_us());
    }
}

void aka_linger_disown(struct aka_lingers *lingers)
{
    for (uint32_t i = 0; i < lingers->size; i++) {
        int entry = atomic_exchange(&lingers->sockets[i].entry, 0);

        if (entry > 0) {
            close(entry - 1);
        }
    }
    lingers->size = 0;
    atomic_store(&lingers->count, 0);
}
