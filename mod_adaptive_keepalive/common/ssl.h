/* SPDX-License-Identifier: Apache-2.0 */
/* mod_ssl's end of a TLS connection, run without blocking and without a
 * socket. Every setting and every choice is mod_ssl's. */
#ifndef AKA_COMMON_SSL_H
#define AKA_COMMON_SSL_H

#include "common/hooks.h"

#include <openssl/ssl.h>

/* Where its records come from and go to. */
struct aka_ssl_wire {
    struct aka_word (*get)(void *owner); /* of no length if there are none */
    void (*put)(void *owner, struct aka_word bytes);
};

struct aka_ssl {
    conn_rec *c;
    SSL *ssl;
    const struct aka_ssl_wire *wire;
    void *owner;
    apr_bucket_brigade *bb;
};

void aka_ssl_register(void);

/* Whether mod_ssl serves this server, as of post_config. */
bool aka_ssl_serves(const server_rec *s);

/* False if mod_ssl has another libssl than ours, whose objects we cannot use.
 */
bool aka_ssl_is_usable(void);

/* Whether OpenSSL asks a served server's clients for certificates, whoever has
 * told it to. */
bool aka_ssl_verifies(const server_rec *s);

module *aka_ssl_module(void);

/* It lives in the connection's pool. NULL if mod_ssl refuses. */
struct aka_ssl *aka_ssl_open(conn_rec *c, const struct aka_ssl_wire *wire,
                             void *owner);

/* These two return APR_EAGAIN when the wire has no more. What is read is valid
 * until the next call. */
apr_status_t aka_ssl_shake_hands(struct aka_ssl *tls);
apr_status_t aka_ssl_read(struct aka_ssl *tls, size_t most,
                          struct aka_word *bytes);

apr_status_t aka_ssl_write(struct aka_ssl *tls, struct aka_word bytes);

/* Says close_notify. Nothing can be read or written afterwards. */
void aka_ssl_shut_down(struct aka_ssl *tls);

void aka_ssl_describe(const struct aka_ssl *tls,
                      struct aka_handshake *handshake);

#endif
