/* SPDX-License-Identifier: Apache-2.0 */
#include "framing_message.h"

#include <string.h>

#include "framing_head.h"

/* What is kept of a line that fills the buffer. The start holds a method, a
 * status, a chunk size or any header name that matters. The end holds the
 * version of a request, or a word that the cut would have split. */
#define KEPT_START 64U
#define KEPT_END 16U

static enum aka_phase or_lost(bool is_understood, enum aka_phase next)
{
    return is_understood ? next : AKA_PHASE_LOST;
}

static enum aka_phase after_start_line(struct aka_message *message,
                                       enum aka_direction direction,
                                       struct aka_word line)
{
    if (direction == AKA_RESPONSES) {
        return or_lost(aka_parse_status_line(&message->head, line),
                       AKA_PHASE_HEADERS);
    }
    /* Some clients send an empty line after a body, and servers skip it. */
    if (line.length == 0) {
        return AKA_PHASE_START_LINE;
    }
    return or_lost(aka_parse_request_line(&message->head, line),
                   AKA_PHASE_HEADERS);
}

static enum aka_phase after_line(struct aka_message *message,
                                 enum aka_direction direction,
                                 struct aka_word line)
{
    switch (message->phase) {
    case AKA_PHASE_START_LINE:
        return after_start_line(message, direction, line);
    case AKA_PHASE_HEADERS:
        if (line.length == 0) {
            return AKA_PHASE_HEAD_READ;
        }
        return or_lost(
            aka_parse_header(message, direction, line, message->line_is_cut),
            AKA_PHASE_HEADERS);
    case AKA_PHASE_CHUNK_SIZE:
        if (!aka_parse_chunk_size(&message->left, line)) {
            return AKA_PHASE_LOST;
        }
        return message->left > 0 ? AKA_PHASE_CHUNK_DATA : AKA_PHASE_TRAILERS;
    case AKA_PHASE_CHUNK_END:
        return or_lost(line.length == 0, AKA_PHASE_CHUNK_SIZE);
    default:
        return line.length == 0 ? AKA_PHASE_START_LINE : AKA_PHASE_TRAILERS;
    }
}

/* `line` is without its line feed. */
static void end_line(struct aka_message *message, enum aka_direction direction,
                     struct aka_word line)
{
    if (line.length == 0 || line.text[line.length - 1] != '\r') {
        message->phase = AKA_PHASE_LOST;
        return;
    }
    line.length--;
    message->phase = after_line(message, direction, line);
    message->line_length = 0;
    message->line_is_cut = false;
}

/* Makes room in a full buffer, once a header has shown what it can. */
static void cut_line(struct aka_message *message, enum aka_direction direction)
{
    struct aka_word line = {message->line, AKA_LINE_BYTES};

    if (message->phase == AKA_PHASE_HEADERS
        && !aka_parse_header(message, direction, line, true)) {
        message->phase = AKA_PHASE_LOST;
    }
    memcpy(message->line + KEPT_START,
           message->line + AKA_LINE_BYTES - KEPT_END, KEPT_END);
    message->line_length = KEPT_START + KEPT_END;
    message->line_is_cut = true;
}

/* Another protocol may never send a line feed, so its first byte must tell. */
static bool is_foreign(const struct aka_message *message, char next)
{
    return aka_message_is_at_rest(message) && next != '\r'
           && (next < 'A' || next > 'Z');
}

static size_t feed_line(struct aka_message *message,
                        enum aka_direction direction, const char *bytes,
                        size_t length)
{
    size_t room = AKA_LINE_BYTES - message->line_length;
    size_t taken = length < room ? length : room;
    const char *end = memchr(bytes, '\n', taken);

    if (is_foreign(message, bytes[0])) {
        message->phase = AKA_PHASE_LOST;
        return length;
    }
    if (end != NULL) {
        taken = (size_t)(end - bytes);
    }
    /* Most lines come whole, and need no copy. */
    if (end != NULL && message->line_length == 0) {
        end_line(message, direction, (struct aka_word){bytes, taken});
        return taken + 1;
    }
    memcpy(message->line + message->line_length, bytes, taken);
    message->line_length += (uint16_t)taken;
    if (end != NULL) {
        end_line(message, direction,
                 (struct aka_word){message->line, message->line_length});
        return taken + 1;
    }
    if (message->line_length == AKA_LINE_BYTES) {
        cut_line(message, direction);
    }
    return taken;
}

static bool is_in_body(const struct aka_message *message)
{
    return message->phase == AKA_PHASE_BODY
           || message->phase == AKA_PHASE_CHUNK_DATA;
}

static bool is_endless(const struct aka_message *message)
{
    return message->phase == AKA_PHASE_UNTIL_CLOSE
           || message->phase == AKA_PHASE_LOST;
}

static uint64_t pass_body(struct aka_message *message, uint64_t length)
{
    uint64_t taken = length < message->left ? length : message->left;

    message->left -= taken;
    if (message->left == 0) {
        message->phase = message->phase == AKA_PHASE_BODY ? AKA_PHASE_START_LINE
                                                          : AKA_PHASE_CHUNK_END;
    }
    return taken;
}

size_t aka_message_feed(struct aka_message *message,
                        enum aka_direction direction, const char *bytes,
                        size_t length)
{
    size_t taken = 0;

    while (taken < length && message->phase != AKA_PHASE_HEAD_READ) {
        if (is_endless(message)) {
            return length;
        }
        taken +=
            is_in_body(message)
                ? (size_t)pass_body(message, length - taken)
                : feed_line(message, direction, bytes + taken, length - taken);
    }
    return taken;
}

void aka_message_proceed(struct aka_message *message, bool has_body)
{
    const struct aka_message_head *head = &message->head;

    message->left = head->length;
    if (!has_body || (head->has_length && head->length == 0)) {
        message->phase = AKA_PHASE_START_LINE;
    }
    else if (head->is_chunked) {
        message->phase = AKA_PHASE_CHUNK_SIZE;
    }
    else {
        message->phase =
            head->has_length ? AKA_PHASE_BODY : AKA_PHASE_UNTIL_CLOSE;
    }
}

void aka_message_skip(struct aka_message *message, uint64_t length)
{
    if (length == 0 || is_endless(message)) {
        return;
    }
    if (!is_in_body(message) || pass_body(message, length) < length) {
        message->phase = AKA_PHASE_LOST;
    }
}

bool aka_message_is_at_rest(const struct aka_message *message)
{
    return message->phase == AKA_PHASE_START_LINE && message->line_length == 0;
}
