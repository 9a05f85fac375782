/* SPDX-License-Identifier: Apache-2.0 */
/* Counts of what a group's workers are doing. They are made afresh from the
 * records, so no process that dies can leave one wrong. */
#ifndef AKA_CENSUS_H
#define AKA_CENSUS_H

#include "aka/state/worker.h"
#include "policy/pressure.h"

/* No count is larger, whatever the records hold. */
#define AKA_CENSUS_MAX (1U << 24)

static inline uint32_t aka_bounded_count(int64_t count)
{
    return (uint32_t)aka_min(count, AKA_CENSUS_MAX);
}

/* The first counts are by enum aka_worker_state. */
enum aka_census_count {
    AKA_CENSUS_RECLAIMABLE = AKA_WORKER_STATES,
    AKA_CENSUS_PROTECTED, /* kept by a protected client, or a silent one */
    AKA_CENSUS_PAUSING,
    AKA_CENSUS_WITH_ROOM,
    AKA_CENSUS_QUEUED,
    AKA_CENSUS_COUNTS
};

struct aka_census {
    uint32_t counts[AKA_CENSUS_COUNTS];
};

/* Shared. */
struct aka_census_cache {
    _Atomic aka_us taken_us;
    _Atomic uint32_t counts[AKA_CENSUS_COUNTS];
};

/* Reads every record in use, and writes nothing. */
struct aka_census aka_census_of_server(const struct aka_state *state);

/* For decisions. In a large group it may be some milliseconds old. */
struct aka_load aka_load_of(const struct aka_group *group, uint32_t backlog,
                            aka_us now_us);

/* How many reclaimable workers have been idle longer, up to AKA_RANK_MAX. */
uint32_t aka_census_rank(const struct aka_group *group, aka_us idle_since_us);

/* The workers that have a connection. */
uint32_t aka_census_occupied(const struct aka_census *census);

#endif
