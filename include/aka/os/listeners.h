/* SPDX-License-Identifier: Apache-2.0 */
/* A process's listening TCP sockets, in an epoll set.
 *
 * A poll of the sockets themselves would keep them open after the server has
 * closed them. The set does not, and it still shows their queues to a process
 * that has given them up, as one of mpm_itk's has. Safe from any thread. */
#ifndef AKA_OS_LISTENERS_H
#define AKA_OS_LISTENERS_H

#include "aka/base.h"

/* All zeroes is the empty set. Only the core looks inside. */
struct aka_listeners {
    _Atomic int entry;    /* 1 + the set's descriptor, or 0 */
    _Atomic uint64_t key; /* the same in all that have the same listeners */
};

bool aka_is_listener(int fd);

/* False if `fd` is not a TCP listener, or the set cannot be made. */
bool aka_listeners_add(struct aka_listeners *listeners, int fd);

/* For requests that wait in a gateway: `fd` is readable while any does, and
 * `length`, in shared memory, says how many. */
bool aka_listeners_add_queue(struct aka_listeners *listeners, int fd,
                             const _Atomic uint32_t *length);

/* Readable while a newcomer waits; -1 for the empty set. */
int aka_listeners_fd(const struct aka_listeners *listeners);

/* Empties it, and leaves its descriptor to the caller. */
void aka_listeners_forget(struct aka_listeners *listeners);

/* The connections that wait. A queue whose length the kernel does not tell
 * counts as one. */
uint32_t aka_listeners_backlog(const struct aka_listeners *listeners);

#endif
