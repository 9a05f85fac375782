/* SPDX-License-Identifier: Apache-2.0 */
/* A lingering close that needs no worker.
 *
 * Closing a socket whose client then sends something resets the connection,
 * and loses what the client has not received. So the socket stays open until
 * that cannot happen. A gateway takes the steps in its event loop. A child has
 * none, so it keeps a copy in a bounded list, which any thread may sweep. */
#ifndef AKA_OS_LINGER_H
#define AKA_OS_LINGER_H

#include "aka/base.h"

/* httpd's own linger ends after this much silence, or this long in all. */
#define AKA_LINGER_SILENCE_US (2 * AKA_SECOND)
#define AKA_LINGER_MAX_US (30 * AKA_SECOND)

struct aka_linger {
    aka_us heard_us;
    aka_us until_us; /* the end, whatever the client does */
};

/* Sends FIN. False if the connection has broken, and so needs no linger. */
bool aka_linger_begin(struct aka_linger *linger, int fd, aka_us longest_us,
                      aka_us now_us);

/* Discards what the client has sent. Returns when the linger ends unless more
 * comes, or 0 if the client has closed. */
aka_us aka_linger_step(struct aka_linger *linger, int fd, aka_us now_us);

#define AKA_LINGERS_MAX 256U

struct aka_lingering {
    _Atomic int entry; /* 1 + an fd; 0: free; -1: a thread is working on it */
    struct aka_linger linger;
};

/* Only the core looks inside. All zeroes takes no socket. */
struct aka_lingers {
    uint32_t size;
    uint32_t reserve; /* descriptors that the server may need */
    _Atomic uint32_t count;
    _Atomic aka_us swept_us;
    struct aka_lingering sockets[AKA_LINGERS_MAX];
};

/* For a process with so many threads that serve. */
void aka_linger_start(struct aka_lingers *lingers, uint32_t threads);

/* Sends FIN and keeps a duplicate, so that the caller can close `fd` at once.
 * On false nothing was done, and the caller must linger. */
bool aka_linger_add(struct aka_lingers *lingers, int fd, aka_us now_us);

/* Closes those that are done. Call often: it limits its own rate. */
void aka_linger_sweep(struct aka_lingers *lingers, aka_us now_us);

/* Closes all, before the process exits. It blocks, for as long as a stock
 * linger would, while any has data to deliver. */
void aka_linger_drain(struct aka_lingers *lingers);

/* For the child of a fork, which must not keep its parent's clients. */
void aka_linger_disown(struct aka_lingers *lingers);

#endif
