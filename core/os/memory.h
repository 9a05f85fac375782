/* SPDX-License-Identifier: Apache-2.0 */
/* What a child keeps for the memory budget. */
#ifndef AKA_OS_MEMORY_H
#define AKA_OS_MEMORY_H

#include "os/memory_limits.h"
#include "state/layout.h"

struct aka_memory {
    struct aka_memory_options options;
    struct aka_memory_state *shared;
    uint32_t generation; /* as the parent set it */
    int peak_fd;
    bool is_blind; /* it cannot measure itself, and takes no part */

    aka_us started_us;
    int64_t fresh_kb; /* its size then */

    /* What a held child has seen. */
    aka_us waiting_since_us; /* of newcomers; or 0 */
    aka_us running_us; /* a child that serves, last on or waiting for a CPU */

    /* Between two readings, the proportional set size is taken to follow the
     * anonymous memory. */
    aka_us pss_read_us;
    int64_t pss_offset_kb;

    aka_us measured_us;
    aka_us unmeasured_us; /* of work since then */

    struct aka_limit_files files; /* large, so after what each request reads */
};

/* Call often: it returns at once unless a review is due. */
void aka_memory_review(struct aka_memory *memory, aka_us now_us);

/* How many of this child's group may work. */
uint32_t aka_memory_limit(const struct aka_memory *memory, aka_us now_us);

void aka_memory_notify(const struct aka_memory *memory,
                       enum aka_memory_notice notice, const char *file);

#endif
