/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "aka/gateway/frame.h"

struct message {
    struct aka_frame frame;
    size_t data_bytes;
    bool has_descriptor;
};

/* One byte in, as nothing promises the parser an aligned message. */
static char buffer[1 + AKA_FRAME_MAX];
static char *const bytes = buffer + 1;

static bool is_accepted(struct message message)
{
    struct aka_frame frame;
    struct aka_str data;

    memcpy(bytes, &message.frame, sizeof frame);
    if (!aka_frame_parse(
            (struct aka_str){bytes, sizeof frame + message.data_bytes},
            message.has_descriptor, &frame, &data)) {
        return false;
    }
    assert_memory_equal(&frame, bytes, sizeof frame);
    assert_ptr_equal(data.text, bytes + sizeof frame);
    assert_int_equal(data.length, message.data_bytes);
    return true;
}

static const struct message sound[] = {
    {{.type = AKA_FRAME_JOIN}, 0, true},
    {{.type = AKA_FRAME_MORE}, 0, false},
    {{.type = AKA_FRAME_OUTPUT}, 1, false},
    {{.type = AKA_FRAME_OUTPUT}, AKA_FRAME_DATA_MAX, false},
    {{.type = AKA_FRAME_FILE, .file = {0, 1, 0}}, 0, true},
    {{.type = AKA_FRAME_FILE, .file = {1, INT64_MAX - 1, 1}}, 0, true},
    {{.type = AKA_FRAME_WAIT, .wait.what = AKA_WAIT_FOR_ROOM}, 0, false},
    {{.type = AKA_FRAME_WAIT, .wait.what = AKA_WAIT_FOR_ALL}, 0, false},
    {{.type = AKA_FRAME_END, .end.then = AKA_THEN_RETRY}, 0, false},
    {{.type = AKA_FRAME_END, .end.memo_bytes = AKA_MEMO_MAX},
     AKA_MEMO_MAX + AKA_FRAME_DATA_MAX,
     false},
};

static void what_a_child_says_is_split_into_frame_and_data(void **state)
{
    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(sound); i++) {
        assert_true(is_accepted(sound[i]));
    }
}

static void a_descriptor_too_many_or_too_few_is_refused(void **state)
{
    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(sound); i++) {
        struct message message = sound[i];

        message.has_descriptor = !message.has_descriptor;
        assert_false(is_accepted(message));
    }
}

static void a_message_shorter_than_a_frame_is_refused(void **state)
{
    struct aka_frame frame = {.type = AKA_FRAME_MORE};
    struct aka_str data;

    (void)state;
    memcpy(bytes, &frame, sizeof frame);
    for (size_t length = 0; length < sizeof frame; length++) {
        assert_false(aka_frame_parse((struct aka_str){bytes, length}, false,
                                     &frame, &data));
    }
}

static void a_child_cannot_speak_as_a_gateway(void **state)
{
    (void)state;
    for (int type = AKA_FRAME_START; type <= AKA_FRAME_CHECK + 1; type++) {
        assert_false(is_accepted(
            (struct message){.frame.type = (enum aka_frame_type)type}));
    }
}

static void a_field_out_of_range_is_refused(void **state)
{
    static const struct message unsound[] = {
        {{.type = AKA_FRAME_JOIN}, 1, true},
        {{.type = AKA_FRAME_MORE}, 1, false},
        {{.type = AKA_FRAME_OUTPUT}, 0, false},
        {{.type = AKA_FRAME_OUTPUT}, AKA_FRAME_DATA_MAX + 1, false},
        {{.type = AKA_FRAME_FILE, .file = {0, 1, 0}}, 1, true},
        {{.type = AKA_FRAME_FILE, .file = {0, 0, 0}}, 0, true},
        {{.type = AKA_FRAME_FILE, .file = {-1, 2, 0}}, 0, true},
        {{.type = AKA_FRAME_FILE, .file = {1, INT64_MAX, 0}}, 0, true},
        {{.type = AKA_FRAME_WAIT, .wait.what = AKA_WAIT_FOR_NOTHING}, 0, false},
        {{.type = AKA_FRAME_WAIT, .wait.what = AKA_WAIT_FOR_ALL + 1}, 0, false},
        {{.type = AKA_FRAME_END, .end.then = AKA_THEN_BUSY}, 0, false},
        {{.type = AKA_FRAME_END, .end.memo_bytes = 2}, 1, false},
        {{.type = AKA_FRAME_END, .end.memo_bytes = AKA_MEMO_MAX + 1},
         AKA_MEMO_MAX + 1,
         false},
        {{.type = AKA_FRAME_END}, AKA_FRAME_DATA_MAX + 1, false},
        {{.type = AKA_FRAME_END, .end.keepalives = UINT32_MAX}, 0, false},
        {{.type = AKA_FRAME_END, .end.timeout_us = -1}, 0, false},
        {{.type = AKA_FRAME_END, .end.timeout_us = AKA_NEVER}, 0, false},
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(unsound); i++) {
        if (is_accepted(unsound[i])) {
            fail_msg("case %zu was accepted", i);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_child_says_is_split_into_frame_and_data),
        cmocka_unit_test(a_descriptor_too_many_or_too_few_is_refused),
        cmocka_unit_test(a_message_shorter_than_a_frame_is_refused),
        cmocka_unit_test(a_child_cannot_speak_as_a_gateway),
        cmocka_unit_test(a_field_out_of_range_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
