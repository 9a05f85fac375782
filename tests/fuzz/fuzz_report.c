/* SPDX-License-Identifier: Apache-2.0 */
/* akactl runs as root and reads state that any child may have written. It must
 * stay inside it, and pass on nothing that a terminal would act on. */
#include "damage.h"

#include "tests/unit/render_text.h"

static void check_text(void *context, const char *text, size_t length)
{
    *(size_t *)context += length;
    for (size_t i = 0; i < length; i++) {
        if (text[i] != '\n' && (text[i] < ' ' || text[i] > '~')) {
            fprintf(stderr, "not printable: %.*s\n", (int)length, text);
            abort();
        }
    }
}

static void report(const struct aka_state *state, size_t format, aka_us now_us)
{
    static aka_render_fn *const renderers[] = {
        aka_render_json,  aka_render_prometheus, aka_render_auto,
        aka_render_html,  aka_render_section,    render_text,
        aka_render_index, aka_render_top_json};
    struct aka_snapshot *snapshot = malloc(aka_snapshot_bytes(state));
    size_t written = 0;

    REQUIRE(snapshot != NULL);
    aka_snapshot_take(snapshot, state, AKA_VARIANT_SHIM,
                      &(struct aka_observation){.backlog = format / 8 % 2},
                      now_us);
    REQUIRE(snapshot->vhost_count - 1 < state->shape.vhosts);
    REQUIRE(snapshot->history.workers.in_state[AKA_WORKER_IDLE]
            <= snapshot->history.workers.occupied);
    renderers[format % AKA_COUNT_OF(renderers)](
        &(struct aka_writer){check_text, &written}, snapshot);
    REQUIRE(written > 0);
    free(snapshot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    size_t format = take(&input, 1);
    aka_us now_us = START_US + (aka_us)take(&input, 1) * AKA_SECOND;
    struct aka_settings settings;
    struct aka_state made;
    struct aka_state found;

    aka_settings_init(&settings);
    made = new_state(&input, &settings);
    while (input.size > 0) {
        damage(&made, &input);
    }
    if (aka_state_attach(&found, made.header, aka_state_bytes(made.shape))
        == AKA_STATE_OK) {
        report(&found, format, now_us);
    }
    free(made.header);
    return 0;
}
