/* SPDX-License-Identifier: Apache-2.0 */
#include "child/blank_ssl.h"

#include <openssl/err.h>

/* No handshake has more flights. */
#define ROUNDS_MAX 8

/* With a key of its own, which protects nothing and is quick to make. */
static SSL_CTX *make_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_id(EVP_PKEY_EC, NULL);
    X509 *certificate = X509_new();
    EVP_PKEY *key = NULL;
    bool is_made =
        context && maker && certificate && EVP_PKEY_keygen_init(maker) > 0
        && EVP_PKEY_CTX_set_ec_paramgen_curve_nid(maker, NID_X9_62_prime256v1)
               > 0
        && EVP_PKEY_keygen(maker, &key) > 0
        && X509_gmtime_adj(X509_getm_notBefore(certificate), 0)
        && X509_gmtime_adj(X509_getm_notAfter(certificate), 0)
        && X509_set_pubkey(certificate, key)
        && X509_sign(certificate, key, EVP_sha256())
        && SSL_CTX_set_cipher_list(context, "ALL:@SECLEVEL=0")
        && SSL_CTX_set1_curves_list(context, "P-256")
        && SSL_CTX_use_certificate(context, certificate)
        && SSL_CTX_use_PrivateKey(context, key);

    X509_free(certificate);
    EVP_PKEY_free(key);
    EVP_PKEY_CTX_free(maker);
    if (!is_made) {
        SSL_CTX_free(context);
        return NULL;
    }
    /* The system's openssl.cnf may have turned versions or tickets off. */
    SSL_CTX_clear_options(context, SSL_OP_NO_SSL_MASK | SSL_OP_NO_TICKET);
    return context;
}

static SSL *make_end(SSL_CTX *context, int version, BIO *bio)
{
    SSL *ssl = SSL_new(context);

    if (!ssl) {
        BIO_free(bio);
        return NULL;
    }
    SSL_set_min_proto_version(ssl, version);
    SSL_set_max_proto_version(ssl, version);
    SSL_set_bio(ssl, bio, bio);
    return ssl;
}

static bool run_handshake(SSL *client, SSL *server)
{
    char byte;

    for (int i = 0; i < ROUNDS_MAX; i++) {
        SSL_connect(client);
        if (SSL_accept(server) == 1 && SSL_connect(client) == 1) {
            /* That brings the client its tickets. */
            SSL_read(client, &byte, 1);
            return true;
        }
    }
    return false;
}

/* Resumes `*session` if there is one, and leaves this handshake's there. */
static SSL *shake_hands(SSL_CTX *context, int version, SSL_SESSION **session)
{
    BIO *ends[2];
    SSL *client;
    SSL *server;

    if (!BIO_new_bio_pair(&ends[0], 0, &ends[1], 0)) {
        return NULL;
    }
    client = make_end(context, version, ends[0]);
    server = make_end(context, version, ends[1]);
    if (client && server && (!*session || SSL_set_session(client, *session))
        && run_handshake(client, server)) {
        SSL_SESSION_free(*session);
        *session = SSL_get1_session(client);
        /* Or else they would take their sessions for broken. */
        SSL_set_shutdown(client, SSL_SENT_SHUTDOWN);
        SSL_set_shutdown(server, SSL_SENT_SHUTDOWN);
    }
    else {
        SSL_free(server);
        server = NULL;
    }
    SSL_free(client);
    return server;
}

SSL *aka_blank_ssl(int version, bool is_resumed)
{
    static SSL *blanks[TLS1_3_VERSION - SSL3_VERSION + 1][2];
    static SSL_CTX *context;
    SSL_SESSION *session = NULL;
    SSL **blank;

    if (version < SSL3_VERSION || version > TLS1_3_VERSION) {
        return NULL;
    }
    blank = &blanks[version - SSL3_VERSION][is_resumed];
    if (*blank) {
        return *blank;
    }
    context = context ? context : make_context();
    if (context && is_resumed) {
        SSL_free(shake_hands(context, version, &session));
    }
    *blank = context ? shake_hands(context, version, &session) : NULL;
    SSL_SESSION_free(session);
    ERR_clear_error();
    return *blank;
}
