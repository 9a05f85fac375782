/* SPDX-License-Identifier: Apache-2.0 */
/* One server process, as the module and the shim both see it, and the upkeep
 * of the shared state which one of its workers does at each tick. */
#ifndef AKA_RUNTIME_PROCESS_H
#define AKA_RUNTIME_PROCESS_H

#include <poll.h>
#include <signal.h>

#include "aka/runtime/connection.h"
#include "aka/os/listeners.h"
#include "aka/state/top.h"

typedef int aka_ppoll_fn(struct pollfd *fds, nfds_t count,
                         const struct timespec *timeout, const sigset_t *mask);

/* What its owner knows of a process that is about to serve. */
struct aka_process_options {
    uint32_t capacity;         /* of its group; 0 if not known */
    aka_ppoll_fn *ppoll;       /* libc's, which the shim cannot call by name */
    aka_top_fn *read_top;      /* see aka_history_record() */
    bool (*is_stopping)(void); /* or NULL */

    /* Its listeners cannot be relied on to wake an idle worker: it accepts
     * clients before it has a worker for them, or it has a bucket of
     * listeners, which a graceful restart closes. */
    bool checks_by_clock;
};

/* Its owner fills the state and the listeners in, and reads the group. */
struct aka_process {
    struct aka_state state;
    struct aka_listeners listeners;
    struct aka_group group;
    struct aka_process_options options;
};

/* Call once in each process that serves, when its listeners are known. */
void aka_process_start(struct aka_process *process,
                       const struct aka_process_options *options);

/* Call often: it returns at once unless a tick is due. `connection` may be
 * NULL. */
void aka_process_tick(const struct aka_process *process,
                      const struct aka_connection *connection, aka_us now_us);

/* Frees every record whose process has died. Ticks do so bit by bit, but only
 * while there is traffic. For the parent, which belongs to no group. */
void aka_process_sweep(const struct aka_state *state);

#endif
