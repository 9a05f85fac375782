/* A process's listening TCP sockets. The server may close one at any time, so
 * each is checked whenever it is used. Safe from any thread. */
#ifndef AKA_OS_LISTENERS_H
#define AKA_OS_LISTENERS_H

#include <poll.h>

#include "aka/base.h"

#define AKA_LISTENERS_MAX 128U

/* All zeroes is the empty set. */
struct aka_listeners {
    _Atomic int entries[AKA_LISTENERS_MAX]; /* 1 + an fd, or 0 */
};

struct aka_backlog {
    uint32_t listeners; /* that are still open */
    uint32_t waiting;   /* connections in their queues */
};

/* False if `fd` is not a TCP listener, or the set is full. */
bool aka_listeners_add(struct aka_listeners *listeners, int fd);
bool aka_listeners_has(const struct aka_listeners *listeners, int fd);

/* Drops those that were closed. Unless `fds` is NULL, it receives an entry
 * for each of the others. */
struct aka_backlog aka_listeners_look(struct aka_listeners *listeners,
                                      struct pollfd *fds);

/* The same number in every process that has the same listeners. */
uint64_t aka_listeners_key(struct aka_listeners *listeners);

#endif
