/* SPDX-License-Identifier: Apache-2.0 */
/* mod_ssl enforces its access rules and sets its variables by its own TLS
 * object, and on a connection that has none it lets everything pass. The
 * client's cannot leave the gateway, so the child lends mod_ssl a stand-in.
 *
 * mod_ssl sets a connection up and chooses its server from a ClientHello that
 * has the client's server name and nothing that could be agreed on. That takes
 * no key and no session. The failed object is then replaced by a blank one,
 * which is given the client's version, cipher, certificate, name and session
 * id. */
#include "child/exchange.h"

#include <openssl/err.h>

#include <apr_strings.h>
#include <http_protocol.h>
#include <http_request.h>

#include "child/blank_ssl.h"
#include "common/ssl.h"

/* Server names come from clients, so only so many are kept. */
#define STANDINS_MAX 8U

#define RECORD_BYTES 16384U

struct aka_standin {
    apr_pool_t *pool; /* NULL while it is unused */
    const server_rec *base_server;
    const void *vhosts;
    apr_port_t port;
    const char *server_name;

    conn_rec *c;
    SSL *configured; /* mod_ssl's own, with the settings for that name */
    SSL **place;     /* where mod_ssl looks for it */
    uint64_t last_use;
};

static struct aka_standin standins[STANDINS_MAX];
static apr_pool_t *lasting_pool;

static void put_number(BIO *bio, size_t number, int width)
{
    while (width-- > 0) {
        BIO_write(bio, &(unsigned char){(unsigned char)(number >> 8 * width)},
                  1);
    }
}

/* For SSL 3.0 and the null cipher. RFC 8446 has the layout. */
static void put_hello(BIO *bio, const char *name)
{
    static const char random_and_no_session[SSL3_RANDOM_SIZE + 1];
    size_t length = strlen(name);
    size_t extensions = length > 0 ? length + 9 : 0;
    size_t message = 2 + sizeof random_and_no_session + 4 + 2 + 2 + extensions;

    put_number(bio, SSL3_RT_HANDSHAKE, 1);
    put_number(bio, SSL3_VERSION, 2);
    put_number(bio, SSL3_HM_HEADER_LENGTH + message, 2);
    put_number(bio, SSL3_MT_CLIENT_HELLO, 1);
    put_number(bio, message, 3);
    put_number(bio, SSL3_VERSION, 2);
    BIO_write(bio, random_and_no_session, sizeof random_and_no_session);
    put_number(bio, 2, 2); /* ciphers */
    put_number(bio, 0, 2);
    put_number(bio, 1, 1); /* compression methods */
    put_number(bio, 0, 1);
    put_number(bio, extensions, 2);
    if (length > 0) {
        put_number(bio, TLSEXT_TYPE_server_name, 2);
        put_number(bio, length + 5, 2);
        put_number(bio, length + 3, 2);
        put_number(bio, TLSEXT_NAMETYPE_host_name, 1);
        put_number(bio, length, 2);
        BIO_write(bio, name, (int)length);
    }
}

static bool choose_server(SSL *ssl, const char *name)
{
    BIO *bio = BIO_new(BIO_s_mem());
    bool has_read_hello;

    if (!bio) {
        return false;
    }
    put_hello(bio, name);
    SSL_set_bio(ssl, bio, bio);
    SSL_accept(ssl);
    has_read_hello = SSL_get_state(ssl) == TLS_ST_SR_CLNT_HELLO;
    ERR_clear_error();
    return has_read_hello;
}

static bool make(struct aka_standin *standin,
                 const struct aka_exchange *exchange)
{
    const struct aka_start *start = &exchange->start;

    if (standin->pool) {
        apr_pool_destroy(standin->pool);
    }
    *standin = (struct aka_standin){.vhosts = exchange->c->vhost_lookup_data,
                                    .port = exchange->c->local_addr->port};
    apr_pool_create(&standin->pool, lasting_pool);
    standin->server_name =
        apr_pstrdup(standin->pool, start->handshake.server_name);
    standin->c = aka_hooks_create_connection(
        standin->pool, &start->local, &start->peer, exchange->c->bucket_alloc);
    standin->configured = aka_ssl_open(standin->c);
    if (standin->configured
        && choose_server(standin->configured, standin->server_name)
        && (standin->place = aka_ssl_place(standin->c, standin->configured))) {
        standin->base_server = exchange->c->base_server;
    }
    return standin->base_server != NULL;
}

static bool fits(const struct aka_standin *standin,
                 const struct aka_exchange *exchange)
{
    const conn_rec *c = exchange->c;

    return standin->base_server == c->base_server
           && standin->vhosts == c->vhost_lookup_data
           && standin->port == c->local_addr->port
           && strcmp(standin->server_name,
                     exchange->start.handshake.server_name)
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
    return make(stalest, exchange) ? stalest : NULL;
}

/* A server may have a certificate for each type of key. */
static void choose_certificate(SSL *blank, int key_type)
{
    long has_next = SSL_set_current_cert(blank, SSL_CERT_SET_FIRST);

    while (has_next && EVP_PKEY_id(SSL_get_privatekey(blank)) != key_type) {
        has_next = SSL_set_current_cert(blank, SSL_CERT_SET_NEXT);
    }
}

/* In all that an access rule or a variable can have a use for. */
static bool dress(SSL *blank, const struct aka_standin *standin,
                  const struct aka_handshake *handshake)
{
    const unsigned char id[] = {handshake->cipher >> 8,
                                handshake->cipher & 0xff};
    const SSL_CIPHER *cipher = SSL_CIPHER_find(blank, id);
    const char *name = standin->server_name[0] ? standin->server_name : NULL;
    SSL_SESSION *session = SSL_get_session(blank);

    if (!cipher
        || !SSL_set_SSL_CTX(blank, SSL_get_SSL_CTX(standin->configured))) {
        return false;
    }
    choose_certificate(blank, handshake->key_type);
    SSL_set_verify(blank, SSL_get_verify_mode(standin->configured), NULL);
    return SSL_set_app_data(blank, standin->c)
           && SSL_SESSION_set_cipher(session, cipher)
           && SSL_SESSION_set1_id(session, handshake->session_id,
                                  handshake->session_id_bytes)
           && SSL_SESSION_set1_hostname(session, name)
           && SSL_set_tlsext_host_name(blank, name);
}

bool aka_standin_attach(struct aka_exchange *exchange)
{
    static uint64_t uses;
    static const module *ssl_module;
    const struct aka_handshake *handshake = &exchange->start.handshake;
    struct aka_standin *standin = find(exchange);
    SSL *blank = aka_blank_ssl(handshake->version, handshake->is_resumed);

    if (!standin || !blank || !dress(blank, standin, handshake)) {
        return false;
    }
    ssl_module = ssl_module ? ssl_module : aka_ssl_module();
    standin->last_use = ++uses;
    *standin->place = blank;
    ap_set_module_config(
        exchange->c->conn_config, ssl_module,
        ap_get_module_config(standin->c->conn_config, ssl_module));
    exchange->standin = standin;
    return true;
}

bool aka_standin_is_allowed(const struct aka_exchange *exchange)
{
    static const uint64_t bans[] = {SSL_OP_NO_SSLv3, SSL_OP_NO_TLSv1,
                                    SSL_OP_NO_TLSv1_1, SSL_OP_NO_TLSv1_2,
                                    SSL_OP_NO_TLSv1_3};
    const struct aka_handshake *handshake = &exchange->start.handshake;
    SSL *ssl = exchange->standin->configured;
    const STACK_OF(SSL_CIPHER) *ciphers = SSL_get_ciphers(ssl);
    long most = SSL_get_max_proto_version(ssl);
    bool has_cipher = false;

    for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++) {
        has_cipher |=
            SSL_CIPHER_get_protocol_id(sk_SSL_CIPHER_value(ciphers, i))
            == handshake->cipher;
    }
    return has_cipher && handshake->version >= SSL_get_min_proto_version(ssl)
           && (most == 0 || handshake->version <= most)
           && !(SSL_get_options(ssl) & bans[handshake->version - SSL3_VERSION]);
}

bool aka_standin_is_of(const struct aka_standin *standin, const server_rec *s)
{
    return SSL_get_SSL_CTX(standin->configured) == aka_ssl_context(s);
}

size_t aka_standin_overhead(const struct aka_exchange *exchange, size_t bytes)
{
    return (bytes + RECORD_BYTES - 1) / RECORD_BYTES
           * exchange->start.handshake.record_overhead;
}

/* On a connection with a master, mod_ssl refuses a request that it would
 * otherwise renegotiate for. Other modules would take it for an HTTP/2 stream,
 * so it has one only for that check. */
static int before_access_check(request_rec *r)
{
    const struct aka_exchange *exchange = aka_exchange_of(r->connection);

    if (exchange && exchange->standin) {
        r->connection->master = exchange->standin->c;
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
    bool is_secure =
        exchange && exchange->start.handshake.has_secure_renegotiation;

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
