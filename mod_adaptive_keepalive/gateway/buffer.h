/* SPDX-License-Identifier: Apache-2.0 */
/* Bytes on their way. An empty buffer takes no memory. */
#ifndef AKA_GATEWAY_BUFFER_H
#define AKA_GATEWAY_BUFFER_H

#include "aka/str.h"

/* All zeroes is an empty one. */
struct aka_buffer {
    char *memory;
    uint32_t start;
    uint32_t length;
    uint32_t size;
};

/* `total` is kept up with the memory that the buffer takes. */
void aka_buffer_append(struct aka_buffer *buffer, struct aka_str bytes,
                       int64_t *total);
void aka_buffer_drop(struct aka_buffer *buffer, size_t length, int64_t *total);

static inline void aka_buffer_clear(struct aka_buffer *buffer, int64_t *total)
{
    aka_buffer_drop(buffer, buffer->length, total);
}

static inline struct aka_str aka_buffer_bytes(const struct aka_buffer *buffer)
{
    return (struct aka_str){
        buffer->memory ? buffer->memory + buffer->start : "", buffer->length};
}

#endif
