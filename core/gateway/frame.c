/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/gateway/frame.h"

static bool is_sound_end(const struct aka_frame *frame, size_t length)
{
    return (unsigned)frame->end.then <= AKA_THEN_REFUSE
           && frame->end.memo_bytes <= AKA_MEMO_MAX
           && frame->end.memo_bytes <= length
           && length - frame->end.memo_bytes <= AKA_FRAME_DATA_MAX
           && frame->end.keepalives <= INT32_MAX && frame->end.timeout_us >= 0
           && frame->end.timeout_us <= AKA_NEVER / 2
           && frame->end.promised_us >= 0
           && frame->end.promised_us <= AKA_NEVER / 2;
}

static bool is_sound(const struct aka_frame *frame, size_t length)
{
    switch (frame->type) {
    case AKA_FRAME_JOIN:
    case AKA_FRAME_MORE:
    case AKA_FRAME_ECHO:
    case AKA_FRAME_DUPLEX:
        return length == 0;
    case AKA_FRAME_OUTPUT:
        return length > 0 && length <= AKA_FRAME_DATA_MAX;
    case AKA_FRAME_FILE:
        return length == 0 && frame->file.offset >= 0 && frame->file.length > 0
               && frame->file.length <= INT64_MAX - frame->file.offset;
    case AKA_FRAME_WAIT:
        return length <= AKA_REQUEST_NAME_MAX && frame->wait.body_bytes >= 0
               && frame->wait.what != AKA_WAIT_FOR_NOTHING
               && (unsigned)frame->wait.what <= AKA_WAIT_FOR_ALL;
    case AKA_FRAME_END:
        return is_sound_end(frame, length);
    default:
        return false;
    }
}

bool aka_frame_parse(struct aka_str message, bool has_descriptor,
                     struct aka_frame *frame, struct aka_str *data)
{
    if (message.length < sizeof *frame) {
        return false;
    }
    memcpy(frame, message.text, sizeof *frame);
    *data = (struct aka_str){message.text + sizeof *frame,
                             message.length - sizeof *frame};
    return is_sound(frame, data->length)
           && has_descriptor
                  == (frame->type == AKA_FRAME_JOIN
                      || frame->type == AKA_FRAME_FILE);
}
