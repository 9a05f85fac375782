/* SPDX-License-Identifier: Apache-2.0 */
#include "response.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

void response_init(struct response *response)
{
    *response = (struct response){.keep_alive_s = -1, .left = -1};
}

/* What follows `prefix`, or NULL. */
static const char *after(const char *line, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncasecmp(line, prefix, length) == 0 ? line + length : NULL;
}

static enum response_part read_status(struct response *response,
                                      const char *line)
{
    const char *rest = after(line, "HTTP/1.");

    if (!rest || !*rest) {
        return RESPONSE_MALFORMED;
    }
    response->closes = *rest == '0';
    response->status = (int)strtol(rest + 1, NULL, 10);
    return RESPONSE_HEADERS;
}

static void read_header(struct response *response, const char *line)
{
    const char *length = after(line, "Content-Length:");
    const char *timeout = after(line, "Keep-Alive: timeout=");

    if (length) {
        response->left = strtoll(length, NULL, 10);
    }
    else if (timeout) {
        response->keep_alive_s = strtol(timeout, NULL, 10);
    }
    else if (after(line, "Transfer-Encoding:")) {
        response->chunked = strcasestr(line, "chunked") != NULL;
    }
    else if (after(line, "Connection:")) {
        response->closes = strcasestr(line, "close") != NULL;
    }
}

static enum response_part begin_body(struct response *response)
{
    if (response->chunked) {
        return RESPONSE_CHUNK_SIZE;
    }
    if (response->left < 0) {
        response->closes = true;
        return RESPONSE_BODY_TO_EOF;
    }
    return response->left ? RESPONSE_BODY : RESPONSE_COMPLETE;
}

static enum response_part read_chunk_size(struct response *response,
                                          const char *line)
{
    char *end;

    response->left = strtoll(line, &end, 16);
    if (end == line || response->left < 0) {
        return RESPONSE_MALFORMED;
    }
    return response->left ? RESPONSE_CHUNK : RESPONSE_TRAILERS;
}

static enum response_part read_line(struct response *response, const char *line)
{
    switch (response->part) {
    case RESPONSE_STATUS:
        return read_status(response, line);
    case RESPONSE_HEADERS:
        read_header(response, line);
        return *line ? RESPONSE_HEADERS : begin_body(response);
    case RESPONSE_CHUNK_SIZE:
        return read_chunk_size(response, line);
    case RESPONSE_CHUNK_END:
        return *line ? RESPONSE_MALFORMED : RESPONSE_CHUNK_SIZE;
    case RESPONSE_TRAILERS:
        return *line ? RESPONSE_TRAILERS : RESPONSE_COMPLETE;
    default:
        return RESPONSE_MALFORMED;
    }
}

static void feed_line(struct response *response, char byte)
{
    if (byte == '\n') {
        response->line[response->line_length] = '\0';
        response->line_length = 0;
        response->part = read_line(response, response->line);
    }
    else if (byte != '\r'
             && response->line_length < sizeof response->line - 1) {
        response->line[response->line_length++] = byte;
    }
}

static size_t feed_body(struct response *response, size_t length)
{
    if (response->part != RESPONSE_BODY_TO_EOF) {
        if ((int64_t)length >= response->left) {
            length = (size_t)response->left;
            response->part =
                response->chunked ? RESPONSE_CHUNK_END : RESPONSE_COMPLETE;
        }
        response->left -= (int64_t)length;
    }
    response->body_bytes += (int64_t)length;
    return length;
}

void response_feed(struct response *response, const char *data, size_t length)
{
    response->started = true;
    for (size_t used = 0; used < length;) {
        switch (response->part) {
        case RESPONSE_BODY:
        case RESPONSE_BODY_TO_EOF:
        case RESPONSE_CHUNK:
            used += feed_body(response, length - used);
            break;
        case RESPONSE_COMPLETE:
        case RESPONSE_MALFORMED:
            response->part = RESPONSE_MALFORMED;
            return;
        default:
            feed_line(response, data[used++]);
        }
    }
}
