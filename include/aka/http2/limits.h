/* SPDX-License-Identifier: Apache-2.0 */
/* What one HTTP/2 connection may ask of the gateway. docs/http2.md states these
 * numbers. They are enforced here and not left to libnghttp2, whose own guards
 * differ between versions and distributions. */
#ifndef AKA_HTTP2_LIMITS_H
#define AKA_HTTP2_LIMITS_H

#include "aka/str.h"

#define AKA_HTTP2_STREAMS_MAX 100U

/* Of one request's fields, unless LimitRequestFieldSize asks for more. A longer
 * head gets 431, and one that is twice as long ends the connection. */
#define AKA_HTTP2_FIELDS_BYTES (128U << 10)

/* Of all the requests that no child has read yet. */
#define AKA_HTTP2_INPUT_MAX (16U << 20)

/* A stream's window: what the gateway takes in ahead of a child, and a frame. A
 * few uploads that have a child get a wide one, since the usual one allows
 * only 2 MB a second over a round trip of 40 ms. */
#define AKA_HTTP2_WINDOW (80U << 10)
#define AKA_HTTP2_NARROW_WINDOW (4U << 10) /* while memory is short */
#define AKA_HTTP2_WIDE_WINDOW (1U << 20)
#define AKA_HTTP2_WIDE_WINDOWS_MAX 4U

/* A token bucket, which also refills as the client gets real work done. */
struct aka_http2_quota {
    aka_us spent_until_us;
    int64_t earned; /* tokens, which are spent first and do not expire */
};

/* Follows a client's frames by their headers, ahead of libnghttp2. It begins as
 * all zeroes. */
struct aka_http2_meter {
    aka_us read_us; /* when it last had bytes */
    uint32_t preface_got;
    uint8_t header[9];
    uint32_t header_got;
    uint32_t payload_left;
    uint32_t last_stream_id;
    uint64_t block_bytes; /* of the latest HEADERS with its CONTINUATIONs */
    bool is_block_frame;  /* the latest frame is one of those */
    bool awaits_continuation;

    /* The latest stream that the client has reset, and whether it has sent more
     * of it. libnghttp2 keeps no closed streams, and so cannot tell. */
    uint32_t reset_stream_id;
    bool has_sent_after_reset;

    struct aka_http2_quota streams; /* that end without a response */
    struct aka_http2_quota frames;  /* that carry no part of a request */
};

/* Returns what the client has sent too much of, or NULL. */
const char *aka_http2_meter_read(struct aka_http2_meter *meter,
                                 struct aka_str bytes, size_t block_bytes_max,
                                 aka_us now_us);

static inline bool
aka_http2_meter_is_in_block(const struct aka_http2_meter *meter)
{
    return meter->awaits_continuation
           || (meter->is_block_frame && meter->payload_left > 0);
}

/* Credit the client for a response's head, or for a DATA frame of one. */
void aka_http2_meter_answered(struct aka_http2_meter *meter);
void aka_http2_meter_sent_data(struct aka_http2_meter *meter, size_t length);

#endif
