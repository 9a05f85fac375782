/* SPDX-License-Identifier: Apache-2.0 */
#include "state/census.h"

#include "policy/announce.h"
#include "state/layout.h"

/* Up to this many records, counting costs too little to be worth a cache.
 * Beyond, a census stands for a time in proportion to what it cost. */
#define CACHED_FROM 512U
#define VALID_US_PER_RECORD 2

static void add(struct aka_census *census, unsigned count, uint32_t amount)
{
    census->counts[count] =
        aka_bounded_count((int64_t)census->counts[count] + amount);
}

static void add_record(struct aka_census *census,
                       const struct aka_worker_record *record)
{
    unsigned state = AKA_LOAD(&record->state) % AKA_WORKER_STATES;
    unsigned quota = atomic_load(&record->quota);

    add(census, state, AKA_LOAD(&record->threads));
    add(census, AKA_CENSUS_RECLAIMABLE, AKA_LOAD(&record->idle_since_us) != 0);
    add(census, AKA_CENSUS_PROTECTED,
        quota != AKA_QUOTA_NONE || state == AKA_WORKER_SILENT);
    add(census, AKA_CENSUS_PAUSING, quota == AKA_QUOTA_PAUSING);
    add(census, AKA_CENSUS_WITH_ROOM, AKA_LOAD(&record->has_room) != 0);
    add(census, AKA_CENSUS_QUEUED, AKA_LOAD(&record->queued));
}

static void add_group(struct aka_census *census, const struct aka_group *group)
{
    for (uint32_t i = 0, used = aka_group_used(group); i < used; i++) {
        if (AKA_LOAD(&group->records[i].claim) != 0) {
            add_record(census, &group->records[i]);
        }
    }
}

struct aka_census aka_census_of_server(const struct aka_state *state)
{
    struct aka_census census = {{0}};

    for (uint32_t i = 0; i < state->shape.groups; i++) {
        struct aka_group group = aka_group_at(state, i);

        add_group(&census, &group);
    }
    return census;
}

static struct aka_census recent(const struct aka_group *group, aka_us now_us)
{
    struct aka_census_cache *cache = &group->head->census;
    aka_us used = aka_group_used(group);
    struct aka_census census = {{0}};

    if (used < CACHED_FROM) {
        add_group(&census, group);
        return census;
    }
    if (aka_elect(&cache->taken_us, used * VALID_US_PER_RECORD, now_us)) {
        add_group(&census, group);
        for (unsigned i = 0; i < AKA_CENSUS_COUNTS; i++) {
            AKA_STORE(&cache->counts[i], census.counts[i]);
        }
        return census;
    }
    for (unsigned i = 0; i < AKA_CENSUS_COUNTS; i++) {
        add(&census, i, AKA_LOAD(&cache->counts[i]));
    }
    return census;
}

uint32_t aka_census_occupied(const struct aka_census *census)
{
    int64_t occupied = 0;

    for (unsigned state = 0; state < AKA_WORKER_FREE; state++) {
        occupied += census->counts[state];
    }
    return aka_bounded_count(occupied);
}

uint32_t aka_census_rank(const struct aka_group *group, aka_us idle_since_us)
{
    uint32_t used = aka_group_used(group);
    uint32_t rank = 0;

    for (uint32_t i = 0; i < used && rank < AKA_RANK_MAX; i++) {
        aka_us other_us = AKA_LOAD(&group->records[i].idle_since_us);

        rank += other_us != 0 && other_us < idle_since_us;
    }
    return rank;
}

struct aka_load aka_load_of(const struct aka_group *group, uint32_t backlog,
                            aka_us now_us)
{
    struct aka_census census = recent(group, now_us);

    return (struct aka_load){
        .capacity = group->capacity,
        .occupied = aka_census_occupied(&census),
        .serving = census.counts[AKA_WORKER_SERVING],
        .reclaimable = census.counts[AKA_CENSUS_RECLAIMABLE],
        .protected = census.counts[AKA_CENSUS_PROTECTED],
        .pausing = census.counts[AKA_CENSUS_PAUSING],
        .free = census.counts[AKA_WORKER_FREE],
        .with_room = census.counts[AKA_CENSUS_WITH_ROOM],
        .waiting = backlog + census.counts[AKA_CENSUS_QUEUED],
    };
}
