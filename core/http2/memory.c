/* SPDX-License-Identifier: Apache-2.0 */
#include "http2/private.h"

#include <malloc.h>
#include <stdlib.h>

void *aka_http2_resize(struct aka_http2_session *session, void *memory,
                       size_t size)
{
    size_t before = malloc_usable_size(memory);
    void *resized = realloc(memory, size > 0 ? size : 1);

    if (resized) {
        session->memory_bytes += malloc_usable_size(resized) - before;
    }
    return resized;
}

void aka_http2_free(struct aka_http2_session *session, void *memory)
{
    session->memory_bytes -= malloc_usable_size(memory);
    free(memory);
}

static void *counted_malloc(size_t size, void *session)
{
    return aka_http2_resize(session, NULL, size);
}

static void counted_free(void *memory, void *session)
{
    aka_http2_free(session, memory);
}

static void *counted_calloc(size_t count, size_t size, void *user_data)
{
    struct aka_http2_session *session = user_data;
    void *memory = calloc(count, size);

    session->memory_bytes += malloc_usable_size(memory);
    return memory;
}

static void *counted_realloc(void *memory, size_t size, void *session)
{
    return aka_http2_resize(session, memory, size);
}

nghttp2_mem aka_http2_allocator(struct aka_http2_session *session)
{
    return (nghttp2_mem){session, counted_malloc, counted_free, counted_calloc,
                         counted_realloc};
}

size_t aka_http2_memory_bytes(const struct aka_http2_session *session)
{
    return sizeof *session + session->memory_bytes;
}
