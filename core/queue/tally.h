/* SPDX-License-Identifier: Apache-2.0 */
/* Counts by key, for a known number of keys. Those are hashes already. */
#ifndef AKA_QUEUE_TALLY_H
#define AKA_QUEUE_TALLY_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct aka_tally {
    uint32_t mask;
    struct aka_tally_entry {
        uint32_t key;
        uint32_t count; /* 0 if it is unused */
    } * entries;
};

/* `entries` is the caller's to free, and NULL if there is no memory. */
static inline struct aka_tally aka_tally_create(uint32_t keys)
{
    uint32_t size = 1;

    while (size < 2 * keys) {
        size *= 2;
    }
    return (struct aka_tally){size - 1,
                              calloc(size, sizeof(struct aka_tally_entry))};
}

static inline void aka_tally_clear(struct aka_tally *tally)
{
    memset(tally->entries, 0, (tally->mask + 1) * sizeof *tally->entries);
}

static inline struct aka_tally_entry *
aka_tally_find(const struct aka_tally *tally, uint32_t key)
{
    uint32_t i = key & tally->mask;

    while (tally->entries[i].count > 0 && tally->entries[i].key != key) {
        i = (i + 1) & tally->mask;
    }
    return &tally->entries[i];
}

static inline uint32_t aka_tally_of(const struct aka_tally *tally, uint32_t key)
{
    return aka_tally_find(tally, key)->count;
}

/* Returns the new count. */
static inline uint32_t aka_tally_add(struct aka_tally *tally, uint32_t key)
{
    struct aka_tally_entry *entry = aka_tally_find(tally, key);

    entry->key = key;
    return ++entry->count;
}

#endif
