/* The directives. The core parses their values. */
#include "module.h"

#include <apr_strings.h>

#define MESSAGE_SIZE 512

void *aka_config_create(apr_pool_t *p, server_rec *s)
{
    struct aka_server_config *config = apr_pcalloc(p, sizeof *config);

    (void)s;
    aka_settings_init(&config->settings);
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

static const char *set_value(cmd_parms *cmd, void *dir, const char *args)
{
    enum aka_setting which = *(const enum aka_setting *)cmd->info;
    const char *value = unquote(cmd->temp_pool, args);
    struct aka_refusal refusal;
    char *message;

    (void)dir;
    if (aka_settings_parse(&aka_config_of(cmd->server)->settings, which, value,
                           &refusal)) {
        return NULL;
    }
    message = apr_palloc(cmd->pool, MESSAGE_SIZE);
    aka_refusal_format(&refusal, cmd->cmd->name, value, message, MESSAGE_SIZE);
    return message;
}

#define DIRECTIVE(name, setting, help)                                         \
    AP_INIT_RAW_ARGS(name, set_value, &(enum aka_setting){setting}, RSRC_CONF, \
                     help)

const command_rec aka_directives[] = {
    DIRECTIVE("AdaptiveKeepAlive", AKA_SETTING_MODE,
              "On, Observe (learn and report, change nothing) or Off"),
    DIRECTIVE("AdaptiveKeepAlivePolicy", AKA_SETTING_POLICY,
              "auto, or knee and its options"),
    DIRECTIVE("AdaptiveKeepAliveMin", AKA_SETTING_MIN,
              "The shortest timeout that may be learned"),
    DIRECTIVE("AdaptiveKeepAliveProtect", AKA_SETTING_PROTECT,
              "Peers never closed early: addresses, CIDR ranges, private or "
              "none"),
    {.name = NULL},
};
