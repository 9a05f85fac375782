/* SPDX-License-Identifier: Apache-2.0 */
/* select() and pselect(). An idle wait is made as a poll, and the real call
 * follows with the time that is left, so the results are the kernel's own. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "aka/os/clock.h"
#include "real.h"
#include "shim.h"
#include "timeouts.h"

#define WORD_BITS ((int)sizeof(unsigned long) * CHAR_BIT)

struct selection {
    int limit;
    const fd_set *readers;
    const fd_set *writers;
    const fd_set *others;
};

/* FD_ISSET() refuses the larger sets that Perl and Ruby use. */
static unsigned long word_of(const fd_set *set, int fd)
{
    return set ? ((const unsigned long *)set)[fd / WORD_BITS] >> fd % WORD_BITS
               : 0;
}

/* The first selected descriptor from `fd` on, or the limit. */
static int next_selected(const struct selection *selection, int fd)
{
    for (; fd < selection->limit; fd += WORD_BITS - fd % WORD_BITS) {
        unsigned long rest = word_of(selection->readers, fd)
                             | word_of(selection->writers, fd)
                             | word_of(selection->others, fd);

        if (rest != 0) {
            return (int)aka_min(fd + __builtin_ctzl(rest), selection->limit);
        }
    }
    return selection->limit;
}

static struct pollfd entry_of(const struct selection *selection, int fd)
{
    int events = (word_of(selection->readers, fd) & 1 ? POLLIN : 0)
                 | (word_of(selection->writers, fd) & 1 ? POLLOUT : 0)
                 | (word_of(selection->others, fd) & 1 ? POLLPRI : 0);

    return (struct pollfd){fd, (short)events, 0};
}

/* Some programs pass a limit far beyond the end of their sets, and get away
 * with it because the kernel stops at the descriptors that can be open. */
static bool is_readable(const struct selection *selection)
{
    int saved_errno = errno;
    bool is_backed = selection->limit <= FD_SETSIZE
                     || fcntl(selection->limit - 1, F_GETFD) >= 0;

    errno = saved_errno;
    return is_backed;
}

/* Fills `call`. False if there are too many, as there are in an event loop. */
static bool translate(const struct selection *selection, struct aka_call *call)
{
    int fd = next_selected(selection, 0);

    for (; fd < selection->limit && call->count < AKA_WAIT_FDS_MAX;
         fd = next_selected(selection, fd + 1)) {
        call->fds[call->count++] = entry_of(selection, fd);
    }
    if (fd >= selection->limit) {
        return true;
    }
    for (fd = next_selected(selection, 0); fd < selection->limit;
         fd = next_selected(selection, fd + 1)) {
        aka_conn_multiplexed(fd);
    }
    return false;
}

/* If this is an idle wait: makes it, takes its time off `timeout`, and returns
 * true with what poll() would have. */
static bool wait_first(const struct selection *selection,
                       struct timespec *timeout, const sigset_t *mask,
                       int *result)
{
    struct pollfd fds[AKA_WAIT_FDS_MAX];
    struct aka_call call = {fds, 0, aka_timeout_us(timeout), mask};
    aka_us started_us = aka_now_us();

    if (!is_readable(selection) || !translate(selection, &call)
        || !aka_idle_intercept(&call, result)) {
        return false;
    }
    if (timeout) {
        *timeout = aka_timespec(
            aka_max(call.timeout_us - (aka_now_us() - started_us), 0));
    }
    return true;
}

/* Linux lets select() have more than a second's worth of microseconds. */
static struct timespec as_timespec(const struct timeval *time)
{
    if (time->tv_sec < 0 || time->tv_sec > INT32_MAX || time->tv_usec < 0
        || time->tv_usec > INT32_MAX) {
        return (struct timespec){0};
    }
    return aka_timespec(time->tv_sec * AKA_SECOND + time->tv_usec);
}

AKA_EXPORT int select(int limit, fd_set *readers, fd_set *writers,
                      fd_set *others, struct timeval *timeout)
{
    int result = 0;

    if (aka_shim_needs_every_call()) {
        struct timespec left =
            timeout ? as_timespec(timeout) : (struct timespec){0};

        if (wait_first(&(struct selection){limit, readers, writers, others},
                       timeout ? &left : NULL, NULL, &result)
            && timeout) {
            *timeout = (struct timeval){left.tv_sec, left.tv_nsec / 1000};
        }
    }
    return result < 0 ? result
                      : REAL(select)(limit, readers, writers, others, timeout);
}

AKA_EXPORT int pselect(int limit, fd_set *readers, fd_set *writers,
                       fd_set *others, const struct timespec *timeout,
                       const sigset_t *mask)
{
    struct timespec left;
    int result = 0;

    if (aka_shim_needs_every_call()) {
        if (timeout) {
            left = *timeout;
            timeout = &left;
        }
        wait_first(&(struct selection){limit, readers, writers, others},
                   timeout ? &left : NULL, mask, &result);
    }
    return result < 0
               ? result
               : REAL(pselect)(limit, readers, writers, others, timeout, mask);
}
