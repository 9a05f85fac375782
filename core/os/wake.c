/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/wake.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local volatile sig_atomic_t was_woken;

static void on_wake(int number)
{
    (void)number;
    was_woken = 1;
}

bool aka_wake_install(void)
{
    struct sigaction action = {.sa_handler = on_wake};
    struct sigaction before;

    /* A thread's first use of the flag may allocate, which no handler may. */
    was_woken = 0;
    return sigaction(AKA_WAKE_SIGNAL, NULL, &before) == 0
           && (before.sa_handler == SIG_DFL || before.sa_handler == on_wake)
           && sigaction(AKA_WAKE_SIGNAL, &action, NULL) == 0;
}

void aka_wake(int32_t thread)
{
    if (thread > 0) {
        syscall(SYS_tkill, thread, AKA_WAKE_SIGNAL);
    }
}

static sigset_t only_wake(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, AKA_WAKE_SIGNAL);
    return set;
}

void aka_sleep_begin(struct aka_sleep *sleep, const sigset_t *mask)
{
    sigset_t wake = only_wake();

    pthread_sigmask(SIG_BLOCK, &wake, &sleep->mask);
    was_woken = 0;
    sleep->thread = (int32_t)syscall(SYS_gettid);
    sleep->was_blocked = sigismember(&sleep->mask, AKA_WAKE_SIGNAL);
    if (mask) {
        sleep->mask = *mask;
    }
    sigdelset(&sleep->mask, AKA_WAKE_SIGNAL);
}

bool aka_sleep_end(const struct aka_sleep *sleep, bool is_owed)
{
    sigset_t wake = only_wake();
    bool is_coming = is_owed && !was_woken
                     && sigtimedwait(&wake, NULL, &(struct timespec){0}) < 0;

    if (!sleep->was_blocked && !is_coming) {
        pthread_sigmask(SIG_UNBLOCK, &wake, NULL);
    }
    return was_woken;
}
