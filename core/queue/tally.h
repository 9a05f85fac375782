/* SPDX-License-Identifier: Apache-2.0 */
/* Counts of running requests by key, for a known number of keys. Those are
 * hashes already. */
#ifndef AKA_QUEUE_TALLY_H
#define AKA_QUEUE_TALLY_H

#include <stdlib.h>

#include "aka/base.h"

struct aka_run_count {
    uint64_t key;
    uint64_t round; /* it is unused unless this is the tally's */
    aka_us hung_us; /* since when one of them is, or 0 */
    uint32_t running;
    uint32_t doubtful;
    uint32_t hung; /* of a route: requests. Of an application: routes */
};

struct aka_run_tally {
    struct aka_run_count *counts;
    uint64_t round; /* raising it empties the tally */
    uint32_t mask;
};

/* `counts` is the caller's to free, and NULL if there is no memory. */
static inline struct aka_run_tally aka_tally_create(uint32_t keys)
{
    uint32_t size = 1;

    while (size <= keys + keys / 2) {
        size *= 2;
    }
    return (struct aka_run_tally){calloc(size, sizeof(struct aka_run_count)), 1,
                                  size - 1};
}

static inline struct aka_run_count *
aka_tally_find(const struct aka_run_tally *tally, uint64_t key)
{
    uint32_t i = (uint32_t)key & tally->mask;

    while (tally->counts[i].round == tally->round
           && tally->counts[i].key != key) {
        i = (i + 1) & tally->mask;
    }
    return &tally->counts[i];
}

static inline struct aka_run_count
aka_tally_of(const struct aka_run_tally *tally, uint64_t key)
{
    const struct aka_run_count *count = aka_tally_find(tally, key);

    return count->round == tally->round ? *count : (struct aka_run_count){0};
}

static inline struct aka_run_count *aka_tally_add(struct aka_run_tally *tally,
                                                  uint64_t key)
{
    struct aka_run_count *count = aka_tally_find(tally, key);

    if (count->round != tally->round) {
        *count = (struct aka_run_count){.key = key, .round = tally->round};
    }
    count->running++;
    return count;
}

#endif
