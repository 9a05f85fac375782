/* SPDX-License-Identifier: Apache-2.0 */
/* The process's listeners. A child may never accept from some of them before
 * it needs to see their queues, so each is noted as it begins to listen. */
#include "shim.h"

#define WORD_BITS 64U
#define FDS_MAX 65536U

/* Inherited by a fork, unlike the epoll set. One may have been closed since. */
static _Atomic uint64_t noted[FDS_MAX / WORD_BITS];

static struct aka_listeners *const listeners = &aka_shim.process.listeners;

static bool is_noted(int fd)
{
    return (unsigned)fd < FDS_MAX
           && AKA_LOAD(&noted[fd / WORD_BITS]) >> fd % WORD_BITS & 1;
}

bool aka_shim_note_listener(int fd)
{
    uint64_t bit = UINT64_C(1) << (unsigned)fd % WORD_BITS;
    bool is_listener = aka_is_listener(fd);

    if ((unsigned)fd < FDS_MAX && is_listener) {
        atomic_fetch_or(&noted[fd / WORD_BITS], bit);
    }
    else if (is_noted(fd)) {
        atomic_fetch_and(&noted[fd / WORD_BITS], ~bit);
    }
    if (is_listener && aka_listeners_fd(listeners) >= 0) {
        aka_listeners_add(listeners, fd);
    }
    return is_listener;
}

bool aka_shim_is_listener(int fd)
{
    return is_noted(fd) && aka_is_listener(fd);
}

bool aka_shim_watch_listeners(int accepting)
{
    if (!is_noted(accepting) && !aka_shim_note_listener(accepting)) {
        return false;
    }
    if (aka_listeners_fd(listeners) >= 0) {
        return true;
    }
    for (unsigned word = 0; word < AKA_COUNT_OF(noted); word++) {
        for (uint64_t left = AKA_LOAD(&noted[word]); left; left &= left - 1) {
            aka_listeners_add(listeners,
                              (int)(word * WORD_BITS) + __builtin_ctzll(left));
        }
    }
    return aka_listeners_add(listeners, accepting);
}
