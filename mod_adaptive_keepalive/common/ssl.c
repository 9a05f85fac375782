/* SPDX-License-Identifier: Apache-2.0 */
#include "common/ssl.h"

#include <dlfcn.h>

#include <apr_hash.h>
#include <apr_optional_hooks.h>
#include <apr_strings.h>
#include <http_connection.h>
#include <util_filter.h>

/* Two of mod_ssl's optional hooks. Distributions package their header apart. */
typedef int ssl_HOOK_init_server_t(server_rec *s, apr_pool_t *p, int is_proxy,
                                   SSL_CTX *ctx);
typedef int ssl_HOOK_pre_handshake_t(conn_rec *c, SSL *ssl, int is_proxy);

static ap_filter_rec_t *input_filter_handle;
static ap_filter_rec_t *output_filter_handle;
static apr_hash_t *served;
static struct aka_ssl *opening;

static apr_status_t input_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                 ap_input_mode_t mode, apr_read_type_e block,
                                 apr_off_t wanted)
{
    const struct aka_ssl *tls = f->ctx;
    struct aka_word bytes = tls->wire->get(tls->owner);

    /* mod_ssl keeps what it did not ask for, which saves a read a record. */
    (void)mode;
    (void)block;
    (void)wanted;
    if (bytes.length == 0) {
        return APR_EAGAIN;
    }
    APR_BRIGADE_INSERT_TAIL(bb, apr_bucket_heap_create(bytes.text, bytes.length,
                                                       NULL, bb->bucket_alloc));
    return APR_SUCCESS;
}

static apr_status_t output_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    const struct aka_ssl *tls = f->ctx;

    while (!APR_BRIGADE_EMPTY(bb)) {
        apr_bucket *b = APR_BRIGADE_FIRST(bb);
        struct aka_word bytes;

        if (apr_bucket_read(b, &bytes.text, &bytes.length, APR_BLOCK_READ)
                == APR_SUCCESS
            && bytes.length > 0) {
            tls->wire->put(tls->owner, bytes);
        }
        apr_bucket_delete(b);
    }
    return APR_SUCCESS;
}

static int init_server(server_rec *s, apr_pool_t *p, int is_proxy, SSL_CTX *ctx)
{
    if (!is_proxy) {
        apr_hash_set(served, apr_pmemdup(p, &s, sizeof(void *)), sizeof(void *),
                     ctx);
    }
    return OK;
}

bool aka_ssl_serves(const server_rec *s)
{
    return apr_hash_get(served, &s, sizeof(void *)) != NULL;
}

bool aka_ssl_verifies(const server_rec *s)
{
    return SSL_CTX_get_verify_mode(apr_hash_get(served, &s, sizeof(void *)))
           != SSL_VERIFY_NONE;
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
    if (opening && opening->c == c && SSL_up_ref(ssl)) {
        opening->ssl = ssl;
        /* Or a read stops at a key update, and no event tells of the rest. */
        SSL_set_mode(ssl, SSL_MODE_AUTO_RETRY);
        apr_pool_cleanup_register(c->pool, ssl, release, apr_pool_cleanup_null);
    }
    return OK;
}

struct aka_ssl *aka_ssl_open(conn_rec *c, const struct aka_ssl_wire *wire,
                             void *owner)
{
    struct aka_ssl *tls = apr_palloc(c->pool, sizeof *tls);
    bool is_open;

    *tls = (struct aka_ssl){.c = c,
                            .wire = wire,
                            .owner = owner,
                            .bb = apr_brigade_create(c->pool, c->bucket_alloc)};
    /* mod_ssl writes to this when it would block. */
    c->cs = apr_pcalloc(c->pool, sizeof *c->cs);
    ap_add_input_filter_handle(input_filter_handle, tls, NULL, c);
    ap_add_output_filter_handle(output_filter_handle, tls, NULL, c);
    opening = tls;
    is_open = aka_hooks_connect_only(c, AKA_SSL_MODULE) && tls->ssl;
    opening = NULL;
    /* The child has gathered its output already. */
    ap_remove_output_filter_byhandle(c->output_filters,
                                     "SSL/TLS Coalescing Filter");
    return is_open ? tls : NULL;
}

apr_status_t aka_ssl_shake_hands(struct aka_ssl *tls)
{
    apr_status_t rv = ap_get_brigade(tls->c->input_filters, tls->bb,
                                     AP_MODE_INIT, APR_NONBLOCK_READ, 0);

    apr_brigade_cleanup(tls->bb);
    return tls->c->aborted ? APR_ECONNABORTED : rv;
}

apr_status_t aka_ssl_read(struct aka_ssl *tls, size_t most,
                          struct aka_word *bytes)
{
    apr_status_t rv =
        ap_get_brigade(tls->c->input_filters, tls->bb, AP_MODE_READBYTES,
                       APR_NONBLOCK_READ, (apr_off_t)most);

    /* Its one bucket points into a buffer of mod_ssl's own. */
    *bytes = (struct aka_word){NULL, 0};
    if (rv == APR_SUCCESS && !APR_BRIGADE_EMPTY(tls->bb)) {
        ap_assert(APR_BUCKET_IS_TRANSIENT(APR_BRIGADE_FIRST(tls->bb)));
        rv = apr_bucket_read(APR_BRIGADE_FIRST(tls->bb), &bytes->text,
                             &bytes->length, APR_NONBLOCK_READ);
    }
    apr_brigade_cleanup(tls->bb);
    return rv == APR_SUCCESS && bytes->length == 0 ? APR_EAGAIN : rv;
}

static apr_status_t pass(struct aka_ssl *tls, apr_bucket *b)
{
    apr_status_t rv;

    APR_BRIGADE_INSERT_TAIL(tls->bb, b);
    rv = ap_pass_brigade(tls->c->output_filters, tls->bb);
    apr_brigade_cleanup(tls->bb);
    return rv;
}

apr_status_t aka_ssl_write(struct aka_ssl *tls, struct aka_word bytes)
{
    return pass(tls, apr_bucket_transient_create(bytes.text, bytes.length,
                                                 tls->bb->bucket_alloc));
}

void aka_ssl_shut_down(struct aka_ssl *tls)
{
    pass(tls, ap_bucket_eoc_create(tls->bb->bucket_alloc));
    tls->c->aborted = 1;
}

void aka_ssl_describe(const struct aka_ssl *tls,
                      struct aka_handshake *handshake)
{
    const char *name = SSL_get_servername(tls->ssl, TLSEXT_NAMETYPE_host_name);
    const SSL_CIPHER *cipher = SSL_get_current_cipher(tls->ssl);
    const EVP_PKEY *key = SSL_get_privatekey(tls->ssl);

    memset(handshake, 0, sizeof *handshake);
    handshake->version = SSL_version(tls->ssl);
    handshake->cipher = cipher ? SSL_CIPHER_get_protocol_id(cipher) : 0;
    handshake->is_resumed = SSL_session_reused(tls->ssl) == 1;
    handshake->key_type = key ? EVP_PKEY_id(key) : 0;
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
    input_filter_handle = ap_register_input_filter("AKA_WIRE", input_filter,
                                                   NULL, AP_FTYPE_NETWORK);
    output_filter_handle = ap_register_output_filter("AKA_WIRE", output_filter,
                                                     NULL, AP_FTYPE_NETWORK);
    ap_hook_pre_config(pre_config, NULL, NULL, APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(ssl, init_server, init_server, NULL, NULL,
                      APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(ssl, pre_handshake, pre_handshake, NULL, NULL,
                      APR_HOOK_MIDDLE);
}
