#include "unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* SplitMix64. */
uint64_t unit_random(uint64_t *seed)
{
    uint64_t z = *seed += UINT64_C(0x9e3779b97f4a7c15);

    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

double unit_uniform(uint64_t *seed)
{
    return ((double)(unit_random(seed) >> 12) + 0.5) / 0x1p52;
}

double unit_lognormal(uint64_t *seed, double median, double sigma)
{
    double radius = sqrt(-2 * log(unit_uniform(seed)));

    return median * exp(sigma * radius * cos(2 * M_PI * unit_uniform(seed)));
}

struct aka_state unit_state(uint32_t slots, const struct aka_settings *settings,
                            aka_us ceiling_us)
{
    struct aka_shape shape = {.learners = 1, .pools = 1, .slots = slots};
    size_t bytes = aka_state_bytes(shape);
    void *memory = aligned_alloc(64, bytes);
    struct aka_state state;

    if (!memory) {
        abort();
    }
    memset(memory, 0, bytes);
    aka_state_init(&state, memory, shape, (uintptr_t)memory, UNIT_EPOCH_US);
    aka_learner_configure(state.learners, "test", settings, ceiling_us);
    return state;
}

void unit_state_free(const struct aka_state *state)
{
    free(state->header);
}

struct aka_settings unit_settings(enum aka_setting which, const char *value)
{
    struct aka_settings settings;
    struct aka_refusal refusal;

    aka_settings_init(&settings);
    assert_true(aka_settings_parse(&settings, which, value, &refusal));
    return settings;
}
