/* SPDX-License-Identifier: Apache-2.0 */
/* The poll family, and the call that gives a connection to epoll. */
#undef _FORTIFY_SOURCE /* its inline versions would clash with these */

#include "real.h"
#include "shim.h"
#include "timeouts.h"

AKA_EXPORT int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    const struct aka_call call = {
        fds, count, timeout_ms < 0 ? AKA_NEVER : timeout_ms * AKA_MS, NULL};
    int result;

    if (aka_shim.recogniser && aka_idle_intercept(&call, &result)) {
        return result;
    }
    return REAL(poll)(fds, count, timeout_ms);
}

AKA_EXPORT int ppoll(struct pollfd *fds, nfds_t count,
                     const struct timespec *timeout, const sigset_t *mask)
{
    int result;

    if (aka_shim_needs_every_call()
        && aka_idle_intercept(
            &(struct aka_call){fds, count, aka_timeout_us(timeout), mask},
            &result)) {
        return result;
    }
    return REAL(ppoll)(fds, count, timeout, mask);
}

AKA_EXPORT int epoll_ctl(int epoll, int operation, int fd,
                         struct epoll_event *event)
{
    if (operation == EPOLL_CTL_ADD && aka_shim_needs_every_call()) {
        aka_conn_multiplexed(fd);
    }
    return REAL(epoll_ctl)(epoll, operation, fd, event);
}

/* The fortified forms. libc's own would go to the kernel past those above. */
AKA_EXPORT int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms,
                          size_t room);
AKA_EXPORT int __ppoll_chk(struct pollfd *fds, nfds_t count,
                           const struct timespec *timeout, const sigset_t *mask,
                           size_t room);

int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, size_t room)
{
    aka_check_room(count, room / sizeof *fds);
    return poll(fds, count, timeout_ms);
}

int __ppoll_chk(struct pollfd *fds, nfds_t count,
                const struct timespec *timeout, const sigset_t *mask,
                size_t room)
{
    aka_check_room(count, room / sizeof *fds);
    return ppoll(fds, count, timeout, mask);
}
