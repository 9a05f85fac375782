/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/buffer.h"

#include <httpd.h>

/* Half as much again is kept free, so that a trickle is not copied each time.
 */
static void make_room(struct aka_buffer *buffer, size_t more, int64_t *total)
{
    uint32_t size = buffer->length + buffer->length / 2 + (uint32_t)more;
    char *memory = ap_malloc(size);

    memcpy(memory, aka_buffer_bytes(buffer).text, buffer->length);
    free(buffer->memory);
    *total += (int64_t)size - buffer->size;
    *buffer = (struct aka_buffer){memory, 0, buffer->length, size};
}

void aka_buffer_append(struct aka_buffer *buffer, struct aka_str bytes,
                       int64_t *total)
{
    if (bytes.length == 0) {
        return;
    }
    if (buffer->start + buffer->length + bytes.length > buffer->size) {
        make_room(buffer, bytes.length, total);
    }
    memcpy(buffer->memory + buffer->start + buffer->length, bytes.text,
           bytes.length);
    buffer->length += (uint32_t)bytes.length;
}

void aka_buffer_drop(struct aka_buffer *buffer, size_t length, int64_t *total)
{
    buffer->start += (uint32_t)length;
    buffer->length -= (uint32_t)length;
    if (buffer->length == 0) {
        free(buffer->memory);
        *total -= buffer->size;
        *buffer = (struct aka_buffer){0};
    }
}
