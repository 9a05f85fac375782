/* SPDX-License-Identifier: Apache-2.0 */
/* What the lines of an HTTP/1 message mean. Each function takes one line
 * without its CRLF, and returns false if it is not understood. */
#ifndef AKA_FRAMING_HEAD_H
#define AKA_FRAMING_HEAD_H

#include "framing_message.h"
#include "aka/str.h"

/* These two start `head` afresh. */
bool aka_parse_request_line(struct aka_message_head *head, struct aka_str line);
bool aka_parse_status_line(struct aka_message_head *head, struct aka_str line);

/* `is_cut`: this is the line's start joined to some later part of it. */
bool aka_parse_header(struct aka_parser *parser, enum aka_direction direction,
                      struct aka_str line, bool is_cut);

bool aka_parse_chunk_size(uint64_t *size, struct aka_str line);

#endif
