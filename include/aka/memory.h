/* SPDX-License-Identifier: Apache-2.0 */
/* What reports see of the memory budget, which the queue keeps. */
#ifndef AKA_MEMORY_H
#define AKA_MEMORY_H

#include "aka/base.h"

struct aka_state;

/* Whether the budget applies, and if not, why. */
enum aka_memory_status {
    AKA_MEMORY_NOT_PREFORK,  /* also the shim */
    AKA_MEMORY_CHANGES_USER, /* mpm_itk */
    AKA_MEMORY_OFF,
    AKA_MEMORY_UNREADABLE,
    AKA_MEMORY_NO_GATEWAY,
    AKA_MEMORY_ON,
    AKA_MEMORY_STATUSES
};

/* The figures are 0 unless it is on. */
struct aka_memory_report {
    enum aka_memory_status status;
    uint64_t budget_bytes;
    uint64_t used_bytes;
    uint64_t excess_bytes; /* the most over the budget in the last minute */
    uint64_t child_bytes;  /* a busy child's peak; 0 until it is measured */
    uint32_t children_fit; /* of that size; may be above MaxRequestWorkers */
    bool is_short;         /* a request did not fit in the last seconds */
};

/* It writes nothing to the state. */
struct aka_memory_report aka_memory_report(const struct aka_state *state,
                                           aka_us now_us);

/* Call in the parent, for each configuration. */
void aka_memory_describe(const struct aka_state *state,
                         enum aka_memory_status status);

/* Call in each gateway. It works out the excess and the children that fit. */
void aka_memory_publish(const struct aka_state *state,
                        const struct aka_memory_report *report, aka_us now_us);

#endif
