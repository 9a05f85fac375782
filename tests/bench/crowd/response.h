/* SPDX-License-Identifier: Apache-2.0 */
/* Follows one HTTP/1 response, in pieces of any size, and keeps none of its
 * body. */
#ifndef CROWD_RESPONSE_H
#define CROWD_RESPONSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum response_part {
    RESPONSE_STATUS,
    RESPONSE_HEADERS,
    RESPONSE_BODY,
    RESPONSE_BODY_TO_EOF,
    RESPONSE_CHUNK_SIZE,
    RESPONSE_CHUNK,
    RESPONSE_CHUNK_END,
    RESPONSE_TRAILERS,
    RESPONSE_COMPLETE,
    RESPONSE_MALFORMED,
    RESPONSE_REFUSED, /* HTTP/2 says that the request was not run */
};

struct response {
    enum response_part part;
    int status;
    bool started;
    bool chunked;
    bool closes;
    long keep_alive_s; /* as advertised, or -1 */
    int64_t left;      /* of the body or the chunk, or -1 when unknown */
    int64_t body_bytes;
    size_t line_length;
    char line[80]; /* longer lines are of no interest, and are cut */
};

void response_init(struct response *response);

/* Bytes past the response's end make it malformed, as the crowd does not
 * pipeline. */
void response_feed(struct response *response, const char *data, size_t length);

#endif
