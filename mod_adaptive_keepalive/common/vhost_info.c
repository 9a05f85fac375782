/* SPDX-License-Identifier: Apache-2.0 */
#include "common/vhost_info.h"

#include <apr_hash.h>
#include <apr_strings.h>

#include "aka/state/gateway_report.h"
#include "common/ssl.h"

/* What a server's directives ask for. A virtual host has the main server's
 * too, even those that it overrides, since a direct connection is never wrong.
 */
struct directives {
    const char *of_all; /* servers */
    const char *of_any; /* connection to this one */
    const char *of_tls;
    bool trusts_clients; /* it has a CA that could vouch for one */
    bool lets_htaccess_ask;
    struct aka_stage stages[AKA_STAGES];
    uint64_t body_limit;
    aka_us proxy_timeout_us;
    const char *ciphers;
    bool may_differ_from_sni;
};

enum scope {
    ALL,
    ANY,
    TLS,
    TLS_IN_SECTION
};

/* A directive needs direct connections, unless all its words are harmless. */
#define RULE(directive, harmless, scope, reason)                               \
    {                                                                          \
        directive, harmless, scope, reason " (" directive ")"                  \
    }

static const struct rule {
    const char *directive;
    const char *harmless;
    enum scope scope;
    const char *reason;
} rules[] = {
    RULE("SSLVerifyClient", "none", TLS, "it asks for client certificates"),
    RULE("SSLCipherSuite", "", TLS_IN_SECTION,
         "a directory has its own ciphers"),
    RULE("SSLSRPVerifierFile", "", TLS, "it uses TLS-SRP"),
    RULE("SSLCompression", "off", TLS, "it uses TLS compression"),
    RULE("SSLClientHelloVars", "off", TLS, "it shows clients' hellos"),
    RULE("SSLECHKeyDir", "", TLS, "it uses Encrypted Client Hello"),
    RULE("H2Direct", "off", TLS, "it may speak HTTP/2"),
    RULE("SSLEngine", "on off", ANY, "it upgrades connections to TLS"),
    /* mod_http2 offers neither h2 nor h2c under prefork. */
    RULE("Protocols", "http/1.1 http/1.0 h2 h2c acme-tls/1", ANY,
         "it speaks another protocol"),
    RULE("ProtocolEcho", "off", ANY, "it speaks another protocol"),
    RULE("PerlPreConnectionHandler", "", ANY, "Perl sees connections"),
    RULE("PerlProcessConnectionHandler", "", ANY, "Perl sees connections"),
    RULE("PerlInputFilterHandler", "", ANY, "Perl may filter connections"),
    RULE("PerlOutputFilterHandler", "", ANY, "Perl may filter connections"),
    RULE("PythonConnectionHandler", "", ANY, "Python sees connections"),
    RULE("Perl", "", ALL, "a section of code may configure anything"),
    RULE("SecConnEngine", "off", ALL, "mod_security2 counts connections"),
};

/* mod_reqtimeout's names and defaults. */
static const char *const stage_names[AKA_STAGES] = {"handshake", "header",
                                                    "body"};
static const struct aka_stage default_stages[AKA_STAGES] = {
    [AKA_STAGE_HEAD] = {20 * AKA_SECOND, 40 * AKA_SECOND, AKA_SECOND / 500},
    [AKA_STAGE_BODY] = {20 * AKA_SECOND, 0, AKA_SECOND / 500},
};

static struct aka_vhost_info *infos;
static uint32_t info_count;
static apr_hash_t *infos_by_server;
static aka_us counting_us;

static bool is_named(const ap_directive_t *node, const char *name)
{
    return ap_cstr_casecmp(node->directive, name) == 0;
}

static bool is_listed(const char *list, const char *word)
{
    struct aka_str rest = aka_str_trimmed(list);
    struct aka_str each;

    while (aka_str_next(&rest, &each)) {
        if (each.length == strlen(word)
            && ap_cstr_casecmpn(each.text, word, each.length) == 0) {
            return true;
        }
    }
    return false;
}

static void apply_rule(struct directives *found, const struct rule *rule,
                       const char *word, bool is_in_section)
{
    if (is_listed(rule->harmless, word)) {
        return;
    }
    if (rule->scope == ALL) {
        found->of_all = rule->reason;
    }
    else if (rule->scope == ANY) {
        found->of_any = rule->reason;
    }
    else if (rule->scope == TLS || is_in_section) {
        found->of_tls = rule->reason;
    }
}

/* NAME=SECONDS[-SECONDS][,MinRate=BYTES], which mod_reqtimeout has checked. */
static void read_stage(struct directives *found, const char *word)
{
    const char *value = ap_strchr_c(word, '=');
    const char *rate = ap_strcasestr(word, ",minrate=");
    const char *max = ap_strchr_c(word, '-');
    apr_int64_t per_second = rate ? apr_atoi64(ap_strchr_c(rate, '=') + 1) : 0;

    for (int i = 0; value && i < AKA_STAGES; i++) {
        if (aka_str_is((struct aka_str){word, (size_t)(value - word)},
                       stage_names[i])) {
            found->stages[i] = (struct aka_stage){
                .timeout_us = apr_atoi64(value + 1) * AKA_SECOND,
                .max_us = max ? apr_atoi64(max + 1) * AKA_SECOND : 0,
                .per_byte_us = per_second > 0 ? AKA_SECOND / per_second : 0};
        }
    }
}

/* Newer releases of httpd take a unit after the number. */
static uint64_t size_in(const char *word)
{
    static const char units[] = "kmgt";
    char *end;
    uint64_t number = (uint64_t)apr_strtoi64(word, &end, 10);
    const char *unit = *end ? strchr(units, aka_lower(*end)) : NULL;

    return unit ? number << 10 * (unit - units + 1) : number;
}

/* mod_proxy's tunnels wait for their clients as long as for their backends. */
static void read_proxy_timeout(struct directives *found,
                               const ap_directive_t *node, const char *word)
{
    struct aka_str value = aka_str_trimmed(word);
    apr_interval_time_t timeout_us;

    if ((is_named(node, "ProxyTimeout") || aka_str_strip(&value, "timeout="))
        && ap_timeout_parameter_parse(value.text, &timeout_us, "s")
               == APR_SUCCESS) {
        found->proxy_timeout_us = aka_max(found->proxy_timeout_us, timeout_us);
    }
}

static void read_word(struct directives *found, const ap_directive_t *node,
                      const char *word, bool is_in_section)
{
    for (size_t i = 0; i < AKA_COUNT_OF(rules); i++) {
        if (is_named(node, rules[i].directive)) {
            apply_rule(found, &rules[i], word, is_in_section);
        }
    }
    if (is_named(node, "SSLCACertificateFile")
        || is_named(node, "SSLCACertificatePath")) {
        found->trusts_clients = true;
    }
    else if (is_named(node, "AllowOverride")
             || is_named(node, "AllowOverrideList")) {
        found->lets_htaccess_ask |=
            is_listed("All AuthConfig SSLVerifyClient", word);
    }
    else if (is_named(node, "RequestReadTimeout")) {
        read_stage(found, word);
    }
    else if (is_named(node, "SSLCipherSuite") && !is_in_section
             && !ap_strcasestr(node->args, "TLSv1.3")) {
        found->ciphers = node->args;
    }
    else if (ap_strcasestr(node->directive, "Proxy")
             || is_named(node, "BalancerMember")) {
        read_proxy_timeout(found, node, word);
    }
    else if (is_named(node, "SSLVHostSNIPolicy")) {
        found->may_differ_from_sni = is_listed("authonly insecure", word);
    }
    else if (is_named(node, "DOSPageInterval")
             || is_named(node, "DOSSiteInterval")) {
        counting_us = aka_max(counting_us, aka_clamp(apr_atoi64(word), 0, 86400)
                                               * AKA_SECOND);
    }
    else if (is_named(node, "LimitRequestBody")) {
        uint64_t limit = size_in(word);

        if (limit > 0 && (!found->body_limit || limit < found->body_limit)) {
            found->body_limit = limit;
        }
    }
}

static const char *place_of(apr_pool_t *p, const char *file, unsigned line)
{
    /* The name's address, since a macro's lines have the same name each time.
     */
    return apr_psprintf(p, "%pp:%u", (void *)file, line);
}

/* Virtual hosts are not entered, but noted in `sections` by their place. */
static void read_tree(apr_pool_t *p, struct directives *found,
                      const ap_directive_t *node, bool is_in_section,
                      apr_hash_t *sections)
{
    for (; node; node = node->next) {
        const char *args = node->args ? node->args : "";

        if (is_named(node, "<VirtualHost")) {
            apr_hash_set(sections,
                         place_of(p, node->filename, (unsigned)node->line_num),
                         APR_HASH_KEY_STRING, node);
            continue;
        }
        while (*args) {
            read_word(found, node, ap_getword_conf(p, &args), is_in_section);
        }
        read_tree(p, found, node->first_child, true, sections);
    }
}

static bool is_auto(const server_rec *s)
{
    const struct aka_settings *settings = &aka_config_of(s)->settings;

    return settings->mode == AKA_MODE_ON && settings->policy == AKA_POLICY_AUTO;
}

static const char *reason_for(const server_rec *s,
                              const struct directives *found)
{
    if (!is_auto(s)) {
        return "it is not On under the auto policy";
    }
    if (found->of_any || !aka_ssl_serves(s)) {
        return found->of_any;
    }
    if (!aka_ssl_is_usable()) {
        return "mod_ssl has another libssl than this module";
    }
    if (!found->of_tls && aka_ssl_verifies(s)) {
        return "it asks for client certificates (OpenSSL's VerifyMode)";
    }
    if (!found->of_tls && found->trusts_clients && found->lets_htaccess_ask) {
        return "it has SSLCACertificateFile or Path, and an .htaccess file may "
               "ask for client certificates";
    }
    return found->of_tls;
}

static void add_vhost(server_rec *s, const struct directives *found)
{
    struct aka_vhost_info *vhost = &infos[info_count];

    *vhost = (struct aka_vhost_info){
        .server = s,
        .index = info_count++,
        .is_tls = aka_ssl_serves(s),
        .is_auto = is_auto(s),
        .direct_reason = reason_for(s, found),
        .body_limit = found->body_limit,
        .proxy_timeout_us = found->proxy_timeout_us,
        .ciphers = found->ciphers,
        .may_differ_from_sni = found->may_differ_from_sni};
    memcpy(vhost->stages, found->stages, sizeof vhost->stages);
    apr_hash_set(infos_by_server, &vhost->server, sizeof(void *), vhost);
}

static bool has_directive(const char *name)
{
    module *from = ap_top_module;

    return ap_find_command_in_modules(name, &from) != NULL;
}

const char *aka_vhost_info_read(apr_pool_t *pconf, server_rec *main_server)
{
    const char *untested = aka_hooks_untested();
    /* An httpd without the directive has no such policy. */
    struct directives shared = {.ciphers = "",
                                .may_differ_from_sni =
                                    !has_directive("SSLVHostSNIPolicy")};
    apr_hash_t *sections;
    apr_pool_t *p;
    size_t count = 0;

    for (const server_rec *s = main_server; s; s = s->next) {
        count++;
    }
    infos = apr_palloc(pconf, count * sizeof *infos);
    info_count = 0;
    infos_by_server = apr_hash_make(pconf);
    if (ap_find_linked_module("mod_reqtimeout.c")) {
        memcpy(shared.stages, default_stages, sizeof shared.stages);
    }
    /* mod_evasive, whose file has several names. Its default is a second. */
    counting_us = has_directive("DOSSiteInterval") ? AKA_SECOND : 0;
    if (ap_find_linked_module(AKA_ITK_MODULE)
        && ap_find_linked_module("mod_proxy_fdpass.c")) {
        shared.of_all = "mod_proxy_fdpass needs the client's socket, which "
                        "mpm_itk's tenants do not get";
    }
    apr_pool_create(&p, pconf);
    sections = apr_hash_make(p);
    read_tree(p, &shared, ap_conftree, false, sections);
    for (server_rec *s = main_server; s; s = s->next) {
        const ap_directive_t *node = apr_hash_get(
            sections, place_of(p, s->defn_name, s->defn_line_number),
            APR_HASH_KEY_STRING);
        struct directives found = shared;

        if (node) {
            read_tree(p, &found, node->first_child, false, sections);
        }
        else if (s->is_virtual) {
            found.of_any = "another module has made it";
        }
        shared.of_all = found.of_all;
        add_vhost(s, &found);
    }
    apr_pool_destroy(p);
    return untested ? apr_psprintf(pconf,
                                   "%s has connection hooks that may need to "
                                   "see each connection whole",
                                   untested)
                    : shared.of_all;
}

aka_us aka_vhost_info_counting_us(void)
{
    return counting_us;
}

/* mod_reqtimeout stays out of a connection whose first server has no use for
 * it, whatever the request's own server says. */
static bool is_timed(const struct aka_vhost_info *vhost)
{
    return vhost->stages[AKA_STAGE_HANDSHAKE].timeout_us > 0
           || vhost->stages[AKA_STAGE_HEAD].timeout_us > 0
           || vhost->stages[AKA_STAGE_BODY].timeout_us > 0;
}

aka_us aka_stage_allowed_us(const struct aka_vhost_info *first,
                            const struct aka_stage *stage, int64_t bytes)
{
    aka_us allowed_us = stage->timeout_us + bytes * stage->per_byte_us;

    if (stage->timeout_us <= 0 || !is_timed(first)) {
        return AKA_NEVER;
    }
    return stage->max_us > 0 ? aka_min(allowed_us, stage->max_us) : allowed_us;
}

uint32_t aka_vhost_info_count(void)
{
    return info_count;
}

const struct aka_vhost_info *aka_vhost_info_at(uint32_t index)
{
    return &infos[index < info_count ? index : 0];
}

const struct aka_vhost_info *aka_vhost_info_of(const server_rec *s)
{
    return apr_hash_get(infos_by_server, &s, sizeof(void *));
}

void aka_vhost_info_report(const struct aka_vhost_info *vhost,
                           const char *reason)
{
    const server_rec *s = vhost->server;
    unsigned port = s->is_virtual && s->addrs ? s->addrs->host_port : 0;
    char name[AKA_TEXT_SIZE];

    apr_snprintf(name, sizeof name, port ? "%s:%u" : "%s",
                 s->server_hostname ? s->server_hostname : "*", port);
    aka_gateway_report_direct(aka_module_state(), name, reason);
}

void aka_vhost_info_report_all(const char *reason_for_all)
{
    const struct aka_vhost_info *first = NULL;

    if (reason_for_all) {
        aka_gateway_report_direct(aka_module_state(), "*", reason_for_all);
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, infos->server,
                     "AKA0050: all connections go direct, because %s",
                     reason_for_all);
        return;
    }
    for (uint32_t i = 0; i < info_count; i++) {
        if (infos[i].direct_reason) {
            aka_vhost_info_report(&infos[i], infos[i].direct_reason);
            first = first ? first : &infos[i];
        }
    }
    if (first) {
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, infos->server,
                     "AKA0050: connections to the address of %s go direct, "
                     "because %s; the status lists any others",
                     first->server->server_hostname, first->direct_reason);
    }
}
