/* SPDX-License-Identifier: Apache-2.0 */
#include "framing_message.h"

#include <string.h>

#include "framing_head.h"

/* What is kept of a line that fills the buffer. The start holds a method, a
 * status, a chunk size or any header name that matters. The end holds the
 * version of a request, or a word that the cut would have split. */
#define KEPT_START 64U
#define KEPT_END 16U

static enum aka_parser_state or_lost(bool is_understood,
                                     enum aka_parser_state next)
{
    return is_understood ? next : AKA_PARSER_LOST;
}

static enum aka_parser_state after_start_line(struct aka_parser *parser,
                                              enum aka_direction direction,
                                              struct aka_str line)
{
    if (direction == AKA_RESPONSES) {
        return or_lost(aka_parse_status_line(&parser->head, line),
                       AKA_PARSER_HEADERS);
    }
    /* Some clients send an empty line after a body, and servers skip it. */
    if (line.length == 0) {
        return AKA_PARSER_START_LINE;
    }
    return or_lost(aka_parse_request_line(&parser->head, line),
                   AKA_PARSER_HEADERS);
}

static enum aka_parser_state after_line(struct aka_parser *parser,
                                        enum aka_direction direction,
                                        struct aka_str line)
{
    switch (parser->state) {
    case AKA_PARSER_START_LINE:
        return after_start_line(parser, direction, line);
    case AKA_PARSER_HEADERS:
        if (line.length == 0) {
            return AKA_PARSER_HEAD_READ;
        }
        return or_lost(
            aka_parse_header(parser, direction, line, parser->line_is_cut),
            AKA_PARSER_HEADERS);
    case AKA_PARSER_CHUNK_SIZE:
        if (!aka_parse_chunk_size(&parser->left, line)) {
            return AKA_PARSER_LOST;
        }
        return parser->left > 0 ? AKA_PARSER_CHUNK_DATA : AKA_PARSER_TRAILERS;
    case AKA_PARSER_CHUNK_END:
        return or_lost(line.length == 0, AKA_PARSER_CHUNK_SIZE);
    default:
        return line.length == 0 ? AKA_PARSER_START_LINE : AKA_PARSER_TRAILERS;
    }
}

/* `line` is without its line feed. */
static void end_line(struct aka_parser *parser, enum aka_direction direction,
                     struct aka_str line)
{
    if (line.length == 0 || line.text[line.length - 1] != '\r') {
        parser->state = AKA_PARSER_LOST;
        return;
    }
    line.length--;
    parser->state = after_line(parser, direction, line);
    parser->line_length = 0;
    parser->line_is_cut = false;
}

/* Makes room in a full buffer, once a header has shown what it can. */
static void cut_line(struct aka_parser *parser, enum aka_direction direction)
{
    struct aka_str line = {parser->line, AKA_LINE_BYTES};

    if (parser->state == AKA_PARSER_HEADERS
        && !aka_parse_header(parser, direction, line, true)) {
        parser->state = AKA_PARSER_LOST;
    }
    memcpy(parser->line + KEPT_START, parser->line + AKA_LINE_BYTES - KEPT_END,
           KEPT_END);
    parser->line_length = KEPT_START + KEPT_END;
    parser->line_is_cut = true;
}

/* Another protocol may never send a line feed, so its first byte must tell. */
static bool is_foreign(const struct aka_parser *parser, char next)
{
    return aka_parser_is_at_rest(parser) && next != '\r'
           && (next < 'A' || next > 'Z');
}

static size_t feed_line(struct aka_parser *parser, enum aka_direction direction,
                        const char *bytes, size_t length)
{
    size_t room = AKA_LINE_BYTES - parser->line_length;
    size_t taken = length < room ? length : room;
    const char *end = memchr(bytes, '\n', taken);

    if (is_foreign(parser, bytes[0])) {
        parser->state = AKA_PARSER_LOST;
        return length;
    }
    if (end != NULL) {
        taken = (size_t)(end - bytes);
    }
    /* Most lines come whole, and need no copy. */
    if (end != NULL && parser->line_length == 0) {
        end_line(parser, direction, (struct aka_str){bytes, taken});
        return taken + 1;
    }
    memcpy(parser->line + parser->line_length, bytes, taken);
    parser->line_length += (uint16_t)taken;
    if (end != NULL) {
        end_line(parser, direction,
                 (struct aka_str){parser->line, parser->line_length});
        return taken + 1;
    }
    if (parser->line_length == AKA_LINE_BYTES) {
        cut_line(parser, direction);
    }
    return taken;
}

static bool is_in_body(const struct aka_parser *parser)
{
    return parser->state == AKA_PARSER_BODY
           || parser->state == AKA_PARSER_CHUNK_DATA;
}

static bool is_endless(const struct aka_parser *parser)
{
    return parser->state == AKA_PARSER_UNTIL_CLOSE
           || parser->state == AKA_PARSER_LOST;
}

static uint64_t pass_body(struct aka_parser *parser, uint64_t length)
{
    uint64_t taken = length < parser->left ? length : parser->left;

    parser->left -= taken;
    if (parser->left == 0) {
        parser->state = parser->state == AKA_PARSER_BODY ? AKA_PARSER_START_LINE
                                                         : AKA_PARSER_CHUNK_END;
    }
    return taken;
}

size_t aka_parser_feed(struct aka_parser *parser, enum aka_direction direction,
                       const char *bytes, size_t length)
{
    size_t taken = 0;

    while (taken < length && parser->state != AKA_PARSER_HEAD_READ) {
        if (is_endless(parser)) {
            return length;
        }
        taken += is_in_body(parser) ? (size_t)pass_body(parser, length - taken)
                                    : feed_line(parser, direction,
                                                bytes + taken, length - taken);
    }
    return taken;
}

void aka_parser_proceed(struct aka_parser *parser, bool has_body)
{
    const struct aka_message_head *head = &parser->head;

    parser->left = head->length;
    if (!has_body || (head->has_length && head->length == 0)) {
        parser->state = AKA_PARSER_START_LINE;
    }
    else if (head->is_chunked) {
        parser->state = AKA_PARSER_CHUNK_SIZE;
    }
    else {
        parser->state =
            head->has_length ? AKA_PARSER_BODY : AKA_PARSER_UNTIL_CLOSE;
    }
}

void aka_parser_skip(struct aka_parser *parser, uint64_t length)
{
    if (length == 0 || is_endless(parser)) {
        return;
    }
    if (!is_in_body(parser) || pass_body(parser, length) < length) {
        parser->state = AKA_PARSER_LOST;
    }
}

bool aka_parser_is_at_rest(const struct aka_parser *parser)
{
    return parser->state == AKA_PARSER_START_LINE && parser->line_length == 0;
}
