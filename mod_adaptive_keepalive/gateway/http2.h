/* SPDX-License-Identifier: Apache-2.0 */
/* HTTP/2 on a held connection. aka/http2/session.h speaks the protocol. These
 * files give it the connection's bytes, and make each of its streams one of the
 * gateway's. */
#ifndef AKA_GATEWAY_HTTP2_H
#define AKA_GATEWAY_HTTP2_H

#include "aka/http2/session.h"
#include "gateway/connection.h"
#include "gateway/stream.h"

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
    aka_us sent_us;     /* when any of them last had output taken */
    aka_us reviewed_us; /* when their stalls were last looked at */
    bool has_opened;    /* a stream, since this was last reset */
    bool has_responded;
    bool has_client_left; /* so what it has sent in full is still to run */
    bool is_browser;      /* or a proxy that passes one's requests on */
    bool must_close;      /* it is to take no more streams */
};

struct aka_http2_request {
    struct aka_link link;
    struct aka_http2_stream http2;
    struct aka_http2_streams *streams;
    struct aka_stream *stream; /* NULL if it was given up before it ran */
    const struct aka_vhost_info *vhost;
    aka_us began_us;
    aka_us heard_us;
    aka_us blocked_us; /* since when its window has been shut, or 0 */
    aka_us over_us;    /* when its child and its response were through, or 0 */
    bool is_closed;    /* the session has forgotten it */
    bool is_submitted;
    bool is_doubtful; /* its client may wait for an answer before it goes on */
    bool expects_continue;
    bool has_continued;
    bool has_length;
    bool has_timed_out; /* waiting for its body */
    bool is_counted;
    bool follows_stop; /* it came when the server was stopping */
};

/* The session's owner is a struct aka_http2_streams. */
extern const struct aka_http2_calls aka_http2_stream_calls;

/* Call these before and after the session sends. */
void aka_http2_streams_prepare(struct aka_http2_streams *streams);
void aka_http2_streams_advance(struct aka_http2_streams *streams);

/* Call after the session has been destroyed. */
void aka_http2_streams_free(struct aka_http2_streams *streams);

/* To a child that has the stream, its client has left. */
void aka_http2_cut_off(struct aka_stream *stream, int error);

/* http2_stalls.c: streams whose client does not send, or does not read. Call
 * the first after the session has sent. It returns when to call the second. */
aka_us aka_http2_stalls_review(struct aka_http2_streams *streams);
void aka_http2_stalls_time_out(struct aka_http2_streams *streams);

#endif
