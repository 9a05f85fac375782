/* SPDX-License-Identifier: Apache-2.0 */
/* The only clock. Setting the date does not move it. */
#ifndef AKA_OS_CLOCK_H
#define AKA_OS_CLOCK_H

#include <time.h>

#include "aka/base.h"

#ifndef __linux__
#error "adaptive keep-alive supports Linux only"
#endif

static inline aka_us aka_now_us(void)
{
    struct timespec now = {0};

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (aka_us)now.tv_sec * AKA_SECOND + now.tv_nsec / 1000;
}

static inline struct timespec aka_timespec(aka_us time_us)
{
    return (struct timespec){.tv_sec = (time_t)(time_us / AKA_SECOND),
                             .tv_nsec = (long)(time_us % AKA_SECOND) * 1000};
}

#endif
