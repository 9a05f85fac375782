/* SPDX-License-Identifier: Apache-2.0 */
/* What a child takes of the machine. */
#ifndef AKA_MEMORY_FOOTPRINT_H
#define AKA_MEMORY_FOOTPRINT_H

#include "aka/base.h"

struct aka_footprint {
    int64_t private_kb;  /* anonymous, in memory or in swap */
    int64_t swap_kb;     /* of that */
    int64_t peak_kb;     /* of all that has been resident in its life */
    int64_t released_kb; /* since that peak */
    bool wants_cpu;      /* it is on one, or waits for one */
};

/* A descriptor by which another process can measure this one, or -1. Under
 * ProtectProc=invisible, one child of httpd cannot even find another. */
int aka_footprint_open(void);

/* It reads counters, and takes some microseconds. */
bool aka_footprint_read(int fd, struct aka_footprint *footprint);

/* What to add to this process's private size to get its proportional set size,
 * swap included. The kernel walks the page tables for it, which can take a
 * millisecond. `proc` is "/proc", but for a recorded tree. */
bool aka_footprint_read_sharing(const char *proc, int64_t *sharing_kb);

#endif
