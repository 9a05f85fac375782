/* SPDX-License-Identifier: Apache-2.0 */
/* Follows plain HTTP/1 on one connection, to tell when it is idle and who its
 * client is. Bytes may come in any split. Memory is fixed, and bodies are
 * counted, never copied. */
#ifndef AKA_FRAMING_H
#define AKA_FRAMING_H

#include "framing_message.h"

/* The requests alone, for a host that knows by other means when a connection
 * is idle. All zeroes is the start of a request. */
struct aka_requests {
    unsigned traits;
    struct aka_parser parser;
};

/* Starts afresh, which recovers from anything that was not understood. */
void aka_requests_restart(struct aka_requests *requests);

void aka_requests_feed(struct aka_requests *requests, const void *bytes,
                       size_t length);

/* The traits of the last request, and the lasting ones of those before. While
 * a head is incomplete or not understood, only lasting traits are given, so
 * that the client counts as protected. */
unsigned aka_requests_traits(const struct aka_requests *requests);

enum aka_framing_state {
    AKA_FRAMING_BUSY, /* also before the first response, and after the last */
    AKA_FRAMING_IDLE, /* every request is wholly read and wholly answered */
    AKA_FRAMING_LOST  /* for good: TLS, Upgrade, CONNECT, or not understood */
};

/* Both directions. All zeroes is a new connection. */
struct aka_framing {
    struct aka_requests requests;
    struct aka_parser response;
    unsigned response_traits;
    uint64_t bodiless; /* bit N: the Nth unanswered request is a HEAD */
    uint32_t unanswered;
    uint32_t responses; /* final ones that have begun; it wraps */
    bool is_kept;       /* the last of them left the connection open */
};

/* What the server read, and what it wrote. */
void aka_framing_read(struct aka_framing *framing, const void *bytes,
                      size_t length);
void aka_framing_wrote(struct aka_framing *framing, const void *bytes,
                       size_t length);

/* Bytes that the server sent without their passing through its memory. */
void aka_framing_wrote_unseen(struct aka_framing *framing, uint64_t length);

enum aka_framing_state aka_framing_state(const struct aka_framing *framing);

/* aka_requests_traits(), and AKA_TRAIT_STOCK if a response showed it. */
unsigned aka_framing_traits(const struct aka_framing *framing);

#endif
