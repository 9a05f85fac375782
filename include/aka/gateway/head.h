/* SPDX-License-Identifier: Apache-2.0 */
/* The gateway's reading of a request, which says when to ask for a worker.
 *
 * It is a hint and no more. The child parses the same bytes again, and only
 * its result counts, so a disagreement can cost time and nothing else. */
#ifndef AKA_HEAD_H
#define AKA_HEAD_H

#include "aka/address.h"
#include "aka/str.h"

/* httpd's LimitRequest* directives, and the most that the gateway takes in. */
struct aka_head_limits {
    uint32_t line_bytes;
    uint32_t field_bytes;
    uint32_t fields;     /* 0 for any number */
    uint64_t body_bytes; /* 0 for any size */
    uint32_t buffer_bytes;
};

enum aka_head_verdict {
    AKA_HEAD_PARTIAL,  /* a worker would only wait for more */
    AKA_HEAD_DOUBTFUL, /* it is unfinished, but httpd may answer it as it is */
    AKA_HEAD_READY
};

enum aka_head_part {
    AKA_HEAD_LINE,
    AKA_HEAD_FIELDS,
    AKA_HEAD_BODY, /* of a known length */
    AKA_HEAD_CHUNKS,
    AKA_HEAD_TRAILERS,
    AKA_HEAD_DONE
};

/* A stretch of the request. Offsets outlive a buffer that grows. */
struct aka_span {
    uint32_t start;
    uint32_t length;
};

/* All zeroes before the first byte. The spans are empty until they are read. */
struct aka_head {
    enum aka_head_part part;
    struct aka_span method;
    struct aka_span target;
    struct aka_span host;
    uint32_t next;     /* where the next line or the next request begins */
    uint32_t searched; /* up to here, that line has no end */
    uint32_t lines;    /* blank ones before the request line, then fields */
    uint32_t head_bytes;
    uint64_t body_bytes;
    bool has_length;
    bool is_chunked;
    bool is_doubtful;
    bool is_tunnel; /* CONNECT: what follows the head is no body */
    bool is_http_1_1;
    bool
        expects_continue; /* the client waits for that before it sends a body */
};

/* `bytes` is all that has come so far, and only grows between calls. */
enum aka_head_verdict aka_head_read(struct aka_head *head, struct aka_str bytes,
                                    const struct aka_head_limits *limits);

static inline struct aka_str aka_span_in(struct aka_span span,
                                         struct aka_str bytes)
{
    return (struct aka_str){span.length ? bytes.text + span.start : "",
                            span.length};
}

/* The value of the last header of that name, in any case. It is empty if there
 * is none, or the head is unfinished. */
struct aka_str aka_head_field(const struct aka_head *head, struct aka_str bytes,
                              const char *name);

#define AKA_PROXY_HEADER_MAX 4096

/* The length of the PROXY protocol's header that `bytes` starts with: 0 if
 * there are too few to tell, and -1 if it is no such header. */
int aka_proxy_header_length(struct aka_str bytes);

/* Sets `address` to the client's, if that whole header names one. */
void aka_proxy_header_source(struct aka_str header,
                             struct aka_address *address);

#endif
