/* SPDX-License-Identifier: Apache-2.0 */
/* Wakes one thread, in whichever of the server's processes it is.
 *
 * It is done with SIGURG, which needs no descriptor and no name, which no
 * other user may send, and which a process ignores unless it asks for it. So
 * a forged thread id does no harm. */
#ifndef AKA_OS_WAKE_H
#define AKA_OS_WAKE_H

#include <signal.h>

#include "aka/base.h"

#define AKA_WAKE_SIGNAL SIGURG

/* False if the program uses the signal itself. The signal interrupts a call
 * only in a thread that has asked for it. */
bool aka_wake_install(void);

void aka_wake(int32_t thread);

/* A thread's time of being ready to be woken. */
struct aka_sleep {
    int32_t thread;
    bool was_blocked;
    sigset_t mask; /* for ppoll(), the only place where the signal gets in */
};

/* `mask` is the one that the caller would have polled with, or NULL. */
void aka_sleep_begin(struct aka_sleep *sleep, const sigset_t *mask);

/* Returns whether the signal came. If `is_owed` and it has not come yet, it
 * stays blocked, or it would interrupt whatever the thread does next. */
bool aka_sleep_end(const struct aka_sleep *sleep, bool is_owed);

#endif
