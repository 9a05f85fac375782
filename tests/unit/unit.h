/* SPDX-License-Identifier: Apache-2.0 */
/* What the unit tests share: cmocka, seeded randomness and a private state. */
#ifndef AKA_UNIT_H
#define AKA_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "aka/connection.h"
#include "state/layout.h"

#define UNIT_BROWSER                                                           \
    (AKA_TRAIT_SAFE_METHOD | AKA_TRAIT_KEEP_ALIVE | AKA_TRAIT_BROWSER_AGENT)
#define UNIT_SCRIPT AKA_TRAIT_SAFE_METHOD

/* The fake clock starts here, since 0 means "never set". */
#define UNIT_EPOCH_US (1000 * AKA_SECOND)

uint64_t unit_random(uint64_t *seed);

/* Uniform, above 0 and below 1. */
double unit_uniform(uint64_t *seed);
double unit_lognormal(uint64_t *seed, double median, double sigma);

/* State on the heap, with one group and the main server configured. */
struct aka_state unit_state(uint32_t records,
                            const struct aka_settings *settings,
                            aka_us ceiling_us);
void unit_configure(const struct aka_state *state,
                    const struct aka_settings *settings, aka_us ceiling_us);
void unit_state_free(const struct aka_state *state);

/* The default settings with one changed, which must be accepted. */
struct aka_settings unit_settings(enum aka_setting which, const char *value);

#endif
