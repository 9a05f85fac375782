/* SPDX-License-Identifier: Apache-2.0 */
/* The gateway's reading of a request stays within the bytes that have come, and
 * does not depend on how they were split. The input is the size of the pieces,
 * the limits, and the request. */
#include "fuzz.h"

#include "aka/gateway/head.h"

static void require_within(struct aka_span span, size_t length)
{
    REQUIRE((size_t)span.start + span.length <= length);
}

/* From a copy of just that size, as the gateway's buffer moves when it grows.
 */
static enum aka_head_verdict read_first(struct aka_head *head,
                                        struct input input, size_t length,
                                        const struct aka_head_limits *limits)
{
    char *copy = memcpy(malloc(length), input.data, length);
    struct aka_str bytes = {copy, length};
    enum aka_head_verdict verdict = aka_head_read(head, bytes, limits);
    int proxy_bytes = aka_proxy_header_length(bytes);

    require_within(head->method, length);
    require_within(head->target, length);
    require_within(head->host, length);
    REQUIRE(head->head_bytes <= length);
    REQUIRE(length < limits->buffer_bytes || verdict == AKA_HEAD_READY);
    REQUIRE(proxy_bytes <= (int)length && proxy_bytes <= AKA_PROXY_HEADER_MAX);
    REQUIRE(proxy_bytes == 0
            || proxy_bytes
                   == aka_proxy_header_length(
                       (struct aka_str){(const char *)input.data, input.size}));
    free(copy);
    return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    size_t piece = 1 + take(&input, 1);
    uint32_t scale = (uint32_t)take(&input, 1);
    const struct aka_head_limits limits = {scale, scale, scale / 16, scale,
                                           4 * scale};
    enum aka_head_verdict verdict = AKA_HEAD_PARTIAL;
    struct aka_head split = {0};
    struct aka_head whole = {0};

    if (input.size == 0) {
        return 0;
    }
    for (size_t length = 0; length < input.size;) {
        enum aka_head_verdict before = verdict;

        length = length + piece < input.size ? length + piece : input.size;
        verdict = read_first(&split, input, length, &limits);
        REQUIRE(verdict >= before);
    }
    REQUIRE(read_first(&whole, input, input.size, &limits) == verdict);
    REQUIRE(split.part == whole.part && split.next == whole.next);
    REQUIRE(!memcmp(&split.target, &whole.target, sizeof whole.target));
    REQUIRE(!memcmp(&split.host, &whole.host, sizeof whole.host));
    return 0;
}
