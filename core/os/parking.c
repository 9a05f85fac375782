#include "aka/os/parking.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "aka/os/clock.h"
#include "aka/os/socket.h"

#define BUSY (-1)

/* httpd's own linger ends after this much silence, or this long in all. */
#define SILENCE_US (2 * AKA_SECOND)
#define LINGER_MAX_US (30 * AKA_SECOND)

#define SWEEP_PERIOD_US (20 * AKA_MS)

/* How much that a client sends is thrown away at a time. */
#define DISCARD_BYTES (1 << 20)

/* httpd needs descriptors more than we do. */
static bool is_affordable(int fd)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0
           && (rlim_t)fd < limit.rlim_cur / 4 * 3;
}

static bool is_done(struct aka_bay *bay, int fd, bool leaving, aka_us now_us)
{
    /* MSG_TRUNC makes TCP drop the bytes without copying them. */
    ssize_t got =
        recvfrom(fd, NULL, DISCARD_BYTES, MSG_DONTWAIT | MSG_TRUNC, NULL, NULL);
    bool is_silent;

    if (got > 0) {
        bay->heard_us = now_us;
        return now_us - bay->parked_us >= LINGER_MAX_US;
    }
    if (got == 0 || errno != EAGAIN) {
        return true;
    }
    is_silent = now_us - bay->heard_us >= SILENCE_US;
    if (leaving) {
        return is_silent || !aka_socket_has_unacknowledged(fd);
    }
    return is_silent
           && (now_us - bay->parked_us >= LINGER_MAX_US
               || !aka_socket_has_unacknowledged(fd));
}

static void sweep(struct aka_parking *parking, bool leaving, aka_us now_us)
{
    for (uint32_t i = 0; i < parking->size; i++) {
        struct aka_bay *bay = &parking->bays[i];
        int entry = AKA_LOAD(&bay->entry);

        if (entry <= 0
            || !atomic_compare_exchange_strong(&bay->entry, &entry, BUSY)) {
            continue;
        }
        if (is_done(bay, entry - 1, leaving, now_us)) {
            close(entry - 1);
            entry = 0;
            atomic_fetch_sub(&parking->parked, 1);
        }
        atomic_store(&bay->entry, entry);
    }
}

void aka_parking_sweep(struct aka_parking *parking, aka_us now_us)
{
    if (AKA_LOAD(&parking->parked) > 0
        && aka_elect(&parking->swept_us, SWEEP_PERIOD_US, now_us)) {
        sweep(parking, false, now_us);
    }
}

static struct aka_bay *reserve_bay(struct aka_parking *parking)
{
    for (uint32_t i = 0; i < parking->size; i++) {
        int entry = 0;

        if (AKA_LOAD(&parking->bays[i].entry) == 0
            && atomic_compare_exchange_strong(&parking->bays[i].entry, &entry,
                                              BUSY)) {
            return &parking->bays[i];
        }
    }
    return NULL;
}

bool aka_park(struct aka_parking *parking, int fd, aka_us now_us)
{
    struct aka_bay *bay = reserve_bay(parking);
    int copy;

    if (!bay) {
        /* Give up those whose clients have acknowledged everything. */
        sweep(parking, true, now_us);
        bay = reserve_bay(parking);
    }
    if (!bay) {
        return false;
    }
    copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0 && (!is_affordable(copy) || shutdown(copy, SHUT_WR) != 0)) {
        close(copy);
        copy = -1;
    }
    bay->parked_us = now_us;
    bay->heard_us = now_us;
    atomic_fetch_add(&parking->parked, copy >= 0);
    atomic_store(&bay->entry, copy + 1);
    return copy >= 0;
}

void aka_parking_drain(struct aka_parking *parking)
{
    /* A signal may have brought us here from the middle of a sweep, and then
     * one bay stays busy for good. */
    aka_us until_us = aka_now_us() + SILENCE_US;

    sweep(parking, true, aka_now_us());
    while (AKA_LOAD(&parking->parked) > 0 && aka_now_us() < until_us) {
        poll(NULL, 0, (int)(SWEEP_PERIOD_US / AKA_MS));
        sweep(parking, true, aka_now_us());
    }
}
