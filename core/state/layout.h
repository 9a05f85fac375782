/* SPDX-License-Identifier: Apache-2.0 */
/* The shared memory: a header, the virtual hosts, what each has learned, and
 * then the groups, each with its workers' records. */
#ifndef AKA_LAYOUT_H
#define AKA_LAYOUT_H

#include "aka/state/worker.h"
#include "policy/pressure.h"
#include "state/census.h"
#include "state/gateway_report.h"
#include "state/history.h"
#include "state/memory.h"
#include "state/notes.h"
#include "state/vhost.h"

#define AKA_MAGIC UINT64_C(0x4554415453414b41) /* "AKASTATE" */

#define AKA_EXPIRED_ENTRIES 8192U

/* The magic number and the layout version keep their places for ever.
 * NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct aka_header {
    uint64_t magic;
    uint32_t layout;
    struct aka_shape shape;
    aka_us created_us;
    _Atomic uint32_t generation;
    _Atomic uint32_t variant;
    _Atomic uint32_t model;
    _Atomic uint32_t inactive;
    _Atomic uint32_t listening;
    _Atomic uint32_t capacity;
    struct aka_gateway_state gateway;
    struct aka_history history;
    struct aka_notes notes;
    struct aka_memory_state memory;
    _Atomic uint64_t expired[AKA_EXPIRED_ENTRIES]; /* see runtime/returns.h */
};

/* Each has its cache lines to itself, so a request writes to no other's. */
struct aka_worker_record {
    _Alignas(64) _Atomic uint64_t claim; /* generation and pid; 0: vacant */
    _Atomic uint8_t state;               /* enum aka_worker_state */
    _Atomic uint8_t quota;               /* enum aka_quota */
    _Atomic uint8_t has_room;            /* for more connections, on event */
    _Atomic uint32_t
        threads; /* in that state: 1, unless it is event's or borrowed */
    _Atomic uint32_t queued;
    _Atomic aka_us idle_since_us;   /* 0 unless it is reclaimable */
    struct aka_shared_note request; /* that it is running, if any */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct aka_group_head {
    _Atomic uint64_t key; /* names the listeners */
    _Atomic aka_us joined_us;
    _Atomic uint32_t used; /* no record from here on was ever taken */
    _Atomic uint32_t last_released;
    _Atomic uint32_t sweep_cursor;
    struct aka_census_cache census;
    struct aka_pressure pressure;
};

/* A view for reading, with no claim of its own. */
struct aka_group aka_group_at(const struct aka_state *state, uint32_t index);

static inline uint32_t aka_group_used(const struct aka_group *group)
{
    return (uint32_t)aka_min(AKA_LOAD(&group->head->used),
                             group->state->shape.records);
}

static inline int32_t aka_claim_pid(uint64_t claim)
{
    return (int32_t)(uint32_t)claim;
}

/* NULL unless the worker has a record, and it is still the worker's. */
static inline struct aka_worker_record *
aka_record_of(const struct aka_worker *worker)
{
    return worker && worker->record
                   && AKA_LOAD(&worker->record->claim) == worker->group->claim
               ? worker->record
               : NULL;
}

typedef bool aka_alive_fn(int32_t pid);

/* Vacates those of the next `count` records whose process has died. */
void aka_group_sweep(const struct aka_group *group, uint32_t count,
                     aka_alive_fn *is_alive);

#endif
