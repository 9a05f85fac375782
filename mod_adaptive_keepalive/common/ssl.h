/* SPDX-License-Identifier: Apache-2.0 */
/* mod_ssl's settings, and its TLS object for a connection. */
#ifndef AKA_COMMON_SSL_H
#define AKA_COMMON_SSL_H

#include "common/hooks.h"

#include <openssl/ssl.h>

void aka_ssl_register(void);

/* Whether mod_ssl serves this server, as of post_config. */
bool aka_ssl_serves(const server_rec *s);

/* False if mod_ssl has another libssl than ours, whose objects we cannot use.
 */
bool aka_ssl_is_usable(void);

/* Whether OpenSSL asks a served server's clients for certificates, whoever has
 * told it to. */
bool aka_ssl_verifies(const server_rec *s);

/* That of a served server, or NULL. */
SSL_CTX *aka_ssl_context(const server_rec *s);
bool aka_ssl_offers_tls_1_3(const server_rec *s);

module *aka_ssl_module(void);

/* Has mod_ssl set a connection up, on any thread. Its object lasts as long as
 * the connection's pool. NULL if mod_ssl refuses. */
SSL *aka_ssl_open(conn_rec *c);

/* That object again, or NULL for any other connection. */
SSL *aka_ssl_of(const conn_rec *c);

/* Where mod_ssl keeps that object for such a connection, or NULL if its record
 * is not as we know it. */
SSL **aka_ssl_place(const conn_rec *c, const SSL *ssl);

void aka_ssl_describe(const SSL *ssl, struct aka_handshake *handshake);

#endif
