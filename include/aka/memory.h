/* SPDX-License-Identifier: Apache-2.0 */
/* The memory budget of prefork's children.
 *
 * A child that does not fit is held back before it takes its first connection.
 * One that has worked is never held back, since it would keep its memory. It
 * retires instead. */
#ifndef AKA_MEMORY_H
#define AKA_MEMORY_H

#include "aka/runtime/process.h"

/* Whether the budget applies, and if not, why. */
enum aka_memory_status {
    AKA_MEMORY_NOT_PREFORK,  /* also the shim */
    AKA_MEMORY_CHANGES_USER, /* mpm_itk or mod_ruid2 */
    AKA_MEMORY_OFF,
    AKA_MEMORY_UNREADABLE,
    AKA_MEMORY_OBSERVING, /* it measures, and holds nobody back */
    AKA_MEMORY_ON,
    AKA_MEMORY_STATUSES
};

/* For reports. The figures are 0 unless it is observing or on. */
struct aka_memory_report {
    enum aka_memory_status status;
    uint64_t budget_bytes;
    uint64_t used_bytes;
    uint64_t child_bytes;  /* a busy child's peak; 0 until it is measured */
    uint32_t children_fit; /* may be above MaxRequestWorkers */
    uint32_t held_back;
    bool is_short; /* of memory rather than of workers, in the last seconds */
};

/* It writes nothing to the state. */
struct aka_memory_report aka_memory_report(const struct aka_state *state,
                                           aka_us now_us);

/* Call in the parent, for each configuration. */
void aka_memory_describe(const struct aka_state *state,
                         enum aka_memory_status status);

/* Each is given once for each configuration, in the whole server. */
enum aka_memory_notice {
    AKA_MEMORY_NOTICE_UNREADABLE, /* comes with the file's name */
    AKA_MEMORY_NOTICE_TOO_SMALL,  /* for the children that always work */
    AKA_MEMORY_NOTICE_SHORT,
    AKA_MEMORY_NOTICE_STALL
};

struct aka_memory_options {
    const struct aka_process *process;
    struct aka_worker *worker;
    struct aka_budget budget;
    bool is_enforced;
    uint32_t groups;           /* that share the budget */
    bool (*is_outdated)(void); /* by a restart, as the server itself knows */
    void (*notify)(enum aka_memory_notice notice, const char *file);

    /* Wakes a child that waits for a connection, so that it exits. The number
     * comes from shared memory, and must be checked. */
    void (*dismiss)(int32_t pid);
};

/* Made in the parent, and each child goes on with its copy. NULL if there is no
 * memory for it. */
struct aka_memory *aka_memory_create(const struct aka_memory_options *options);
void aka_memory_destroy(struct aka_memory *memory);

/* Call in a child before it changes its user. */
void aka_memory_prepare(struct aka_memory *memory);

/* Returns 0 once the child may work. Until then its record shows it held back,
 * and the result is how long to wait before asking again. */
aka_us aka_memory_admit(struct aka_memory *memory, aka_us now_us);

/* Of the held children that all see a reason for one to exit, true for one. */
bool aka_memory_elect_leaver(const struct aka_memory *memory, aka_us now_us);

void aka_memory_finish_request(struct aka_memory *memory, aka_us busy_us,
                               aka_us now_us);

/* It can become true at any time, by another child's decision. */
bool aka_memory_must_retire(const struct aka_memory *memory);

#endif
