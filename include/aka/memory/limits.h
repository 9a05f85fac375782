/* SPDX-License-Identifier: Apache-2.0 */
/* The limits on the children: the machine's, those of their cgroup and of its
 * parents, and AdaptiveKeepAliveMemory. */
#ifndef AKA_MEMORY_LIMITS_H
#define AKA_MEMORY_LIMITS_H

#include <limits.h>

#include "aka/config/settings.h"

#define AKA_MB_IN_KB ((int64_t)1024)

/* No size is larger, so that sums cannot overflow. It stands for no limit. */
#define AKA_MEMORY_MAX_KB ((int64_t)INT32_MAX)

/* This process's place under one controller. */
struct aka_cgroup {
    char path[PATH_MAX]; /* empty if the controller is not mounted */
    size_t mount_length; /* of the part of that which is the mount point */
    bool is_v1;
};

/* Where to look. */
struct aka_limit_files {
    const char *root;
    struct aka_cgroup memory;
    struct aka_cgroup cpu;
};

/* `root` goes before every path. It is "", but for a recorded tree. */
void aka_limits_find(struct aka_limit_files *files, const char *root);

struct aka_allowance {
    int64_t budget_kb;
    int64_t available_kb; /* the least that any limit leaves */
    uint32_t cpus;
    const char *unreadable; /* the name of a file that was left out, or NULL */
};

/* `resident_kb` is what the children have now. False for want of a descriptor,
 * which will pass. */
bool aka_limits_read(const struct aka_limit_files *files,
                     const struct aka_budget *budget, int64_t resident_kb,
                     struct aka_allowance *allowance);

struct aka_machine_load {
    uint32_t runnable; /* threads on a CPU or waiting for one, but the caller */
    uint32_t cpus;
};

/* `fd` is open on /proc/loadavg. False if it cannot be read. */
bool aka_machine_load_read(int fd, struct aka_machine_load *load);

#endif
