/* SPDX-License-Identifier: Apache-2.0 */
/* The memory budget's part of the shared state. */
#ifndef AKA_STATE_MEMORY_H
#define AKA_STATE_MEMORY_H

#include "aka/memory.h"
#include "policy/memory.h"

/* One child at a time reviews the budget, and writes the results here. */
struct aka_memory_state {
    _Atomic uint32_t status;
    _Atomic uint32_t noticed; /* a bit for each enum aka_memory_notice */
    _Atomic aka_us reviewed_us;
    _Atomic aka_us short_us; /* when memory last was */
    _Atomic aka_us fat_us;   /* when a fat child was last told to retire */
    _Atomic aka_us left_us;  /* when a held child last exited */
    _Atomic int64_t budget_kb;
    _Atomic int64_t used_kb;
    _Atomic int64_t
        available_kb; /* under the tightest limit, reserve and all */
    struct aka_child_cost cost;
    struct aka_fit fit;
};

/* In a child's record. The reviewer sets the last two. */
enum aka_admission {
    AKA_ADMISSION_NONE,
    AKA_ADMISSION_WORKING,
    AKA_ADMISSION_RETIRING,
    AKA_ADMISSION_DISMISSED
};

struct aka_record;

enum aka_memory_role aka_memory_role_of(const struct aka_group *group,
                                        const struct aka_record *record);

/* A group's children. */
struct aka_memory_census {
    uint32_t working;
    uint32_t free;    /* of those */
    uint32_t serving; /* likewise */
    uint32_t held_back;
    struct aka_record *largest; /* of the working; NULL if there is none */
};

struct aka_memory_census aka_memory_census(const struct aka_group *group);

bool aka_memory_is_short(const struct aka_memory_state *shared, aka_us now_us);

#endif
