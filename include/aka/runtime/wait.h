/* SPDX-License-Identifier: Apache-2.0 */
/* The wait of a worker that blocks until its connection speaks.
 *
 * Until the learned timeout it only polls the connection. From then on it also
 * checks the listen queue, as policy/reclaim.h describes. Nothing here
 * allocates or locks. */
#ifndef AKA_RUNTIME_WAIT_H
#define AKA_RUNTIME_WAIT_H

#include "aka/runtime/process.h"

#define AKA_WAIT_FDS_MAX 4U

enum aka_poll_result {
    AKA_POLL_READY,   /* see the revents */
    AKA_POLL_TIMEOUT, /* `until_us` has come */
    AKA_POLL_CLOSE,   /* close it: nothing is unread or unacknowledged */
    AKA_POLL_ERROR    /* see errno; EINTR is one */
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

/* A server that waits in slices calls this for each. The worker stays
 * reclaimable in between, until its connection changes state. */
enum aka_poll_result aka_wait_poll(struct aka_wait *wait);

#endif
