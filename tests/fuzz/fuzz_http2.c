/* SPDX-License-Identifier: Apache-2.0 */
/* Whatever a client sends and a child answers, a stream's input is well-formed
 * records, the limits hold, and the client gets whole frames. The input is a
 * series of steps: an action, a length, and that many bytes. */
#include "fuzz.h"

#include "aka/http2/session.h"

/* With the preface and SETTINGS, which would take the fuzzer long to find. */
#define GREETING "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"

struct stream {
    struct aka_http2_stream core;
    char output[1024];
    size_t output_length;
    size_t records;
    bool has_ended;
    bool has_last_record;
};

static struct stream *streams[AKA_HTTP2_STREAMS_MAX];

static struct aka_http2_stream *open_stream(void *owner)
{
    size_t i = 0;

    (void)owner;
    while (i < AKA_COUNT_OF(streams) && streams[i]) {
        i++;
    }
    REQUIRE(i < AKA_COUNT_OF(streams));
    streams[i] = calloc(1, sizeof *streams[i]);
    return &streams[i]->core;
}

static void require_fields(struct aka_str fields)
{
    struct aka_field field;

    while (aka_field_next(&fields, &field)) {
        REQUIRE(field.name.length > 0);
        for (const char *c = "\r\n"; *c; c++) {
            REQUIRE(!memchr(field.name.text, *c, field.name.length));
            REQUIRE(!memchr(field.value.text, *c, field.value.length));
        }
        REQUIRE(!memchr(field.value.text, 0, field.value.length));
    }
    REQUIRE(fields.length == 0);
}

static bool take_input(struct aka_http2_stream *core, struct aka_record record,
                       struct aka_str payload)
{
    struct stream *stream = (struct stream *)core;
    size_t start = 0;

    REQUIRE(!stream->has_last_record && record.length == payload.length);
    REQUIRE((record.type == AKA_RECORD_HEAD) == (stream->records++ == 0));
    REQUIRE(core->window_bytes <= AKA_HTTP2_WIDE_WINDOW + 2 * AKA_HTTP2_WINDOW);
    stream->has_last_record = record.is_last;
    if (record.type == AKA_RECORD_DATA) {
        REQUIRE(record.length > 0 && !record.is_last);
        return true;
    }
    if (record.type == AKA_RECORD_HEAD) {
        start = sizeof(struct aka_http2_head);
        REQUIRE(payload.length > start);
    }
    if (payload.length < AKA_HTTP2_FIELDS_BYTES) {
        require_fields(
            (struct aka_str){payload.text + start, payload.length - start});
    }
    return true;
}

static ssize_t give_output(struct aka_http2_stream *core, char *to, size_t size)
{
    struct stream *stream = (struct stream *)core;
    size_t length = size < stream->output_length ? size : stream->output_length;

    REQUIRE(size > 0);
    memcpy(to, stream->output, length);
    stream->output_length -= length;
    memmove(stream->output, stream->output + length, stream->output_length);
    return length == 0 && stream->has_ended ? -1 : (ssize_t)length;
}

static void close_stream(struct aka_http2_stream *core)
{
    for (size_t i = 0; i < AKA_COUNT_OF(streams); i++) {
        if (streams[i] && &streams[i]->core == core) {
            streams[i] = NULL;
        }
    }
    free(core);
}

static void send_all(struct aka_http2_session *session, size_t size)
{
    static uint8_t bytes[1024 + AKA_HTTP2_FRAME_MAX];
    size_t length;

    for (int count = 0; (length = aka_http2_send(session, (char *)bytes, size));
         count++) {
        size_t at = 0;

        while (at < length) {
            at += AKA_HTTP2_FRAME_HEADER_BYTES
                  + (size_t)(bytes[at] << 16 | bytes[at + 1] << 8
                             | bytes[at + 2]);
        }
        REQUIRE(count < 10000 && at == length);
    }
}

static void act_as_child(struct aka_http2_session *session,
                         struct stream *stream, unsigned action,
                         struct aka_str bytes)
{
    if (action == 0
        && stream->output_length + bytes.length <= sizeof stream->output) {
        memcpy(stream->output + stream->output_length, bytes.text,
               bytes.length);
        stream->output_length += bytes.length;
    }
    else if (action == 1) {
        stream->has_ended = true;
    }
    else if (action == 2) {
        aka_http2_input_taken(session, &stream->core,
                              stream->core.input_bytes / (bytes.length + 1), 1);
    }
    else if (action == 3) {
        aka_http2_reset(session, &stream->core, AKA_HTTP2_INTERNAL_ERROR);
    }
    aka_http2_output_ready(session, &stream->core);
}

/* The actions are the letters c, s, a, x and n; or else one for a child. */
static void step(struct aka_http2_session *session, struct input *input)
{
    unsigned action = (unsigned)take(input, 1);
    size_t length = (size_t)take(input, 1);
    struct aka_str bytes = {(const char *)input->data,
                            length < input->size ? length : input->size};

    *input =
        (struct input){input->data + bytes.length, input->size - bytes.length};
    if (action == 'c') {
        aka_http2_receive(session, bytes, AKA_SECOND);
    }
    else if (action == 's') {
        send_all(session, 10 + bytes.length);
    }
    else if (action == 'a') {
        aka_http2_announce_close(session);
    }
    else if (action == 'n') {
        aka_http2_set_narrow(session, bytes.length == 0);
    }
    else if (action == 'x') {
        aka_http2_stop_accepting(session);
    }
    else if (streams[action / 4 % 4]) {
        act_as_child(session, streams[action / 4 % 4], action % 4, bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct aka_http2_calls calls = {open_stream, take_input,
                                                 give_output, close_stream};
    const struct aka_http2_head model = {.limits = {8190, 8190, 100}};
    struct aka_http2_session *session = aka_http2_create(&calls, NULL, &model);
    struct input input = {data, size};

    aka_http2_receive(session, (struct aka_str){GREETING, sizeof GREETING - 1},
                      AKA_SECOND);
    while (input.size > 0) {
        step(session, &input);
        REQUIRE(aka_http2_memory_bytes(session)
                < (size_t)8 * AKA_HTTP2_FIELDS_BYTES);
    }
    /* No stream whose child has ended may be left open, but for its window. */
    for (size_t i = 0; i < AKA_COUNT_OF(streams); i++) {
        if (streams[i]) {
            act_as_child(session, streams[i], 1, (struct aka_str){"", 0});
        }
    }
    send_all(session, 1024);
    for (size_t i = 0; i < AKA_COUNT_OF(streams); i++) {
        REQUIRE(!streams[i] || aka_http2_is_over(session)
                || streams[i]->core.is_answered
                || aka_http2_block_of(session, &streams[i]->core));
    }
    aka_http2_destroy(session);
    for (size_t i = 0; i < AKA_COUNT_OF(streams); i++) {
        REQUIRE(!streams[i]);
    }
    return 0;
}
