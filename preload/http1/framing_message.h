/* SPDX-License-Identifier: Apache-2.0 */
/* Reads one direction of an HTTP/1 connection, far enough to know where each
 * message ends. Anything that two servers might read differently is given up
 * on, which costs only that connection's early close. */
#ifndef AKA_FRAMING_MESSAGE_H
#define AKA_FRAMING_MESSAGE_H

#include "aka/policy/client.h"

/* Lines may be longer. Only a User-Agent must fit, to count as a browser's. */
#define AKA_LINE_BYTES 1024U

enum aka_direction {
    AKA_REQUESTS,
    AKA_RESPONSES
};

enum aka_parser_state {
    AKA_PARSER_START_LINE,
    AKA_PARSER_HEADERS,
    AKA_PARSER_HEAD_READ, /* waits for aka_parser_proceed() */
    AKA_PARSER_BODY,
    AKA_PARSER_CHUNK_SIZE,
    AKA_PARSER_CHUNK_DATA,
    AKA_PARSER_CHUNK_END,
    AKA_PARSER_TRAILERS,
    AKA_PARSER_UNTIL_CLOSE,
    AKA_PARSER_LOST
};

/* What a start line and its headers said. */
struct aka_message_head {
    uint64_t length;
    unsigned traits;
    uint16_t status;
    bool is_head_method;
    bool is_http_1_0;
    bool has_length;
    bool is_chunked;
    bool says_close;
};

/* All zeroes is the start of a stream. */
struct aka_parser {
    enum aka_parser_state state;
    struct aka_message_head head;
    uint64_t left; /* of the body or the chunk */
    uint16_t line_length;
    bool line_is_cut; /* its middle was dropped */

    /* These come last, since they need not be cleared between messages. */
    char line[AKA_LINE_BYTES];
    struct aka_agent_cache agent;
};

/* Returns how many bytes it took: all of them, unless a head ended. */
size_t aka_parser_feed(struct aka_parser *parser, enum aka_direction direction,
                       const char *bytes, size_t length);

/* Goes on from a head. Whether a body follows can depend on the other
 * direction, so the caller says. */
void aka_parser_proceed(struct aka_parser *parser, bool has_body);

/* Passes over bytes that were not seen. Only body bytes may be. */
void aka_parser_skip(struct aka_parser *parser, uint64_t length);

/* True between two messages. */
bool aka_parser_is_at_rest(const struct aka_parser *parser);

#endif
