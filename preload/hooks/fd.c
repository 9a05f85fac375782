/* SPDX-License-Identifier: Apache-2.0 */
/* The calls that begin and end a descriptor's life. */
#include <errno.h>

#include "fds.h"
#include "real.h"

#ifndef CLOSE_RANGE_CLOEXEC
#define CLOSE_RANGE_CLOEXEC 4
#endif

AKA_EXPORT int listen(int fd, int backlog)
{
    int result = REAL(listen)(fd, backlog);
    int saved_errno = errno;
    const struct aka_state *state = &aka_shim.process.state;

    if (result == 0 && aka_state_exists(state) && aka_shim_note_listener(fd)) {
        aka_state_set_listening(state);
    }
    errno = saved_errno;
    return result;
}

static int accepted(int listener, int fd)
{
    if (fd >= 0 && aka_shim.recogniser) {
        aka_conn_accepted(listener, fd);
    }
    return fd;
}

AKA_EXPORT int accept(int listener, __SOCKADDR_ARG peer, socklen_t *size)
{
    return accepted(listener, REAL(accept)(listener, peer, size));
}

AKA_EXPORT int accept4(int listener, __SOCKADDR_ARG peer, socklen_t *size,
                       int flags)
{
    return accepted(listener, REAL(accept4)(listener, peer, size, flags));
}

AKA_EXPORT int shutdown(int fd, int how)
{
    aka_conn_shut_down(fd);
    return REAL(shutdown)(fd, how);
}

AKA_EXPORT int close(int fd)
{
    aka_fd_forget((unsigned)fd, (unsigned)fd);
    return REAL(close)(fd);
}

AKA_EXPORT int close_range(unsigned first, unsigned last, int flags)
{
    if (!REAL(close_range)) {
        errno = ENOSYS;
        return -1;
    }
    if (!(flags & CLOSE_RANGE_CLOEXEC)) {
        aka_fd_forget(first, last);
    }
    return REAL(close_range)(first, last, flags);
}

AKA_EXPORT void closefrom(int first)
{
    aka_fd_forget((unsigned)aka_max(first, 0), UINT32_MAX);
    if (REAL(closefrom)) {
        REAL(closefrom)(first);
    }
}

/* A server that serves through the copy may never use the original again. */
static void duplicating(int from, int to)
{
    if (from != to) {
        aka_conn_touched(from);
        aka_fd_forget((unsigned)to, (unsigned)to);
    }
}

AKA_EXPORT int dup2(int from, int to)
{
    duplicating(from, to);
    return REAL(dup2)(from, to);
}

AKA_EXPORT int dup3(int from, int to, int flags)
{
    duplicating(from, to);
    return REAL(dup3)(from, to, flags);
}
