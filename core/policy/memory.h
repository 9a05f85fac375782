/* SPDX-License-Identifier: Apache-2.0 */
/* How many prefork children fit in memory, from what their requests cost. */
#ifndef AKA_POLICY_MEMORY_H
#define AKA_POLICY_MEMORY_H

#include "aka/base.h"

#define AKA_MB_IN_KB ((int64_t)1024)

/* No size is larger, so that sums and squares cannot overflow. */
#define AKA_MEMORY_MAX_KB ((int64_t)INT32_MAX)

/* So many children work whatever the budget. */
#define AKA_LEAST_CHILDREN 3U

/* What a child is taken to cost until enough requests have been measured. */
#define AKA_PRIOR_COST_KB (64 * AKA_MB_IN_KB)
#define AKA_PRIOR_SAMPLES 8U

/* The peak size of a child during a request, as an EWMA over working time. That
 * makes it the size to expect of a busy child, and a rare, large request shows
 * in the variance. Shared: where two children race, a sample is lost. */
struct aka_child_cost {
    _Atomic int64_t mean_bytes;
    _Atomic int64_t variance; /* in kB squared */
    _Atomic aka_us weight_us; /* the working time that stands behind both */
    _Atomic aka_us learned_us;
    _Atomic uint32_t samples; /* up to AKA_PRIOR_SAMPLES */
};

/* A child reached `peak_kb` in `busy_us` of work. Cheap requests outweigh dear
 * ones slowly, unless memory `is_short`: until then, caution costs nothing. */
void aka_child_cost_learn(struct aka_child_cost *cost, int64_t peak_kb,
                          aka_us busy_us, bool is_short, aka_us now_us);

/* Starts over if the figures cannot be true of a machine of this size. */
void aka_child_cost_check(struct aka_child_cost *cost, int64_t total_kb);

/* 0 until something has been measured. */
int64_t aka_child_cost_kb(const struct aka_child_cost *cost);

/* What each child is counted at: the same, or the prior. */
int64_t aka_child_cost_assumed_kb(const struct aka_child_cost *cost);

/* The budget under one limit: what the children have now and what is still
 * available, less a reserve. */
int64_t aka_memory_auto_kb(int64_t total_kb, int64_t available_kb,
                           int64_t children_kb);

enum aka_memory_role {
    AKA_MEMORY_WORKING,
    AKA_MEMORY_HELD_BACK,
    AKA_MEMORY_LEAVING /* retiring, or from before a restart */
};

/* The children as they are now. Start from zeroes, and add each. */
struct aka_memory_use {
    uint32_t working;
    int64_t kb[AKA_MEMORY_LEAVING + 1]; /* by role */
    int64_t excess_kb; /* of working children, beyond the cost of each */
};

void aka_memory_use_add(struct aka_memory_use *use,
                        const struct aka_child_cost *cost,
                        enum aka_memory_role role, int64_t size_kb);
int64_t aka_memory_use_kb(const struct aka_memory_use *use);

/* How many children fit. The number stays put while it is between two bounds,
 * and moves only if two updates in a row agree. Shared, with one writer. */
struct aka_fit {
    _Atomic uint32_t children;
    _Atomic uint32_t low;
    _Atomic uint32_t high;
    _Atomic aka_us updated_us;
    _Atomic aka_us changed_us;
    _Atomic aka_us cut_us; /* it last fell below the children at work */
};

void aka_fit_update(struct aka_fit *fit, const struct aka_child_cost *cost,
                    const struct aka_memory_use *use, int64_t budget_kb,
                    aka_us now_us);

/* Whether a child of this size, between requests, should make way for a fresh
 * one. `fresh_kb` is what that would take. */
bool aka_memory_is_fat(const struct aka_child_cost *cost,
                       const struct aka_memory_use *use, int64_t budget_kb,
                       int64_t size_kb, int64_t fresh_kb);

/* Requests may be waiting for one that is still in the listen queue, as when a
 * site calls itself. Then the only way on is to admit children that do not
 * fit. Shared. */
struct aka_stall {
    _Atomic aka_us finished_us; /* a request last did */
    _Atomic aka_us raised_us;
    _Atomic uint32_t least;
};

void aka_stall_note_finished(struct aka_stall *stall, aka_us now_us);

/* Requests that are merely slow look the same. So the more harm another child
 * could do, the longer it takes. */
enum aka_stall_risk {
    AKA_STALL_FITS, /* children are taken by connections, not by requests */
    AKA_STALL_OVERDRAWS, /* the budget */
    AKA_STALL_HARMS      /* they are short of CPU, or memory would run out */
};

/* Newcomers have found `working` children busy for `waited_us`. True if that
 * has raised the least pool by one. */
bool aka_stall_check(struct aka_stall *stall, uint32_t working,
                     aka_us waited_us, enum aka_stall_risk risk, aka_us now_us);

/* How many children work whatever the budget. */
uint32_t aka_stall_least(const struct aka_stall *stall, aka_us now_us);

#endif
