/* SPDX-License-Identifier: Apache-2.0 */
#include "state/census.h"

#include "state/layout.h"
#include "state/offer.h"

/* Up to this many records, counting costs too little to be worth a cache.
 * Beyond, a census stands for a time in proportion to what it cost. */
#define CACHED_FROM 512U
#define VALID_US_PER_RECORD 2

static void add(struct aka_census *census, unsigned count, uint32_t amount)
{
    census->counts[count] = (uint32_t)aka_min(
        (int64_t)census->counts[count] + amount, AKA_CENSUS_MAX);
}

static void add_record(struct aka_census *census, const struct aka_group *group,
                       const struct aka_record *record, uint64_t claim,
                       aka_us now_us)
{
    unsigned state = AKA_LOAD(&record->state) % AKA_WORKER_STATES;
    enum aka_offer offer = aka_offer_of(group, record, now_us);

    /* A child from before a restart will accept nobody. */
    if (state < AKA_WORKER_FREE || aka_claim_is_current(group, claim)) {
        add(census, state, AKA_LOAD(&record->threads));
    }
    if (offer != AKA_OFFER_NONE) {
        add(census,
            offer == AKA_OFFER_ROOM ? AKA_CENSUS_WITH_ROOM : AKA_CENSUS_OFFERS,
            1);
    }
    else if (atomic_load(&record->is_protected) || state == AKA_WORKER_SILENT) {
        add(census, AKA_CENSUS_PINNED, 1);
    }
    add(census, AKA_CENSUS_QUEUED, AKA_LOAD(&record->queued));
}

static void add_group(struct aka_census *census, const struct aka_group *group,
                      aka_us now_us)
{
    uint32_t used = aka_group_used(group);

    for (uint32_t i = 0; i < used; i++) {
        uint64_t claim = AKA_LOAD(&group->records[i].claim);

        if (claim != 0) {
            add_record(census, group, &group->records[i], claim, now_us);
        }
    }
}

struct aka_census aka_census_take(const struct aka_group *group, aka_us now_us)
{
    struct aka_census census = {{0}};

    add_group(&census, group, now_us);
    return census;
}

struct aka_census aka_census_of_server(const struct aka_state *state,
                                       aka_us now_us)
{
    struct aka_census census = {{0}};

    for (uint32_t i = 0; i < state->shape.groups; i++) {
        struct aka_group group = aka_group_at(state, i);

        add_group(&census, &group, now_us);
    }
    return census;
}

struct aka_census aka_census_recent(const struct aka_group *group,
                                    aka_us now_us)
{
    struct aka_census_cache *cache = &group->head->census;
    aka_us used = aka_group_used(group);
    struct aka_census census = {{0}};

    if (used < CACHED_FROM) {
        return aka_census_take(group, now_us);
    }
    if (aka_elect(&cache->taken_us, used * VALID_US_PER_RECORD, now_us)) {
        census = aka_census_take(group, now_us);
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
    return (uint32_t)aka_min(occupied, AKA_CENSUS_MAX);
}
