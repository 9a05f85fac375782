/* SPDX-License-Identifier: Apache-2.0 */
/* How an HTTP/2 stream travels between a gateway and a child. Its input and its
 * output are each a series of records, and a record is this header and then its
 * payload. Every length is explicit, so no byte of a client's can be taken for
 * the end of a field or of a request.
 *
 *     input     HEAD  DATA...  END
 *     output    HEAD...  DATA...  END or RESET, unless a record was the last
 */
#ifndef AKA_HTTP2_RECORD_H
#define AKA_HTTP2_RECORD_H

#include "aka/str.h"

enum aka_record_type {
    AKA_RECORD_HEAD, /* fields; in the input, after a struct aka_http2_head */
    AKA_RECORD_DATA,
    AKA_RECORD_END,  /* the trailers' fields, if there are any */
    AKA_RECORD_RESET /* no payload: its length is an HTTP/2 error code */
};

#define AKA_HTTP2_NO_ERROR 0U
#define AKA_HTTP2_PROTOCOL_ERROR 1U
#define AKA_HTTP2_INTERNAL_ERROR 2U
#define AKA_HTTP2_REFUSED_STREAM 7U
#define AKA_HTTP2_CANCEL 8U
#define AKA_HTTP2_HTTP_1_1_REQUIRED 13U

/* The most that the fields of a response, or its trailers, may take. */
#define AKA_RESPONSE_FIELDS_MAX (256U << 10)

struct aka_record {
    uint16_t type;
    uint16_t is_last; /* nothing follows it, not even an END */
    uint32_t length;
};

/* httpd's LimitRequestLine, LimitRequestFieldSize and LimitRequestFields. */
struct aka_field_limits {
    uint32_t line_bytes;
    uint32_t field_bytes;
    uint32_t fields; /* 0 for any number */
};

struct aka_http2_head {
    uint32_t gateway_id;
    uint32_t connection_id;
    uint32_t stream_id;
    uint32_t wire_bytes;   /* of the compressed fields, for the log */
    uint32_t is_truncated; /* there were more fields than the gateway keeps */
    struct aka_field_limits limits; /* of the server that TLS has named */
};

/* In a record, a field is its two lengths, its name and its value. */
struct aka_field {
    struct aka_str name;
    struct aka_str value;
};

static inline size_t aka_field_size(struct aka_field field)
{
    return 2 * sizeof(uint32_t) + field.name.length + field.value.length;
}

/* `to` must have room for aka_field_size(). Returns where the next one goes. */
char *aka_field_write(char *to, struct aka_field field);

/* Takes the first field off `fields`. False if no whole one is left. */
bool aka_field_next(struct aka_str *fields, struct aka_field *field);

/* Whether a field is about an HTTP/1 connection, and so has no place here. */
bool aka_field_is_hop_by_hop(struct aka_str name);

/* The value without the spaces and tabs around it. */
struct aka_str aka_field_trimmed(struct aka_str value);

#endif
