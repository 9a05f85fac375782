/* SPDX-License-Identifier: Apache-2.0 */
/* Shared state that a child has written anything to. The state is far larger
 * than a useful input, so the input lists what to overwrite. */
#ifndef AKA_TESTS_DAMAGE_H
#define AKA_TESTS_DAMAGE_H

#include "fuzz.h"

#include "aka/state.h"

#define START_US (1000 * AKA_SECOND)

/* Sound state, in memory of the exact size. Free its header when done. */
static inline struct aka_state new_state(struct input *input,
                                         const struct aka_settings *settings)
{
    struct aka_shape shape;
    struct aka_state state;
    void *memory;

    shape.learners = 1 + (uint32_t)take(input, 1) % 3;
    shape.pools = 1 + (uint32_t)take(input, 1) % 3;
    shape.slots = 1 + (uint32_t)take(input, 1);
    memory = aligned_alloc(64, aka_state_bytes(shape));
    REQUIRE(memory != NULL);
    memset(memory, 0, aka_state_bytes(shape));
    aka_state_init(&state, memory, shape, 1, START_US);
    for (uint32_t i = 0; i < shape.learners; i++) {
        aka_learner_configure(&state.learners[i], "a", settings,
                              5 * AKA_SECOND);
    }
    return state;
}

/* Repeats eight bytes over a stretch that starts near one of the structs. */
static inline void damage(const struct aka_state *state, struct input *input)
{
    struct aka_learner *last = &state->learners[state->shape.learners - 1];
    struct aka_pool pool = aka_state_pool(state, 0);
    void *const landmarks[] = {
        state->header, state->learners,      last,
        &last->mode,   &last->reuse,         &last->knee,
        pool.head,     &pool.head->pressure, (void *)pool.sets,
        pool.slots,    &last->gaps,          (void *)last->history_timeout_ms};
    char *end = (char *)state->header + aka_state_bytes(state->shape);
    char *start = landmarks[take(input, 1) % AKA_COUNT_OF(landmarks)];
    size_t offset = 4 * take(input, 1);
    size_t length = (size_t)1 << take(input, 1) % 15;
    uint64_t value = take(input, 8);

    for (size_t i = 0; i < length && offset + i < (size_t)(end - start); i++) {
        start[offset + i] = (char)(value >> i % 8 * 8);
    }
}

#endif
