/* SPDX-License-Identifier: Apache-2.0 */
/* The memory of a process. `proc` is "/proc", but for a recorded tree. Each
 * size is -1 if it cannot be read. */
#ifndef AKA_OS_FOOTPRINT_H
#define AKA_OS_FOOTPRINT_H

#include "aka/base.h"

/* This process's proportional set size. The kernel walks the page tables for
 * it, which can take a millisecond. */
int64_t aka_footprint_pss_kb(const char *proc);

/* These are counters, and take some microseconds. */
struct aka_footprint {
    int64_t anonymous_kb; /* resident, so it follows what a request allocates */
    int64_t released_kb;  /* since the peak */
};

struct aka_footprint aka_footprint_own(const char *proc);
int64_t aka_footprint_anonymous_kb(const char *proc, int32_t pid);

/* Whether it wants a CPU or a disk, rather than waiting for something else. */
bool aka_footprint_is_running(const char *proc, int32_t pid);

/* A descriptor for aka_footprint_reset_peak(), or -1. A process that has
 * changed its user can no longer open it. */
int aka_footprint_open_peak(void);
bool aka_footprint_reset_peak(int fd);

#endif
