/* The idle wait of a worker that blocks on its connection.
 *
 * It sleeps until the timeout. Then it either ends, or is ripe and sleeps on
 * until its bell rings. One ripe worker in a pool also watches the listeners,
 * and when newcomers wait there, picks who makes way. Nothing here allocates
 * or locks. */
#ifndef AKA_OS_WAIT_H
#define AKA_OS_WAIT_H

#include "aka/os/host.h"

#define AKA_WAIT_FDS_MAX 4U

enum aka_wake {
    AKA_WAKE_READY,   /* see the revents */
    AKA_WAKE_TIMEOUT, /* `until_us` has come */
    AKA_WAKE_END,     /* close it now: nothing is unread or unacknowledged */
    AKA_WAKE_ERROR    /* see errno; EINTR is one */
};

/* All zeroes is a wait that has not ripened. */
struct aka_wait {
    bool ripe;
    int bell;
    struct aka_watch watch;
};

/* The server's own poll, which the wait stands in for. */
struct aka_poll {
    int fd; /* the connection, which is one of `fds` */
    struct pollfd *fds;
    nfds_t count; /* at most AKA_WAIT_FDS_MAX */
    aka_us until_us;
    const sigset_t *mask; /* or NULL */
};

/* Waits, after aka_tenancy_idle(). A server that waits in slices calls it
 * again for each. `now_us` holds the time, on entry and on return. */
enum aka_wake aka_wait_poll(struct aka_wait *wait, struct aka_host *host,
                            struct aka_tenancy *tenancy,
                            const struct aka_poll *request, aka_us *now_us);

/* Call before anything is read from the connection, or it is closed. */
void aka_wait_leave(struct aka_wait *wait, struct aka_host *host,
                    struct aka_tenancy *tenancy);

/* For a connection whose plan is due: has it been idle all that time? If its
 * client was still downloading, this postpones the plan. */
bool aka_idle_confirm(struct aka_tenancy *tenancy, int fd, aka_us now_us);

/* aka_tenancy_settle(), less the time that the response took to leave. */
void aka_idle_settle(struct aka_tenancy *tenancy, int fd,
                     enum aka_outcome outcome, bool early, aka_us now_us);

#endif
