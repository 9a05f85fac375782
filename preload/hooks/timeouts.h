/* SPDX-License-Identifier: Apache-2.0 */
/* The timeouts that waits are given, in microseconds. */
#ifndef AKA_TIMEOUTS_H
#define AKA_TIMEOUTS_H

#include <time.h>

#include "aka/base.h"

/* No timeout at all is AKA_NEVER. One that the kernel would refuse, or that is
 * too long to add to the clock, is 0, so that the call is passed on. */
static inline aka_us aka_timeout_us(const struct timespec *timeout)
{
    if (!timeout) {
        return AKA_NEVER;
    }
    if (timeout->tv_sec < 0 || timeout->tv_sec > INT32_MAX
        || timeout->tv_nsec < 0 || timeout->tv_nsec >= 1000 * AKA_SECOND) {
        return 0;
    }
    return timeout->tv_sec * AKA_SECOND + (timeout->tv_nsec + 999) / 1000;
}

#endif
