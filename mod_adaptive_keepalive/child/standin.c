/* SPDX-License-Identifier: Apache-2.0 */
/* mod_ssl enforces its access rules and sets its variables by its own TLS
 * object, and on a connection that has none it lets everything pass. The
 * client's cannot leave the gateway. So the child shakes hands with itself, to
 * the same result, and lends mod_ssl that connection's object. */
#include "child/exchange.h"

#include <openssl/err.h>

#include <apr_strings.h>
#include <http_protocol.h>
#include <http_request.h>

#include "common/ssl.h"

/* Server names come from clients, so only so many are kept. */
#define STANDINS_MAX 64U

/* No handshake has more flights. */
#define ROUNDS_MAX 8

#define RECORD_BYTES 16384U

/* Curves that OpenSSL's client does not offer unasked, and some that it does.
 */
#define RARE_CURVES                                                            \
    "brainpoolP256r1:brainpoolP384r1:brainpoolP512r1:P-256:P-384:P-521:X25519"

struct aka_standin {
    apr_pool_t *pool; /* NULL while it is unused */
    const server_rec *base_server;
    const void *vhosts;
    struct aka_handshake handshake;
    apr_port_t port;
    bool is_second_try; /* with any signature, and rare curves */

    struct aka_ssl *server;
    SSL *client; /* until it is made */
    size_t put_bytes;
    size_t record_overhead;
    uint64_t last_use;
};

static struct aka_standin standins[STANDINS_MAX];
static apr_pool_t *lasting_pool;

static struct aka_word get(void *owner)
{
    static char bytes[RECORD_BYTES];
    const struct aka_standin *standin = owner;
    int got = standin->client
                  ? BIO_read(SSL_get_wbio(standin->client), bytes, sizeof bytes)
                  : 0;

    return (struct aka_word){bytes, (size_t)aka_max(got, 0)};
}

static void put(void *owner, struct aka_word bytes)
{
    struct aka_standin *standin = owner;

    standin->put_bytes += bytes.length;
    if (standin->client) {
        BIO_write(SSL_get_rbio(standin->client), bytes.text, (int)bytes.length);
    }
}

static const struct aka_ssl_wire wire = {get, put};

/* Before TLS 1.3 the cipher picks the certificate, and since then these do. */
static const char *signatures_for(int key_type)
{
    switch (key_type) {
    case EVP_PKEY_RSA:
        return "rsa_pss_rsae_sha256:rsa_pss_rsae_sha384";
    case EVP_PKEY_EC:
        return "ECDSA+SHA256:ECDSA+SHA384:ECDSA+SHA512";
    default:
        return NULL;
    }
}

/* A client that offers only what the real one has agreed on. */
static SSL *make_client(const struct aka_standin *standin)
{
    const struct aka_handshake *wanted = &standin->handshake;
    static SSL_CTX *context;
    const unsigned char id[] = {wanted->cipher >> 8, wanted->cipher & 0xff};
    const char *signatures = signatures_for(wanted->key_type);
    const SSL_CIPHER *cipher;
    SSL *ssl;

    context = context ? context : SSL_CTX_new(TLS_client_method());
    ssl = context ? SSL_new(context) : NULL;
    cipher = ssl ? SSL_CIPHER_find(ssl, id) : NULL;
    if (!cipher) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_security_level(ssl, 0);
    SSL_set_min_proto_version(ssl, wanted->version);
    SSL_set_max_proto_version(ssl, wanted->version);
    if (wanted->version < TLS1_3_VERSION) {
        SSL_set_cipher_list(ssl, SSL_CIPHER_get_name(cipher));
    }
    else {
        SSL_set_ciphersuites(ssl, SSL_CIPHER_get_name(cipher));
        if (signatures && !wanted->is_resumed && !standin->is_second_try) {
            SSL_set1_sigalgs_list(ssl, signatures);
        }
    }
    if (standin->is_second_try) {
        SSL_set1_curves_list(ssl, RARE_CURVES);
    }
    if (wanted->server_name[0]) {
        SSL_set_tlsext_host_name(ssl, wanted->server_name);
    }
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(ssl);
    return ssl;
}

static bool run_handshake(struct aka_standin *standin)
{
    apr_status_t rv = APR_EAGAIN;
    char byte;

    for (int i = 0; i < ROUNDS_MAX && APR_STATUS_IS_EAGAIN(rv); i++) {
        SSL_do_handshake(standin->client);
        ERR_clear_error();
        rv = aka_ssl_shake_hands(standin->server);
    }
    /* A byte of data brings the client its tickets, and shows a record's cost.
     */
    standin->put_bytes = 0;
    if (rv != APR_SUCCESS
        || aka_ssl_write(standin->server, (struct aka_word){"", 1})) {
        return false;
    }
    standin->record_overhead = standin->put_bytes - 1;
    return SSL_read(standin->client, &byte, 1) == 1;
}

/* Resumes `*session` if there is one, and leaves this handshake's there. */
static bool shake_hands(struct aka_standin *standin,
                        const struct aka_start *start,
                        apr_bucket_alloc_t *buckets, SSL_SESSION **session)
{
    conn_rec *c = aka_hooks_create_connection(standin->pool, &start->local,
                                              &start->peer, buckets);
    bool is_done;

    standin->server = aka_ssl_open(c, &wire, standin);
    standin->client = make_client(standin);
    is_done = standin->server && standin->client
              && (!*session || SSL_set_session(standin->client, *session))
              && run_handshake(standin);
    if (is_done) {
        SSL_SESSION_free(*session);
        *session = SSL_get1_session(standin->client);
        /* Or else they would take their sessions for broken. */
        SSL_set_shutdown(standin->client, SSL_SENT_SHUTDOWN);
        SSL_set_shutdown(standin->server->ssl, SSL_SENT_SHUTDOWN);
    }
    SSL_free(standin->client);
    standin->client = NULL;
    return is_done;
}

/* In all that an access rule can have a use for. */
static bool is_faithful(const struct aka_standin *standin)
{
    const struct aka_handshake *wanted = &standin->handshake;
    struct aka_handshake got;

    aka_ssl_describe(standin->server, &got);
    return got.version == wanted->version && got.cipher == wanted->cipher
           && strcmp(got.server_name, wanted->server_name) == 0;
}

static bool make(struct aka_standin *standin,
                 const struct aka_exchange *exchange, bool is_second_try)
{
    const struct aka_start *start = &exchange->start;
    apr_bucket_alloc_t *buckets = exchange->c->bucket_alloc;
    SSL_SESSION *session = NULL;
    bool is_made;

    if (standin->pool) {
        apr_pool_destroy(standin->pool);
    }
    *standin = (struct aka_standin){.base_server = exchange->c->base_server,
                                    .vhosts = exchange->c->vhost_lookup_data,
                                    .port = exchange->c->local_addr->port,
                                    .handshake = start->handshake,
                                    .is_second_try = is_second_try};
    apr_pool_create(&standin->pool, lasting_pool);
    is_made = shake_hands(standin, start, buckets, &session)
              && (!start->handshake.is_resumed
                  || shake_hands(standin, start, buckets, &session))
              && is_faithful(standin);
    SSL_SESSION_free(session);
    ERR_clear_error();
    if (!is_made) {
        apr_pool_destroy(standin->pool);
        *standin = (struct aka_standin){0};
    }
    return is_made;
}

static bool fits(const struct aka_standin *standin,
                 const struct aka_exchange *exchange)
{
    const conn_rec *c = exchange->c;

    return standin->base_server == c->base_server
           && standin->vhosts == c->vhost_lookup_data
           && standin->port == c->local_addr->port
           && memcmp(&standin->handshake, &exchange->start.handshake,
                     sizeof standin->handshake)
                  == 0;
}

static struct aka_standin *find(const struct aka_exchange *exchange)
{
    struct aka_standin *stalest = standins;

    for (size_t i = 0; i < STANDINS_MAX; i++) {
        if (fits(&standins[i], exchange)) {
            return &standins[i];
        }
        if (standins[i].last_use < stalest->last_use) {
            stalest = &standins[i];
        }
    }
    return make(stalest, exchange, false) || make(stalest, exchange, true)
               ? stalest
               : NULL;
}

bool aka_standin_attach(struct aka_exchange *exchange)
{
    static uint64_t uses;
    static const module *ssl_module;
    struct aka_standin *standin = find(exchange);

    if (!standin) {
        return false;
    }
    ssl_module = ssl_module ? ssl_module : aka_ssl_module();
    standin->last_use = ++uses;
    /* This alone differs for each connection. mod_ssl keeps no session object
     * in a cache, where a change of its id would lose it. */
    SSL_SESSION_set1_id(SSL_get_session(standin->server->ssl),
                        exchange->start.session_id,
                        exchange->start.session_id_bytes);
    ap_set_module_config(
        exchange->c->conn_config, ssl_module,
        ap_get_module_config(standin->server->c->conn_config, ssl_module));
    exchange->standin = standin;
    return true;
}

size_t aka_standin_overhead(const struct aka_standin *standin, size_t bytes)
{
    return standin ? (bytes + RECORD_BYTES - 1) / RECORD_BYTES
                         * standin->record_overhead
                   : 0;
}

/* On a connection with a master, mod_ssl refuses a request that it would
 * otherwise renegotiate for. Other modules would take it for an HTTP/2 stream,
 * so it has one only for that check. */
static int before_access_check(request_rec *r)
{
    const struct aka_exchange *exchange = aka_exchange_of(r->connection);

    if (exchange && exchange->standin) {
        r->connection->master = exchange->standin->server->c;
    }
    return DECLINED;
}

/* Also in later hooks, as a refusal skips the rest of the check. */
static int after_access_check(request_rec *r)
{
    if (aka_exchange_of(r->connection)) {
        r->connection->master = NULL;
    }
    return DECLINED;
}

/* OpenSSL's client always says that it can, whatever the real one has said. */
static int correct_renegotiation(request_rec *r)
{
    const struct aka_exchange *exchange = aka_exchange_of(r->connection);
    bool is_secure = exchange && exchange->start.has_secure_renegotiation;

    if (!exchange || !exchange->standin) {
        return DECLINED;
    }
    if (apr_table_get(r->notes, "ssl-secure-reneg")) {
        apr_table_setn(r->notes, "ssl-secure-reneg", is_secure ? "1" : "0");
    }
    if (apr_table_get(r->subprocess_env, "SSL_SECURE_RENEG")) {
        apr_table_setn(r->subprocess_env, "SSL_SECURE_RENEG",
                       is_secure ? "true" : "false");
    }
    return DECLINED;
}

/* pchild has the buckets' allocator, so it outlives these. */
static void child_init(apr_pool_t *pchild, server_rec *s)
{
    (void)s;
    lasting_pool = pchild;
}

void aka_standin_register(void)
{
    static const char *const mod_ssl[] = {AKA_SSL_MODULE, NULL};

    ap_hook_check_access(before_access_check, NULL, mod_ssl,
                         APR_HOOK_MIDDLE - 1, AP_AUTH_INTERNAL_PER_CONF);
    ap_hook_check_access(after_access_check, mod_ssl, NULL, APR_HOOK_MIDDLE + 1,
                         AP_AUTH_INTERNAL_PER_CONF);
    ap_hook_fixups(after_access_check, NULL, NULL, APR_HOOK_REALLY_FIRST - 1);
    ap_hook_log_transaction(after_access_check, NULL, NULL,
                            APR_HOOK_REALLY_FIRST);
    ap_hook_child_init(child_init, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_fixups(correct_renegotiation, mod_ssl, NULL, APR_HOOK_MIDDLE);
}
