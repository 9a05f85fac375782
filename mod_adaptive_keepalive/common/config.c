/* SPDX-License-Identifier: Apache-2.0 */
/* The directives. The core parses their values. */
#include "common/module.h"

#include <ap_mpm.h>
#include <apr_strings.h>
#include <http_core.h>

#include "aka/str.h"

#define MESSAGE_SIZE 512
#define WRITTEN_KEY "mod_adaptive_keepalive.written"

/* A directive as it was written. Whether it makes sense depends on others that
 * may come later, so it is looked over once all are read. */
struct written {
    const server_rec *server;
    const ap_directive_t *directive;
    enum aka_setting which;
    const char *value;
};

void *aka_config_create(apr_pool_t *p, server_rec *s)
{
    struct aka_server_config *config = apr_pcalloc(p, sizeof *config);

    (void)s;
    aka_settings_init(&config->settings);
    config->rules = apr_array_make(p, 0, sizeof(struct aka_rule));
    return config;
}

void *aka_config_merge(apr_pool_t *p, void *base, void *own)
{
    struct aka_server_config *merged = apr_pmemdup(p, own, sizeof *merged);

    aka_settings_inherit(&merged->settings,
                         &((struct aka_server_config *)base)->settings);
    return merged;
}

/* Takes the quotes off each word. AP_INIT_TAKE_ARGV would too, but it drops
 * words past the 64th without saying so. */
static const char *unquote(apr_pool_t *p, const char *args)
{
    apr_array_header_t *words = apr_array_make(p, 4, sizeof(char *));

    while (*args != '\0') {
        APR_ARRAY_PUSH(words, char *) = ap_getword_conf(p, &args);
    }
    return apr_array_pstrcat(p, words, ' ');
}

static apr_array_header_t *written_in(apr_pool_t *pconf)
{
    void *list = NULL;

    apr_pool_userdata_get(&list, WRITTEN_KEY, pconf);
    if (!list) {
        list = apr_array_make(pconf, 4, sizeof(struct written));
        apr_pool_userdata_set(list, WRITTEN_KEY, apr_pool_cleanup_null, pconf);
    }
    return list;
}

/* Only a server that lists ranges pays for them, and only for those. */
static void make_room_for_ranges(apr_pool_t *p, struct aka_settings *settings,
                                 const char *value)
{
    struct aka_str list = aka_str_trimmed(value);
    struct aka_str word;
    uint32_t needed = settings->protect.count;

    while (needed < AKA_RANGES_MAX && aka_str_next(&list, &word)) {
        needed++;
    }
    aka_settings_store_ranges(
        settings, apr_palloc(p, needed * sizeof(struct aka_range)), needed);
}

static const char *explain(const cmd_parms *cmd,
                           const struct aka_refusal *refusal, const char *value)
{
    char *message = apr_palloc(cmd->pool, MESSAGE_SIZE);

    aka_refusal_format(refusal, cmd->cmd->name, value, message, MESSAGE_SIZE);
    return message;
}

static const char *set_value(cmd_parms *cmd, void *dir, const char *args)
{
    enum aka_setting which = *(const enum aka_setting *)cmd->info;
    struct aka_settings *settings = &aka_config_of(cmd->server)->settings;
    const char *value = unquote(cmd->temp_pool, args);
    struct aka_refusal refusal;

    (void)dir;
    if (which == AKA_SETTING_PROTECT) {
        make_room_for_ranges(cmd->pool, settings, value);
    }
    if (aka_settings_parse(settings, which, value, &refusal)) {
        APR_ARRAY_PUSH(written_in(cmd->pool), struct written) =
            (struct written){cmd->server, cmd->directive, which,
                             apr_pstrdup(cmd->pool, value)};
        return NULL;
    }
    return explain(cmd, &refusal, value);
}

static const char *add_rule(cmd_parms *cmd, void *dir, const char *args)
{
    const char *value = unquote(cmd->pool, args);
    struct aka_refusal refusal;

    (void)dir;
    return aka_rules_add(cmd->server, value, &refusal)
               ? NULL
               : explain(cmd, &refusal, value);
}

/* Children and their memory belong to no one virtual host. */
static const char *set_global_value(cmd_parms *cmd, void *dir, const char *args)
{
    const char *error = ap_check_cmd_context(cmd, GLOBAL_ONLY);

    return error ? error : set_value(cmd, dir, args);
}

/* The longest timeout that a directive of this server's may apply to. */
static aka_us longest_timeout_us(const server_rec *server)
{
    aka_us longest_us = 0;

    for (const server_rec *s = server; s;
         s = server->is_virtual ? NULL : s->next) {
        if (s->keep_alive) {
            longest_us = aka_max(longest_us, s->keep_alive_timeout);
        }
    }
    return longest_us;
}

/* Without a server, httpd writes to the terminal whatever the LogLevel. */
static void warn_of_mistakes(apr_pool_t *pconf, const server_rec *log)
{
    static const char *const codes[] = {[AKA_MISTAKE_NO_UNIT] = "AKA0020",
                                        [AKA_MISTAKE_MIN_TOO_LONG] = "AKA0021",
                                        [AKA_MISTAKE_MAX_TOO_SHORT] =
                                            "AKA0023"};
    const apr_array_header_t *list = written_in(pconf);

    for (int i = 0; i < list->nelts; i++) {
        const struct written *each = &APR_ARRAY_IDX(list, i, struct written);
        char line[MESSAGE_SIZE];
        aka_us ceiling_us = each->which == AKA_SETTING_MAX
                                ? each->server->keep_alive_timeout
                                : longest_timeout_us(each->server);
        enum aka_mistake mistake =
            aka_settings_check(each->which, each->directive->directive,
                               each->value, ceiling_us, line, sizeof line);

        if (mistake != AKA_MISTAKE_NONE) {
            ap_log_error(APLOG_MARK, APLOG_WARNING | (log ? 0 : APLOG_STARTUP),
                         0, log, "%s: %s (line %d of %s)", codes[mistake], line,
                         each->directive->line_num, each->directive->filename);
        }
    }
}

static void warn_of_idle_rules(const server_rec *s, const server_rec *log)
{
    bool has_rules = false;
    int is_threaded = 0;

    for (const server_rec *each = s; each; each = each->next) {
        has_rules |= aka_rules_exist(each);
    }
    ap_mpm_query(AP_MPMQ_IS_THREADED, &is_threaded);
    if (has_rules && (is_threaded || !aka_config_of(s)->settings.share)) {
        ap_log_error(APLOG_MARK, APLOG_WARNING | (log ? 0 : APLOG_STARTUP), 0,
                     log,
                     "AKA0024: AdaptiveKeepAliveQueue has no effect: the queue "
                     "needs the prefork MPM and AdaptiveKeepAliveShare On");
    }
}

static void test_config(apr_pool_t *pconf, server_rec *s)
{
    warn_of_mistakes(pconf, NULL);
    warn_of_idle_rules(s, NULL);
}

/* A start reads the configuration twice. */
static int post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp,
                       server_rec *s)
{
    (void)plog;
    (void)ptemp;
    if (ap_state_query(AP_SQ_MAIN_STATE) != AP_SQ_MS_CREATE_PRE_CONFIG) {
        warn_of_mistakes(pconf, s);
        warn_of_idle_rules(s, s);
    }
    return OK;
}

void aka_config_register(void)
{
    ap_hook_test_config(test_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
}

#define DIRECTIVE(name, set, setting, help)                                    \
    AP_INIT_RAW_ARGS(name, set, &(enum aka_setting){setting}, RSRC_CONF, help)

const command_rec aka_directives[] = {
    DIRECTIVE("AdaptiveKeepAlive", set_value, AKA_SETTING_MODE,
              "On, Observe (learn and report, change nothing) or Off"),
    DIRECTIVE("AdaptiveKeepAlivePolicy", set_value, AKA_SETTING_POLICY,
              "auto, or knee and its options"),
    DIRECTIVE("AdaptiveKeepAliveMin", set_value, AKA_SETTING_MIN,
              "The shortest timeout that may be learned"),
    DIRECTIVE("AdaptiveKeepAliveMax", set_value, AKA_SETTING_MAX,
              "The longest that the gateway may keep an idle connection"),
    DIRECTIVE("AdaptiveKeepAliveProtect", set_value, AKA_SETTING_PROTECT,
              "Peers never closed early: addresses, ranges, private or none"),
    DIRECTIVE("AdaptiveKeepAliveShare", set_global_value, AKA_SETTING_SHARE,
              "On or Off: whether prefork's connections wait in a gateway, "
              "and its children take one request at a time"),
    DIRECTIVE("AdaptiveKeepAliveMemory", set_global_value, AKA_SETTING_MEMORY,
              "The memory that prefork's children may take: auto, off, a size "
              "or a percentage"),
    AP_INIT_RAW_ARGS("AdaptiveKeepAliveQueue", add_rule, NULL, RSRC_CONF,
                     "A path and query to match, and any of first, last, "
                     "max=NUMBER and wait=DURATION"),
    {.name = NULL},
};
