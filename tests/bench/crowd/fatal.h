/* SPDX-License-Identifier: Apache-2.0 */
/* Errors that would make the result meaningless, so that the crowd must not go
 * on. */
#ifndef CROWD_FATAL_H
#define CROWD_FATAL_H

#include <stddef.h>

/* Prints `what` with errno's text. */
_Noreturn void fatal(const char *what);

/* Zeroed memory, never NULL. */
void *allocate(size_t count, size_t size);

/* Grows `array` where needed, so that it has room for one more than `used`
 * elements. */
void *make_room(void *array, size_t used, size_t *capacity, size_t size);

#endif
