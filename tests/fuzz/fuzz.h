/* SPDX-License-Identifier: Apache-2.0 */
/* What every libFuzzer target here shares. */
#ifndef AKA_TESTS_FUZZ_H
#define AKA_TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aka/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert(), no flag can turn it off. */
#define REQUIRE(condition) require((condition), #condition, __LINE__)

static inline void require(bool holds, const char *condition, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d: not true: %s\n", line, condition);
        abort();
    }
}

struct input {
    const uint8_t *data;
    size_t size;
};

/* A little-endian number. Past the end of the input come zeroes. */
static inline uint64_t take(struct input *input, unsigned bytes)
{
    uint64_t number = 0;

    for (unsigned i = 0; i < bytes && input->size > 0; i++, input->size--) {
        number |= (uint64_t)*input->data++ << (8 * i);
    }
    return number;
}

#endif
