/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps each server's rules for the queue, and finds the one for a request. */
#include "common/module.h"

#include <apr_strings.h>
#include <http_main.h>

#include "aka/digest.h"

static struct aka_rule *rule_with(apr_array_header_t *rules,
                                  struct aka_str pattern)
{
    for (int i = 0; i < rules->nelts; i++) {
        struct aka_rule *rule = &APR_ARRAY_IDX(rules, i, struct aka_rule);

        if (rule->pattern.length == pattern.length
            && memcmp(rule->pattern.text, pattern.text, pattern.length) == 0) {
            return rule;
        }
    }
    return apr_array_push(rules);
}

bool aka_rules_add(const server_rec *s, const char *value,
                   struct aka_refusal *refusal)
{
    return aka_rule_parse(
        rule_with(aka_config_of(s)->rules, aka_rule_pattern_of(value)), value,
        refusal);
}

void aka_rules_identify(const server_rec *s, const char *server_name)
{
    const apr_array_header_t *rules = aka_config_of(s)->rules;
    uint64_t server =
        aka_digest(AKA_DIGEST_START, server_name, strlen(server_name));

    for (int i = 0; i < rules->nelts; i++) {
        struct aka_rule *rule = &APR_ARRAY_IDX(rules, i, struct aka_rule);

        rule->id = (uint32_t)(aka_digest(server, rule->pattern.text,
                                         rule->pattern.length)
                              % UINT32_MAX)
                   + 1;
    }
}

bool aka_rules_exist(const server_rec *s)
{
    return aka_config_of(s)->rules->nelts > 0;
}

static const struct aka_rule *match_in(const server_rec *s, struct aka_str path,
                                       struct aka_str query)
{
    const apr_array_header_t *rules = aka_config_of(s)->rules;

    return aka_rules_match((const struct aka_rule *)rules->elts,
                           (size_t)rules->nelts, path, query);
}

const struct aka_rule *aka_rule_for(const server_rec *s, struct aka_str target)
{
    char text[DEFAULT_LIMIT_REQUEST_LINE];
    const struct aka_rule *rule;
    struct aka_str path;

    if (!aka_rules_exist(s) && !aka_rules_exist(ap_server_conf)) {
        return NULL;
    }
    path = aka_target_path(&target);
    apr_snprintf(text, sizeof text, "/%.*s", (int)path.length,
                 path.length ? path.text : "");
    ap_normalize_path(text, AP_NORMALIZE_MERGE_SLASHES
                                | AP_NORMALIZE_DECODE_UNRESERVED);
    path = (struct aka_str){text, strlen(text)};
    rule = match_in(s, path, target);
    return rule || aka_config_of(s) == aka_config_of(ap_server_conf)
               ? rule
               : match_in(ap_server_conf, path, target);
}
