/* SPDX-License-Identifier: Apache-2.0 */
/* The wait of a worker that blocks until its connection speaks.
 *
 * It sleeps until the connection falls due. From then on it offers to close it
 * for a newcomer, can be woken to do so, and may be one of the two that watch
 * the listeners. Nothing here allocates or locks. */
#ifndef AKA_OS_WAIT_H
#define AKA_OS_WAIT_H

#include "aka/runtime/process.h"

#define AKA_WAIT_FDS_MAX 4U

enum aka_wake {
    AKA_WAKE_READY,     /* see the revents */
    AKA_WAKE_TIMEOUT,   /* `until_us` has come */
    AKA_WAKE_EXPIRED,   /* close it: nothing is unread or unacknowledged */
    AKA_WAKE_RECLAIMED, /* the same, because a newcomer waits */
    AKA_WAKE_ERROR      /* see errno; EINTR is one */
};

struct aka_wait {
    const struct aka_process *process;
    struct aka_connection *connection; /* idle, and bound to the worker */

    /* The server's own poll, which the wait stands in for. */
    struct pollfd *fds;
    nfds_t count; /* at most AKA_WAIT_FDS_MAX */
    aka_us until_us;
    const sigset_t *mask; /* or NULL */

    aka_us now_us; /* on entry, and on return */
};

/* A server that waits in slices calls it again for each, and the worker's
 * offer stands in between. */
enum aka_wake aka_wait_poll(struct aka_wait *wait);

/* Withdraws the offer. Call before anything is read, or closed. */
void aka_wait_leave(const struct aka_connection *connection, aka_us now_us);

#endif
