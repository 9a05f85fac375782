/* SPDX-License-Identifier: Apache-2.0 */
/* Whatever a child writes to its channel, a frame that the parser lets through
 * is safe to act on. The input is whether a descriptor came, how many bytes to
 * add at the end, and the message. */
#include "fuzz.h"

#include "aka/gateway/frame.h"

static void require_safe(const struct aka_frame *frame, size_t data_bytes,
                         bool has_descriptor)
{
    int64_t sum;

    REQUIRE((unsigned)frame->type < AKA_FRAME_START);
    REQUIRE(!has_descriptor || frame->type == AKA_FRAME_JOIN
            || frame->type == AKA_FRAME_FILE);
    if (frame->type == AKA_FRAME_FILE) {
        REQUIRE(has_descriptor && frame->file.offset >= 0);
        REQUIRE(!__builtin_add_overflow(frame->file.offset, frame->file.length,
                                        &sum));
        REQUIRE(sum > frame->file.offset);
    }
    if (frame->type == AKA_FRAME_END) {
        /* The memo and the input go into the connection's next START. */
        REQUIRE(frame->end.memo_bytes <= data_bytes);
        REQUIRE(frame->end.memo_bytes <= AKA_MEMO_MAX);
        REQUIRE((int)frame->end.keepalives >= 0);
        REQUIRE(!__builtin_add_overflow(frame->end.timeout_us, AKA_NEVER / 2,
                                        &sum));
        data_bytes -= frame->end.memo_bytes;
    }
    REQUIRE(data_bytes <= AKA_FRAME_DATA_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    bool has_descriptor = take(&input, 1) & 1;
    size_t length = take(&input, 3) % AKA_FRAME_MAX;
    struct aka_frame frame;
    struct aka_str rest;
    char *bytes;

    length += input.size;
    if (length == 0) {
        return 0;
    }
    bytes = memcpy(calloc(1, length), input.data, input.size);
    if (aka_frame_parse((struct aka_str){bytes, length}, has_descriptor, &frame,
                        &rest)) {
        REQUIRE(rest.text == bytes + sizeof frame);
        REQUIRE(rest.length == length - sizeof frame);
        require_safe(&frame, rest.length, has_descriptor);
    }
    free(bytes);
    return 0;
}
