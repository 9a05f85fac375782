/* SPDX-License-Identifier: Apache-2.0 */
#include "state/layout.h"

/* Far above any real server, and low enough that no size overflows. */
#define VHOSTS_MAX 65536U
#define GROUPS_MAX 1024U
#define RECORDS_MAX (1U << 24)
#define BYTES_MAX (UINT64_C(1) << 30)

#define LINE_BYTES 64U
#define HEADER_BYTES                                                           \
    ((sizeof(struct aka_header) + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES)

static uint64_t group_bytes(struct aka_shape shape)
{
    return sizeof(struct aka_group_head)
           + (uint64_t)shape.records * sizeof(struct aka_worker_record);
}

size_t aka_state_bytes(struct aka_shape shape)
{
    const uint64_t vhost_bytes =
        sizeof(struct aka_vhost) + sizeof(struct aka_learned);
    uint64_t bytes;

    if (shape.vhosts - 1 >= VHOSTS_MAX || shape.groups - 1 >= GROUPS_MAX
        || shape.records - 1 >= RECORDS_MAX) {
        return 0;
    }
    bytes = HEADER_BYTES + shape.vhosts * vhost_bytes
            + shape.groups * group_bytes(shape);
    return bytes <= BYTES_MAX ? (size_t)bytes : 0;
}

static struct aka_state view_of(void *memory, struct aka_shape shape)
{
    struct aka_state state = {.header = memory, .shape = shape};

    state.vhosts = (struct aka_vhost *)((char *)memory + HEADER_BYTES);
    state.learned = (struct aka_learned *)(state.vhosts + shape.vhosts);
    state.groups = (char *)(state.learned + shape.vhosts);
    return state;
}

void aka_state_init(struct aka_state *state, void *memory,
                    struct aka_shape shape, aka_us now_us)
{
    struct aka_header *header = memory;

    header->magic = AKA_MAGIC;
    header->layout = AKA_LAYOUT;
    header->shape = shape;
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

uint32_t aka_state_layout(const void *memory)
{
    return ((const struct aka_header *)memory)->layout;
}

bool aka_state_exists(const struct aka_state *state)
{
    return state->header != NULL;
}

bool aka_state_fits(const struct aka_state *state, struct aka_shape need)
{
    return need.vhosts <= state->shape.vhosts
           && need.groups == state->shape.groups
           && need.records <= state->shape.records;
}

uint32_t aka_state_vhost_room(const struct aka_state *state)
{
    return state->shape.vhosts;
}

void aka_state_next_generation(const struct aka_state *state)
{
    AKA_ADD(&state->header->generation, 1);
}

void aka_state_describe(const struct aka_state *state, enum aka_variant variant,
                        enum aka_model model, uint32_t capacity)
{
    AKA_STORE(&state->header->variant, variant);
    AKA_STORE(&state->header->model, model);
    AKA_STORE(&state->header->capacity, capacity);
}

void aka_state_set_inactive(const struct aka_state *state,
                            enum aka_inactive reason)
{
    AKA_STORE(&state->header->inactive, reason);
}

enum aka_inactive aka_state_inactive(const struct aka_state *state)
{
    uint32_t reason = AKA_LOAD(&state->header->inactive);

    return reason <= AKA_INACTIVE_NO_WAIT ? (enum aka_inactive)reason
                                          : AKA_ACTIVE;
}

void aka_state_set_listening(const struct aka_state *state)
{
    AKA_STORE(&state->header->listening, 1);
}

bool aka_state_is_listening(const struct aka_state *state)
{
    return AKA_LOAD(&state->header->listening) != 0;
}

struct aka_group aka_group_at(const struct aka_state *state, uint32_t index)
{
    struct aka_group_head *head =
        (struct aka_group_head *)(state->groups
                                  + index * group_bytes(state->shape));

    return (struct aka_group){.state = state,
                              .head = head,
                              .records =
                                  (struct aka_worker_record *)(head + 1)};
}

/* The group that has this key, or else the one that was joined longest ago:
 * each restart may bring new listeners. */
static struct aka_group find_group(const struct aka_state *state, uint64_t key,
                                   uint64_t *found_key)
{
    struct aka_group oldest = {0};

    for (uint32_t i = 0; i < state->shape.groups; i++) {
        struct aka_group group = aka_group_at(state, i);
        uint64_t its_key = atomic_load(&group.head->key);

        if (i == 0 || its_key == key
            || AKA_LOAD(&group.head->joined_us)
                   < AKA_LOAD(&oldest.head->joined_us)) {
            oldest = group;
            *found_key = its_key;
        }
        if (its_key == key) {
            break;
        }
    }
    return oldest;
}

struct aka_group aka_group_join(const struct aka_state *state, uint64_t key,
                                uint32_t capacity, int32_t pid, aka_us now_us)
{
    uint32_t tries = state->shape.groups;
    struct aka_group group;
    uint64_t found_key = 0;

    do {
        group = find_group(state, key, &found_key);
        atomic_store(&group.head->joined_us, now_us);
    } while (!atomic_compare_exchange_strong(&group.head->key, &found_key, key)
             && --tries > 0);
    group.capacity = capacity;
    group.claim =
        (uint64_t)AKA_LOAD(&state->header->generation) << 32 | (uint32_t)pid;
    return group;
}
