#include "aka/state.h"

/* Far above any real server, and low enough that no size overflows. */
#define LEARNERS_MAX 65536U
#define POOLS_MAX 1024U
#define SLOTS_MAX (1U << 24)
#define BYTES_MAX (UINT64_C(1) << 30)

static size_t header_bytes(void)
{
    const size_t line = _Alignof(struct aka_learner);

    return (sizeof(struct aka_header) + line - 1) / line * line;
}

size_t aka_state_bytes(struct aka_shape shape)
{
    uint64_t bytes;

    if (shape.learners - 1 >= LEARNERS_MAX || shape.pools - 1 >= POOLS_MAX
        || shape.slots - 1 >= SLOTS_MAX) {
        return 0;
    }
    bytes = header_bytes()
            + (uint64_t)shape.learners * sizeof(struct aka_learner)
            + (uint64_t)shape.pools * aka_pool_bytes(shape.slots);
    return bytes <= BYTES_MAX ? (size_t)bytes : 0;
}

static struct aka_state view_of(void *memory, struct aka_shape shape)
{
    struct aka_header *header = memory;
    struct aka_learner *learners =
        (struct aka_learner *)((char *)memory + header_bytes());

    return (struct aka_state){
        .header = header,
        .learners = learners,
        .pools = (char *)(learners + shape.learners),
        .shape = shape,
        .id = header->id,
    };
}

void aka_state_init(struct aka_state *state, void *memory,
                    struct aka_shape shape, uint64_t id, aka_us now_us)
{
    struct aka_header *header = memory;

    header->magic = AKA_MAGIC;
    header->layout = AKA_LAYOUT;
    header->shape = shape;
    header->id = id;
    header->created_us = now_us;
    *state = view_of(memory, shape);
}

enum aka_state_check aka_state_attach(struct aka_state *state, void *memory,
                                      size_t bytes)
{
    const volatile struct aka_header *header = memory;
    struct aka_shape shape;

    if (bytes < offsetof(struct aka_header, shape)
        || header->magic != AKA_MAGIC) {
        return AKA_STATE_FOREIGN;
    }
    if (header->layout != AKA_LAYOUT) {
        return AKA_STATE_OTHER_LAYOUT;
    }
    if (bytes < sizeof *header) {
        return AKA_STATE_DAMAGED;
    }
    shape = header->shape; /* read once: it may change under us */
    if (aka_state_bytes(shape) != bytes) {
        return AKA_STATE_DAMAGED;
    }
    *state = view_of(memory, shape);
    return AKA_STATE_OK;
}

struct aka_pool aka_state_pool(const struct aka_state *state, uint32_t index)
{
    uint32_t slots = state->shape.slots;

    return aka_pool_at(state->pools + index * aka_pool_bytes(slots), slots);
}

/* A graceful restart may bring new listeners, so a pool that has emptied can
 * be given to another key. Should its old users come back, they move on. */
struct aka_pool aka_state_join(const struct aka_state *state, uint64_t key)
{
    uint32_t count = state->shape.pools;
    uint32_t home = (uint32_t)(key % count);

    for (unsigned pass = 0; pass < 3 && count > 1; pass++) {
        for (uint32_t i = 0; i < count; i++) {
            struct aka_pool pool = aka_state_pool(state, (home + i) % count);
            uint64_t found = atomic_load(&pool.head->key);
            bool vacant =
                (pass == 1 && found == 0)
                || (pass == 2 && aka_pool_count(&pool, AKA_SET_TAKEN) == 0);

            if ((vacant
                 && atomic_compare_exchange_strong(&pool.head->key, &found,
                                                   key))
                || found == key) {
                return pool;
            }
        }
    }
    return aka_state_pool(state, home);
}

void aka_state_chronicle(const struct aka_state *state, aka_us now_us)
{
    uint32_t step = (uint32_t)(now_us / AKA_HISTORY_STEP_US);
    uint32_t index = step % AKA_HISTORY_POINTS;
    struct aka_history_point *point = &state->header->history[index];
    uint32_t occupied = 0;
    uint32_t idle = 0;

    if (AKA_LOAD(&point->step) == step) {
        return;
    }
    for (uint32_t i = 0; i < state->shape.pools; i++) {
        struct aka_pool pool = aka_state_pool(state, i);

        occupied += aka_pool_load(&pool, 0, 0).occupied;
        idle += aka_pool_count_idle(&pool);
    }
    for (uint32_t i = 0; i < state->shape.learners; i++) {
        struct aka_learner *learner = &state->learners[i];

        if (AKA_LOAD(&learner->in_use)) {
            AKA_STORE(&learner->history_timeout_ms[index],
                      (uint32_t)(aka_learner_reported_us(learner) / AKA_MS));
        }
    }
    AKA_STORE(&point->occupied, occupied);
    AKA_STORE(&point->idle, idle);
    atomic_store(&point->step, step);
}
