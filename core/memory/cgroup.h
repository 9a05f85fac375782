/* SPDX-License-Identifier: Apache-2.0 */
#ifndef AKA_MEMORY_CGROUP_H
#define AKA_MEMORY_CGROUP_H

#include "aka/memory/limits.h"

void aka_cgroup_find(struct aka_cgroup *cgroup, const char *root,
                     const char *controller);

/* Moves to its parent. The path is empty once it has left the mount. */
void aka_cgroup_ascend(struct aka_cgroup *cgroup);

#endif
