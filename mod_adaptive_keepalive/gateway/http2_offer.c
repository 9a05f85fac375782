/* SPDX-License-Identifier: Apache-2.0 */
/* mod_ssl asks httpd which protocol to choose, and httpd weighs what modules
 * propose against the virtual host's Protocols. These hooks run on a gateway's
 * handshake threads, so they write only to their own connection. */
#include "gateway/http2.h"

#include <apr_strings.h>
#include <http_core.h>
#include <http_protocol.h>

#include "aka/state/gateway_report.h"
#include "common/child.h"
#include "common/ssl.h"
#include "gateway/gateway.h"

#define CHOSEN_NOTE "aka-http2"

/* Streams run in any child, so a connection cannot be one child's alone. */
static const char *obstacle(void)
{
    if (aka_gateways.has_single_use_children) {
        return "MaxConnectionsPerChild is 1, which gives each connection a "
               "child of its own. Raise it, unless a module such as mod_ruid2 "
               "needs that.";
    }
    return aka_gateways.stay_us > 0
               ? "mod_evasive counts requests in each child, and would take a "
                 "page's streams for an attack. Unload it to get HTTP/2."
               : NULL;
}

/* RFC 9113, section 9.2. Browsers close a connection that falls short. */
static bool is_strong_enough(const SSL *ssl)
{
    const SSL_CIPHER *cipher = SSL_get_pending_cipher(ssl);
    int exchange = cipher ? SSL_CIPHER_get_kx_nid(cipher) : NID_undef;

    return SSL_version(ssl) >= TLS1_3_VERSION
           || (SSL_version(ssl) == TLS1_2_VERSION
               && (exchange == NID_kx_ecdhe || exchange == NID_kx_dhe)
               && SSL_CIPHER_is_aead(cipher));
}

static int propose(conn_rec *c, request_rec *r, server_rec *s,
                   const apr_array_header_t *offers,
                   apr_array_header_t *proposals)
{
    const SSL *ssl = aka_gateway.pool && !r ? aka_ssl_of(c) : NULL;

    (void)s;
    if (ssl && offers && ap_array_str_contains(offers, aka_http2.name)
        && !obstacle() && is_strong_enough(ssl)) {
        APR_ARRAY_PUSH(proposals, const char *) = aka_http2.name;
    }
    return DECLINED;
}

static int switch_to(conn_rec *c, request_rec *r, server_rec *s,
                     const char *protocol)
{
    (void)r;
    (void)s;
    if (!aka_gateway.pool || strcmp(protocol, aka_http2.name) != 0) {
        return DECLINED;
    }
    apr_table_setn(c->notes, CHOSEN_NOTE, "");
    return OK;
}

static const char *protocol_of(const conn_rec *c)
{
    return aka_gateway.pool && apr_table_get(c->notes, CHOSEN_NOTE)
               ? aka_http2.name
               : NULL;
}

static bool asks_for_http2(const server_rec *s)
{
    const core_server_config *core =
        ap_get_core_module_config(s->module_config);

    return aka_ssl_serves(s)
           && ap_array_str_contains(core->protocols, aka_http2.name);
}

static bool share_address(const server_rec *one, const server_rec *other)
{
    for (const server_addr_rec *a = one->addrs; a; a = a->next) {
        for (const server_addr_rec *b = other->addrs; b; b = b->next) {
            if (a->host_port == b->host_port
                && apr_sockaddr_equal(a->host_addr, b->host_addr)) {
                return true;
            }
        }
    }
    return false;
}

static bool is_held(const server_rec *s)
{
    for (uint32_t i = 0; i < aka_vhost_info_count(); i++) {
        const struct aka_vhost_info *vhost = aka_vhost_info_at(i);

        if (vhost->direct_reason && share_address(s, vhost->server)) {
            return false;
        }
    }
    return true;
}

/* Returns why no client gets HTTP/2, or NULL. */
static const char *reason_against(const server_rec *main_server)
{
    bool is_prefork = aka_child.mpm == AKA_MPM_PREFORK;
    bool is_asked_for = false;
    bool has_held = false;

    for (const server_rec *s = main_server; s && !has_held; s = s->next) {
        is_asked_for |= asks_for_http2(s);
        has_held = aka_gateways.are_on && asks_for_http2(s) && is_held(s);
    }
    if (!is_prefork && !ap_find_linked_module("mod_http2.c")) {
        return "on this MPM it needs mod_http2. Load that, and add "
               "\"Protocols h2 http/1.1\". On Debian, run a2enmod http2.";
    }
    if (!is_asked_for) {
        return "no virtual host has both TLS and h2 in Protocols. Add "
               "\"Protocols h2 http/1.1\", or on Debian run a2enmod http2.";
    }
    if (is_prefork && !has_held) {
        return "on prefork it needs the gateway, and these connections go "
               "direct. akactl advise says why.";
    }
    return is_prefork ? obstacle() : NULL;
}

static int post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp,
                       server_rec *s)
{
    const struct aka_state *state = aka_module_state();
    bool is_ours = aka_child.mpm == AKA_MPM_PREFORK;
    const char *reason;

    (void)pconf;
    (void)plog;
    if (!state
        || ap_state_query(AP_SQ_MAIN_STATE) == AP_SQ_MS_CREATE_PRE_CONFIG) {
        return OK;
    }
    reason = reason_against(s);
    aka_gateway_report_http2(
        state, !reason,
        reason    ? apr_pstrcat(ptemp, "HTTP/2 is off: ", reason, NULL)
        : is_ours ? "HTTP/2 is on, in the gateway."
                  : "HTTP/2 is on, in mod_http2.");
    if (!reason && is_ours && ap_find_linked_module("mod_http2.c")) {
        ap_log_error(
            APLOG_MARK, APLOG_NOTICE, 0, s,
            "AKA0072: HTTP/2 is on: the gateway speaks it in the place "
            "of mod_http2, whose warning AH10034 does not apply");
    }
    return OK;
}

void aka_http2_offer_register(void)
{
    ap_hook_protocol_propose(propose, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_protocol_switch(switch_to, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_protocol_get(protocol_of, NULL, NULL, APR_HOOK_MIDDLE);
    /* After the supervisor has decided whether there are gateways. */
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_REALLY_LAST + 2);
}
