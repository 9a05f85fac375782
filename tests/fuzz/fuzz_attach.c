/* SPDX-License-Identifier: Apache-2.0 */
/* Any file can pass for the state. A view is made only of one whose parts all
 * lie inside it. The input gives a size, then the file's first bytes. */
#include "fuzz.h"

#include "state/layout.h"

#define FILE_BYTES_MAX (1U << 20)

/* Chance would never hit on the size that a header claims, so the input says
 * by how much to exceed that. */
static size_t take_size(struct input *input)
{
    size_t excess = take(input, 2);
    struct aka_shape shape = {0};
    struct input rest = *input;

    take(&rest, 8); /* the magic number */
    take(&rest, 4); /* the layout */
    memcpy(&shape, rest.data,
           rest.size < sizeof shape ? rest.size : sizeof shape);
    return (aka_state_bytes(shape) + excess) % FILE_BYTES_MAX;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    size_t bytes = take_size(&input);
    struct aka_state state;
    void *memory = NULL;

    REQUIRE(posix_memalign(&memory, 64, bytes) == 0);
    memset(memory, 0, bytes);
    memcpy(memory, input.data, input.size < bytes ? input.size : bytes);
    if (aka_state_attach(&state, memory, bytes) == AKA_STATE_OK) {
        struct aka_group last;

        REQUIRE(state.shape.vhosts > 0 && state.shape.groups > 0);
        last = aka_group_at(&state, state.shape.groups - 1);
        REQUIRE((char *)(state.learned + state.shape.vhosts) <= state.groups);
        REQUIRE((char *)(last.records + state.shape.records)
                <= (char *)memory + bytes);
    }
    free(memory);
    return 0;
}
