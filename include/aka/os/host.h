/* One server process, as the module and the shim both see it, and the upkeep
 * of the shared state that its workers take turns at. */
#ifndef AKA_OS_HOST_H
#define AKA_OS_HOST_H

#include <signal.h>

#include "aka/os/listeners.h"
#include "aka/tenancy.h"

typedef int aka_ppoll_fn(struct pollfd *fds, nfds_t count,
                         const struct timespec *timeout, const sigset_t *mask);

struct aka_host {
    struct aka_state state;
    struct aka_listeners listeners;
    aka_ppoll_fn *ppoll; /* libc's, which the shim cannot call by name */

    /* A process with no listener left is stopping, and will keep no
     * connection alive anyway. True of httpd. */
    bool stops_with_listeners;

    _Atomic uint32_t capacity; /* of this process's pool; 0 if not known */
    _Atomic uint64_t key;
    _Atomic int32_t pid;
};

/* Call in each process that serves, once its listeners are known. */
void aka_host_start(struct aka_host *host, uint32_t capacity);

/* Opens a tenancy in this process's pool. */
void aka_host_admit(struct aka_host *host, struct aka_tenancy *tenancy,
                    const struct sockaddr *peer);

/* Call often: it returns at once unless a tick is due. True, at most once a
 * minute in the whole server, when newcomers wait long and no connection is
 * idle, which only more workers can mend. */
bool aka_host_tick(struct aka_host *host, const struct aka_tenancy *tenancy,
                   aka_us now_us);

/* Makes sure that one of the ripe connections, if any, watches the queue.
 * `bell` is the caller's own, or -1. */
void aka_host_post_watcher(const struct aka_host *host,
                           const struct aka_pool *pool, int bell);

/* Tells the watcher of demand that no listener shows. */
void aka_host_alert(const struct aka_host *host, const struct aka_pool *pool);

#endif
