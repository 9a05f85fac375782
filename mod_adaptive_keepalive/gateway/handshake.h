/* SPDX-License-Identifier: Apache-2.0 */
/* TLS handshakes. Every setting and every choice in them is mod_ssl's. They run
 * as jobs, since they compute for long, and may wait for a session cache, an
 * OCSP responder or a hardware key. Only OpenSSL's object is kept afterwards.
 */
#ifndef AKA_GATEWAY_HANDSHAKE_H
#define AKA_GATEWAY_HANDSHAKE_H

#include "gateway/wire.h"

enum aka_handshake_result {
    AKA_HANDSHAKE_BUSY,    /* the wire's source is posted when that changes */
    AKA_HANDSHAKE_WAITING, /* for the client */
    AKA_HANDSHAKE_DONE,    /* the wire has its TLS */
    AKA_HANDSHAKE_FAILED
};

bool aka_handshakes_start(void);

/* Call at each beat. It adds threads if none has come free since the last. */
void aka_handshakes_review(void);

struct aka_handshake_job *aka_handshake_open(struct aka_wire *wire,
                                             const union aka_sockaddr *local,
                                             const union aka_sockaddr *peer);

/* While it is busy, the socket must stay open, and nobody else may read it. */
enum aka_handshake_result aka_handshake_advance(struct aka_handshake_job *job);

/* Once it is done: the protocol that httpd has chosen, as in ALPN. */
const char *aka_handshake_protocol(const struct aka_handshake_job *job);

/* An estimate of the memory that it takes. */
int64_t aka_handshake_bytes(const struct aka_handshake_job *job);

/* It must not be busy. */
void aka_handshake_free(struct aka_handshake_job *job);

#endif
