/* SPDX-License-Identifier: Apache-2.0 */
#include "common/ssl.h"

#include <dlfcn.h>

#include <apr_hash.h>
#include <apr_optional_hooks.h>
#include <apr_strings.h>
#include <http_connection.h>

/* Two of mod_ssl's optional hooks. Distributions package their header apart. */
typedef int ssl_HOOK_init_server_t(server_rec *s, apr_pool_t *p, int is_proxy,
                                   SSL_CTX *ctx);
typedef int ssl_HOOK_pre_handshake_t(conn_rec *c, SSL *ssl, int is_proxy);

#define OBJECT_KEY "aka-ssl"

static apr_hash_t *served;

static _Thread_local const conn_rec *opening;

static int init_server(server_rec *s, apr_pool_t *p, int is_proxy, SSL_CTX *ctx)
{
    if (!is_proxy) {
        apr_hash_set(served, apr_pmemdup(p, &s, sizeof(void *)), sizeof(void *),
                     ctx);
    }
    return OK;
}

SSL_CTX *aka_ssl_context(const server_rec *s)
{
    return apr_hash_get(served, &s, sizeof(void *));
}

bool aka_ssl_serves(const server_rec *s)
{
    return aka_ssl_context(s) != NULL;
}

bool aka_ssl_verifies(const server_rec *s)
{
    return SSL_CTX_get_verify_mode(aka_ssl_context(s)) != SSL_VERIFY_NONE;
}

bool aka_ssl_offers_tls_1_3(const server_rec *s)
{
    SSL_CTX *context = aka_ssl_context(s);
    long most =
        context ? SSL_CTX_get_max_proto_version(context) : TLS1_2_VERSION;

    return (most == 0 || most >= TLS1_3_VERSION)
           && !(SSL_CTX_get_options(context) & SSL_OP_NO_TLSv1_3);
}

module *aka_ssl_module(void)
{
    return ap_find_linked_module(AKA_SSL_MODULE);
}

bool aka_ssl_is_usable(void)
{
    const module *ssl_module = aka_ssl_module();
    void *library = NULL;
    Dl_info info;
    bool is_same;

    /* Linked into httpd, its libssl comes first, and so is ours as well. */
    if (!ssl_module->dynamic_load_handle) {
        return dlsym(RTLD_DEFAULT, "SSL_new") != NULL;
    }
    if (dladdr(ssl_module, &info)) {
        library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }
    is_same = library && dlsym(library, "SSL_new") == (void *)SSL_new;
    if (library) {
        dlclose(library);
    }
    return is_same;
}

static apr_status_t release(void *ssl)
{
    SSL_free(ssl);
    return APR_SUCCESS;
}

/* mod_ssl frees its object at any failure, so we keep a reference. */
static int pre_handshake(conn_rec *c, SSL *ssl, int is_proxy)
{
    (void)is_proxy;
    if (opening == c && SSL_up_ref(ssl)) {
        apr_pool_userdata_setn(ssl, OBJECT_KEY, release, c->pool);
    }
    return OK;
}

SSL *aka_ssl_open(conn_rec *c)
{
    bool is_open;

    opening = c;
    is_open = aka_hooks_connect_only(c, AKA_SSL_MODULE);
    opening = NULL;
    return is_open ? aka_ssl_of(c) : NULL;
}

SSL *aka_ssl_of(const conn_rec *c)
{
    void *ssl = NULL;

    apr_pool_userdata_get(&ssl, OBJECT_KEY, c->pool);
    return ssl;
}

/* The record is private to mod_ssl, and has always begun with the object. */
SSL **aka_ssl_place(const conn_rec *c, const SSL *ssl)
{
    SSL **place = ap_get_module_config(c->conn_config, aka_ssl_module());

    return place && *place == ssl ? place : NULL;
}

/* For a block cipher it is the most, as the padding varies. */
static uint8_t record_overhead(const SSL_CIPHER *cipher, int version)
{
    const int nonce_bytes = EVP_GCM_TLS_EXPLICIT_IV_LEN;
    const int block_bytes = EVP_MAX_IV_LENGTH;
    const EVP_MD *digest;

    if (SSL_CIPHER_is_aead(cipher)) {
        return SSL3_RT_HEADER_LENGTH + EVP_GCM_TLS_TAG_LEN
               + (version >= TLS1_3_VERSION ? 1
                  : SSL_CIPHER_get_cipher_nid(cipher) == NID_chacha20_poly1305
                      ? 0
                      : nonce_bytes);
    }
    digest = EVP_get_digestbynid(SSL_CIPHER_get_digest_nid(cipher));
    return (uint8_t)(SSL3_RT_HEADER_LENGTH + 2 * block_bytes
                     + (digest ? EVP_MD_size(digest) : 0));
}

void aka_ssl_describe(const SSL *ssl, struct aka_handshake *handshake)
{
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    const SSL_CIPHER *cipher = SSL_get_current_cipher(ssl);
    const EVP_PKEY *key = SSL_get_privatekey(ssl);
    unsigned length = 0;
    const unsigned char *id = SSL_SESSION_get_id(SSL_get_session(ssl), &length);

    handshake->version = SSL_version(ssl);
    handshake->cipher = SSL_CIPHER_get_protocol_id(cipher);
    handshake->is_resumed = SSL_session_reused((SSL *)ssl) == 1;
    handshake->key_type = key ? EVP_PKEY_id(key) : 0;
    handshake->record_overhead = record_overhead(cipher, handshake->version);
    handshake->has_secure_renegotiation =
        SSL_get_secure_renegotiation_support((SSL *)ssl);
    handshake->session_id_bytes = (uint8_t)aka_min(length, AKA_SESSION_ID_MAX);
    memcpy(handshake->session_id, id, handshake->session_id_bytes);
    apr_cpystrn(handshake->server_name, name ? name : "",
                sizeof handshake->server_name);
}

static int pre_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp)
{
    (void)plog;
    (void)ptemp;
    served = apr_hash_make(pconf);
    return OK;
}

void aka_ssl_register(void)
{
    ap_hook_pre_config(pre_config, NULL, NULL, APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(ssl, init_server, init_server, NULL, NULL,
                      APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(ssl, pre_handshake, pre_handshake, NULL, NULL,
                      APR_HOOK_MIDDLE);
}
