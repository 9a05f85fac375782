/* SPDX-License-Identifier: Apache-2.0 */
/* The limits on this process's memory: the machine's, and those of its cgroup
 * and of that one's parents. */
#ifndef AKA_OS_MEMORY_LIMITS_H
#define AKA_OS_MEMORY_LIMITS_H

#include <limits.h>

#include "aka/base.h"

/* Where to look. */
struct aka_limit_files {
    char proc[PATH_MAX];
    char cgroup[PATH_MAX]; /* empty if no memory controller is mounted */
    size_t mount_length;   /* of the part of that which is the mount point */
    bool is_v1;
};

/* `root` goes before every path. It is "", but for a recorded tree. */
void aka_limits_find(struct aka_limit_files *files, const char *root);

struct aka_limits {
    int64_t machine_kb;
    int64_t total_kb;     /* the smallest limit */
    int64_t available_kb; /* the least that any of them leaves */
    int64_t auto_kb;      /* the smallest budget that any of them allows */
    int64_t children_kb;
    const char *unreadable; /* the name of a file that was left out, or NULL */
    bool is_void;           /* for want of a descriptor, which will pass */
};

/* `children_kb` is what the server's children use now. A limit that cannot be
 * read is left out. With none, each size is AKA_MEMORY_MAX_KB. */
struct aka_limits aka_limits_read(const struct aka_limit_files *files,
                                  int64_t children_kb);

#endif
