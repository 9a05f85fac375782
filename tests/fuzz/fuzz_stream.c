/* SPDX-License-Identifier: Apache-2.0 */
/* A child says any sequence of frames, while a client sends, reads and leaves
 * at any time. The gateway's own stream runs between the two. A request that
 * has begun never starts again, output keeps its order and its bounds, and
 * nothing is left behind. Each byte of the input picks the next step. */
#include "fuzz.h"

#include <errno.h>

#include "gateway/allowance.h"
#include "gateway/notices.h"
#include "gateway/stream.h"

#define DESCRIPTOR 7

static struct scene {
    struct aka_stream *stream; /* NULL once it has been freed */
    bool is_released;
    bool is_queued;
    bool is_started;
    const struct aka_channel_events *events; /* NULL with no child */
    bool has_begun;
    int open_files;
    uint64_t said_bytes; /* of output, by the child */
    uint64_t read_bytes; /* by the client */
} scene;

static struct aka_frame_join child;
static char bytes[AKA_FRAME_MAX];

/* What stream.c and output.c call. */

struct aka_gateways aka_gateways;
struct aka_gateway aka_gateway;
aka_us aka_loop_now_us = 1;
static struct aka_source *to_free;

void *ap_malloc(size_t size)
{
    return malloc(size);
}

void ap_log_assert(const char *condition, const char *file, int line)
{
    (void)file;
    require(false, condition, line);
    abort();
}

void aka_log_short_download(struct aka_str name, int64_t body_bytes,
                            int64_t lost_bytes)
{
    REQUIRE(name.length <= AKA_REQUEST_NAME_MAX && body_bytes >= 0);
    REQUIRE((uint64_t)lost_bytes <= scene.said_bytes - scene.read_bytes);
}

void aka_gateways_wake(void)
{
}

void aka_loop_post(struct aka_source *source)
{
    (void)source;
    REQUIRE(!scene.is_released);
}

void aka_loop_wake_at(struct aka_source *source, aka_us due_us)
{
    source->deadline.key = due_us;
}

void aka_loop_free(struct aka_source *source)
{
    REQUIRE(scene.stream && !scene.events);
    scene.stream = NULL;
    to_free = source;
}

void aka_dispatch_add(struct aka_entry *entry)
{
    (void)entry;
    REQUIRE(!scene.is_queued && !scene.is_started && !scene.has_begun);
    scene.is_queued = true;
}

void aka_dispatch_remove(struct aka_entry *entry)
{
    (void)entry;
    REQUIRE(scene.is_queued || scene.is_started);
    scene.is_queued = scene.is_started = false;
}

void aka_dispatch_finish(struct aka_entry *entry)
{
    (void)entry;
    REQUIRE(scene.is_started);
    scene.is_started = false;
}

void aka_dispatch_mark_gone(struct aka_entry *entry)
{
    (void)entry;
    REQUIRE(scene.is_queued);
}

uint32_t aka_dispatch_retry_after_s(const struct aka_entry *entry)
{
    (void)entry;
    return 0;
}

struct aka_channel *aka_pool_find(void)
{
    return (struct aka_channel *)&child;
}

const struct aka_frame_join *
aka_channel_child(const struct aka_channel *channel)
{
    return (const struct aka_frame_join *)channel;
}

int aka_channel_say(struct aka_channel *channel, const struct aka_frame *frame,
                    const struct iovec *parts, size_t count, int descriptor)
{
    size_t length = sizeof *frame;

    (void)descriptor;
    REQUIRE(channel && (scene.events || frame->type == AKA_FRAME_START));
    for (size_t i = 0; i < count; i++) {
        length += parts[i].iov_len;
    }
    REQUIRE(length <= AKA_FRAME_MAX);
    return 0;
}

bool aka_channel_has_unread(const struct aka_channel *channel)
{
    return channel && !scene.has_begun;
}

bool aka_channel_cancel(struct aka_channel *channel)
{
    return aka_channel_has_unread(channel);
}

void aka_channel_attach(struct aka_channel *channel,
                        const struct aka_channel_events *events, void *owner)
{
    REQUIRE(channel && owner == scene.stream);
    scene.events = events;
}

void aka_channel_detach(struct aka_channel *channel)
{
    REQUIRE(channel && scene.events);
    scene.events = NULL;
}

void aka_channel_close(struct aka_channel *channel)
{
    aka_channel_detach(channel);
}

struct aka_file *aka_file_open(int fd)
{
    REQUIRE(fd == DESCRIPTOR);
    return (struct aka_file *)&child;
}

void aka_file_close(struct aka_file *file)
{
    REQUIRE(file && scene.open_files-- > 0);
}

void aka_file_discard(int fd)
{
    scene.open_files -= fd == DESCRIPTOR;
}

/* The byte at any place in the output tells that place. */
static struct aka_str output_at(uint64_t place, size_t length)
{
    static char pattern[AKA_FRAME_MAX + UINT8_MAX];

    for (size_t i = 0; pattern[sizeof pattern - 1] == 0 && i < sizeof pattern;
         i++) {
        pattern[i] = (char)(1 + i % UINT8_MAX);
    }
    return (struct aka_str){pattern + place % UINT8_MAX, length};
}

bool aka_file_read(struct aka_file *file, struct aka_cursor *cursor,
                   const struct aka_file_read *read, struct aka_str *got)
{
    REQUIRE(file && cursor && (int64_t)read->length <= read->left);
    *got = output_at((uint64_t)read->offset, read->length);
    return true;
}

size_t aka_file_cached(const struct aka_file *file,
                       const struct aka_cursor *cursor,
                       const struct aka_file_read *read)
{
    return file && cursor ? read->length : 0;
}

int aka_file_fd(const struct aka_file *file)
{
    return file ? DESCRIPTOR : -1;
}

void aka_cursor_clear(struct aka_cursor *cursor)
{
    (void)cursor;
}

/* The steps. */

static size_t take_size(struct input *input)
{
    return take(input, 1) << take(input, 1) % 10;
}

static void break_channel(bool was_unread)
{
    const struct aka_channel_events *events = scene.events;

    scene.events = NULL;
    events->on_break(scene.stream, was_unread);
}

static void say_frame(struct input *input)
{
    struct aka_frame frame = {.type = take(input, 1) % AKA_FRAME_START};
    bool has_file = frame.type == AKA_FRAME_FILE;
    size_t length = 0;
    struct aka_str data;

    frame.taken = scene.stream->exchange.taken + take_size(input);
    if (frame.type == AKA_FRAME_OUTPUT || frame.type == AKA_FRAME_END) {
        length = take_size(input) % AKA_FRAME_DATA_MAX;
    }
    if (has_file) {
        frame.file = (struct aka_file_range){(int64_t)scene.said_bytes,
                                             (int64_t)take_size(input), 0};
    }
    else if (frame.type == AKA_FRAME_WAIT) {
        frame.wait.what = take(input, 1) % (AKA_WAIT_FOR_ALL + 1);
    }
    else if (frame.type == AKA_FRAME_END) {
        frame.end.then = take(input, 1) % (AKA_THEN_BUSY + 1);
        frame.end.memo_bytes = (uint32_t)take(input, 1);
    }
    memcpy(bytes, &frame, sizeof frame);
    memcpy(bytes + sizeof frame, output_at(scene.said_bytes, length).text,
           length);
    if (!aka_frame_parse((struct aka_str){bytes, sizeof frame + length},
                         has_file, &frame, &data)) {
        break_channel(false);
        return;
    }
    scene.open_files += has_file;
    scene.said_bytes += has_file ? (uint64_t)frame.file.length
                        : frame.type == AKA_FRAME_OUTPUT ? length
                                                         : 0;
    scene.has_begun |=
        frame.type != AKA_FRAME_END || frame.end.then != AKA_THEN_RETRY;
    if (!scene.events->on_frame(scene.stream, &frame, data,
                                has_file ? DESCRIPTOR : -1)) {
        break_channel(true);
    }
}

static void step_child(struct input *input)
{
    struct aka_stream *stream = scene.stream;
    uint64_t choice = take(input, 1);

    if (scene.is_queued) {
        scene.is_queued = false;
        scene.is_started = true;
        REQUIRE(stream->entry.events->start(&stream->entry, aka_pool_find()));
    }
    else if (!scene.events) {
        return;
    }
    else if (choice == 1) {
        break_channel(take(input, 1) & 1);
    }
    else if (choice == 2 && !scene.events->on_shutdown(stream)) {
        break_channel(false);
    }
    else if (choice == 3) {
        stream->source.on_event(&stream->source, 0);
    }
    else if (choice != 2) {
        say_frame(input);
    }
}

static void read_output(struct aka_output *out, size_t most)
{
    struct aka_str got = aka_output_peek(out, most);

    REQUIRE(got.length <= most);
    REQUIRE(got.length == 0
            || memcmp(got.text, output_at(scene.read_bytes, got.length).text,
                      got.length)
                   == 0);
    scene.read_bytes += got.length;
    aka_output_consume(out, got.length);
}

static void step_client(struct input *input)
{
    struct aka_stream *stream = scene.stream;

    switch (take(input, 1) % 8) {
    case 0:
        aka_stream_add_input(
            stream,
            output_at(0, (size_t)aka_min((int64_t)take_size(input),
                                         (int64_t)aka_stream_room(stream))));
        break;
    case 1:
        stream->has_input_ended = true;
        aka_stream_mark_gone(stream);
        break;
    case 2:
        aka_output_fail(&stream->output, ETIMEDOUT);
        break;
    case 3:
        scene.is_released = true;
        aka_stream_release(stream);
        return;
    case 4:
        aka_streams_let_go();
        break;
    default:
        read_output(&stream->output, take_size(input));
    }
    aka_stream_advance(stream);
}

static void describe(struct aka_stream *stream, struct aka_start_parts *parts)
{
    parts->socket = *(const bool *)stream->owner ? DESCRIPTOR : -1;
}

static void play(struct input *input)
{
    while (input->size > 0 && scene.stream) {
        if (take(input, 1) & 1 && !scene.is_released) {
            step_client(input);
        }
        else {
            step_child(input);
        }
        REQUIRE(aka_holdings.output_bytes <= 4 * AKA_OUTPUT_MAX);
        REQUIRE(aka_holdings.input_bytes <= 4L * AKA_FRAME_DATA_MAX);
        REQUIRE(scene.open_files <= (int)AKA_FILES_MAX + 1);
    }
    if (scene.events) {
        break_channel(false);
    }
    if (scene.stream) {
        scene.is_released = true;
        aka_stream_release(scene.stream);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct aka_stream_events events = {.describe = describe};
    static struct aka_slots_head head;
    static struct aka_source waker;
    struct input input = {data, size};
    uint64_t options = take(&input, 1);
    bool is_plain = options & 1;

    aka_gateways = (struct aka_gateways){.slots.head = &head, .workers = 4};
    aka_allowance_set_descriptors(AKA_FILES_MAX);
    scene =
        (struct scene){.stream = aka_stream_open(&events, &is_plain, &waker)};
    aka_stream_add_input(scene.stream, output_at(0, options));
    if (options & 2) {
        REQUIRE(aka_stream_submit_early(scene.stream));
    }
    else {
        aka_stream_submit(scene.stream);
    }
    play(&input);
    REQUIRE(!scene.stream && !scene.is_queued && !scene.is_started);
    REQUIRE(scene.open_files == 0 && aka_holdings.state_bytes == 0);
    REQUIRE(aka_holdings.input_bytes == 0 && aka_holdings.output_bytes == 0);
    for (int tally = 0; tally < AKA_TALLIES; tally++) {
        REQUIRE(aka_slots_total(&aka_gateways.slots, tally) == 0);
    }
    free(to_free);
    return 0;
}
