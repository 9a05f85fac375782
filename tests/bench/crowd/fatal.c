/* SPDX-License-Identifier: Apache-2.0 */
#include "fatal.h"

#include <err.h>
#include <stdlib.h>

void fatal(const char *what)
{
    err(EXIT_FAILURE, "%s", what);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);

    if (!memory) {
        fatal("calloc");
    }
    return memory;
}

void *make_room(void *array, size_t used, size_t *capacity, size_t size)
{
    if (used < *capacity) {
        return array;
    }
    *capacity = *capacity ? 2 * *capacity : 1024;

    void *grown = reallocarray(array, *capacity, size);
    if (!grown) {
        fatal("reallocarray");
    }
    return grown;
}
