/* SPDX-License-Identifier: Apache-2.0 */
#include "random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DAY_MS 86400e3

/* SplitMix64. */
static uint64_t next(struct rng *rng)
{
    rng->state += 0x9e3779b97f4a7c15U;

    uint64_t z = rng->state;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

struct rng rng_stream(uint64_t seed, uint64_t stream)
{
    struct rng rng = {seed};

    rng.state = next(&rng) ^ stream;
    rng.state = next(&rng);
    return rng;
}

double rng_unit(struct rng *rng)
{
    return ((double)(next(rng) >> 12) + 0.5) * 0x1p-52;
}

int rng_between(struct rng *rng, int low, int high)
{
    return low + (int)(rng_unit(rng) * (high - low + 1));
}

static double normal(struct rng *rng)
{
    double radius = sqrt(-2 * log(rng_unit(rng)));

    return radius * cos(2 * M_PI * rng_unit(rng));
}

bool parse_numbers(const char *text, double *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *end;

        numbers[i] = strtod(text, &end);
        if (end == text || !isfinite(numbers[i]) || numbers[i] < 0
            || *end != (i + 1 < count ? ',' : '\0')) {
            return false;
        }
        text = end + 1;
    }
    return true;
}

bool dist_parse(const char *text, struct dist *dist)
{
    static const struct {
        const char *prefix;
        enum dist_shape shape;
        size_t params;
    } forms[] = {
        {"uniform:", DIST_UNIFORM, 2},
        {"exponential:", DIST_EXPONENTIAL, 1},
        {"lognormal:", DIST_LOGNORMAL, 2},
        {"pareto:", DIST_PARETO, 3},
    };

    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        size_t length = strlen(forms[i].prefix);

        if (strncmp(text, forms[i].prefix, length) == 0) {
            dist->shape = forms[i].shape;
            return parse_numbers(text + length, dist->param, forms[i].params)
                   && (dist->shape != DIST_PARETO || dist->param[1] > 0);
        }
    }
    dist->shape = DIST_CONSTANT;
    return parse_numbers(text, dist->param, 1);
}

static double draw_ms(const struct dist *dist, struct rng *rng)
{
    const double *param = dist->param;

    switch (dist->shape) {
    case DIST_UNIFORM:
        return param[0] + (param[1] - param[0]) * rng_unit(rng);
    case DIST_EXPONENTIAL:
        return -param[0] * log(rng_unit(rng));
    case DIST_LOGNORMAL:
        return param[0] * exp(param[1] * normal(rng));
    case DIST_PARETO:
        return fmin(param[0] * pow(rng_unit(rng), -1 / param[1]), param[2]);
    case DIST_CONSTANT:
        break;
    }
    return param[0];
}

int64_t dist_draw_us(const struct dist *dist, struct rng *rng)
{
    return (int64_t)(fmin(draw_ms(dist, rng), DAY_MS) * 1000);
}
