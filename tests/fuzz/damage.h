/* SPDX-License-Identifier: Apache-2.0 */
/* Shared state that a child has written anything to. The state is far larger
 * than a useful input, so the input lists what to overwrite. */
#ifndef AKA_TESTS_DAMAGE_H
#define AKA_TESTS_DAMAGE_H

#include "fuzz.h"

#include "state/layout.h"

#define START_US (1000 * AKA_SECOND)
#define VHOSTS_MAX 3U

/* Sound state, in memory of the exact size. Free its header when done. */
static inline struct aka_state new_state(struct input *input,
                                         const struct aka_settings *settings)
{
    struct aka_vhost_entry entries[VHOSTS_MAX];
    uint32_t places[VHOSTS_MAX];
    bool taken[VHOSTS_MAX] = {false};
    struct aka_shape shape;
    struct aka_state state;
    void *memory;

    shape.vhosts = 1 + (uint32_t)take(input, 1) % VHOSTS_MAX;
    shape.groups = 1 + (uint32_t)take(input, 1) % 3;
    /* Mostly few, for speed, or else so many that a census is cached. */
    shape.records = (uint32_t)take(input, 1);
    shape.records = shape.records == 200 ? 600 : 1 + shape.records % 16;
    memory = aligned_alloc(64, aka_state_bytes(shape));
    REQUIRE(memory != NULL);
    memset(memory, 0, aka_state_bytes(shape));
    aka_state_init(&state, memory, shape, START_US);
    for (uint32_t i = 0; i < VHOSTS_MAX; i++) {
        entries[i] =
            (struct aka_vhost_entry){"a", settings, 5 * AKA_SECOND, &places[i]};
    }
    aka_state_place_vhosts(&state, entries, shape.vhosts, taken);
    return state;
}

/* Repeats eight bytes over a stretch that starts near one of the structs. */
static inline void damage(const struct aka_state *state, struct input *input)
{
    struct aka_header *header = state->header;
    struct aka_vhost *vhost = &state->vhosts[state->shape.vhosts - 1];
    struct aka_learned *learned = &state->learned[state->shape.vhosts - 1];
    struct aka_group group = aka_group_at(state, 0);
    void *const landmarks[] = {header,
                               state->vhosts,
                               vhost,
                               &vhost->mode,
                               &learned->waits,
                               &learned->knee,
                               group.head,
                               &group.head->pressure,
                               &group.head->census,
                               group.records,
                               &learned->gaps,
                               &header->history.last,
                               &header->gateway.rows,
                               &header->gateway.waiting,
                               &header->gateway.reasons,
                               &header->notes,
                               &group.records->request,
                               &header->memory,
                               &header->history.incidents};
    char *end = (char *)header + aka_state_bytes(state->shape);
    char *start = landmarks[take(input, 1) % AKA_COUNT_OF(landmarks)];
    size_t offset = 4 * take(input, 1);
    size_t length = (size_t)1 << take(input, 1) % 15;
    uint64_t value = take(input, 8);

    for (size_t i = 0; i < length && offset + i < (size_t)(end - start); i++) {
        start[offset + i] = (char)(value >> i % 8 * 8);
    }
}

#endif
