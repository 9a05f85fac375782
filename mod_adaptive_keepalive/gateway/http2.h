/* SPDX-License-Identifier: Apache-2.0 */
/* HTTP/2 on a held connection. aka/http2/session.h speaks the protocol. These
 * files give it the connection's bytes, and make each of its streams one of the
 * gateway's. */
#ifndef AKA_GATEWAY_HTTP2_H
#define AKA_GATEWAY_HTTP2_H

#include "aka/http2/session.h"
#include "gateway/connection.h"

extern const struct aka_protocol aka_http2;

/* http2_offer.c: who gets HTTP/2 in the TLS handshake. */
void aka_http2_offer_register(void);

/* http2_streams.c: the requests of one connection. A request outlives its
 * HTTP/2 stream for as long as a child runs it. */
struct aka_http2_streams {
    struct aka_held *held;
    struct aka_http2_session *session; /* NULL once that is over */
    struct aka_link requests;          /* oldest first */
    uint32_t submitted;                /* of those, to the queue or a child */
    struct aka_buffer memo;            /* as the latest child has left it */
    bool has_opened;                   /* a stream, since this was last reset */
    bool has_responded;
    bool has_client_left; /* so what it has sent in full is still to run */
    bool must_close;      /* it is to take no more streams */
};

/* The session's owner is the struct above. */
extern const struct aka_http2_calls aka_http2_stream_calls;

/* Call these before and after the session sends. The second returns when to
 * call aka_http2_streams_time_out(). */
void aka_http2_streams_prepare(struct aka_http2_streams *streams);
aka_us aka_http2_streams_advance(struct aka_http2_streams *streams);
void aka_http2_streams_time_out(struct aka_http2_streams *streams);

/* Call after the session has been destroyed. */
void aka_http2_streams_free(struct aka_http2_streams *streams);

#endif
