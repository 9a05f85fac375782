/* SPDX-License-Identifier: Apache-2.0 */
/* The wait of a worker that blocks until one of its connections speaks.
 *
 * It sleeps until the first of them falls due. From when it has something to
 * offer a newcomer, it can also be woken to give it, and it may be one of the
 * two that watch the listeners. Nothing here allocates or locks. */
#ifndef AKA_OS_WAIT_H
#define AKA_OS_WAIT_H

#include "aka/idle.h"
#include "aka/os/process.h"

#define AKA_WAIT_FDS_MAX 4U

/* What the worker would do for a newcomer. */
enum aka_stance {
    AKA_STANCE_RECLAIM, /* close a connection that is past its timeout */
    AKA_STANCE_SHARE,   /* accept it as well, once `own` can be shared */
    AKA_STANCE_OWNED    /* nothing; the wait ends once `own` can be shared */
};

enum aka_wake {
    AKA_WAKE_READY,     /* see the revents */
    AKA_WAKE_TIMEOUT,   /* `until_us` has come */
    AKA_WAKE_LIMIT,     /* the server's own timeout for `ended` has */
    AKA_WAKE_EXPIRED,   /* close `ended`: nothing is unread or unacknowledged */
    AKA_WAKE_RECLAIMED, /* the same, because a newcomer waits */
    AKA_WAKE_SHARE,     /* as the stance says */
    AKA_WAKE_ERROR      /* see errno; EINTR is one */
};

struct aka_wait {
    const struct aka_process *process;
    const struct aka_worker *worker;
    struct aka_idle_set *set;
    const struct aka_connection *own; /* the member that has the worker */
    enum aka_stance stance;

    /* The server's own poll, which the wait stands in for. */
    struct pollfd *fds;
    nfds_t count; /* at most AKA_WAIT_FDS_MAX */
    aka_us until_us;
    const sigset_t *mask; /* or NULL */

    aka_us now_us;                /* on entry, and on return */
    struct aka_connection *ended; /* on return: no longer in the set */
};

/* A server that waits in slices calls it again for each, and the worker's
 * offer stands in between. */
enum aka_wake aka_wait_poll(struct aka_wait *wait);

/* Withdraws the offer. Call before anything is read, or closed. */
void aka_wait_leave(const struct aka_worker *worker, aka_us now_us);

#endif
