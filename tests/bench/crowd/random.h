/* SPDX-License-Identifier: Apache-2.0 */
/* Seeded random numbers, and the distributions of the user model. */
#ifndef CROWD_RANDOM_H
#define CROWD_RANDOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rng {
    uint64_t state;
};

enum dist_shape {
    DIST_CONSTANT,
    DIST_UNIFORM,
    DIST_EXPONENTIAL,
    DIST_LOGNORMAL,
    DIST_PARETO
};

/* A distribution of durations, given in milliseconds. */
struct dist {
    enum dist_shape shape;
    double param[3];
};

/* The streams of one seed are independent of each other. */
struct rng rng_stream(uint64_t seed, uint64_t stream);

/* Uniform, and never 0 or 1. */
double rng_unit(struct rng *rng);

/* Uniform, with both ends included. */
int rng_between(struct rng *rng, int low, int high);

/* Exactly `count` finite numbers, none negative, with commas between them. */
bool parse_numbers(const char *text, double *numbers, size_t count);

bool dist_parse(const char *text, struct dist *dist);
int64_t dist_draw_us(const struct dist *dist, struct rng *rng);

#endif
