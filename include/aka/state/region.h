/* SPDX-License-Identifier: Apache-2.0 */
/* The memory behind the shared state: a sealed memfd that children inherit as
 * a mapping, and that akactl finds under /proc/PID/fd. */
#ifndef AKA_OS_REGION_H
#define AKA_OS_REGION_H

#include "aka/state/state.h"

#define AKA_REGION_NAME "aka-state"

/* The module keeps one across restarts, which may load another version of it.
 * So this struct never changes. */
struct aka_region {
    void *memory;
    size_t bytes;
    int fd;
};

/* Returns 0 or an errno value. */
int aka_region_create(struct aka_region *region, struct aka_state *state,
                      struct aka_shape shape);
void aka_region_destroy(struct aka_region *region);

#endif
