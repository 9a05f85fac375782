/* SPDX-License-Identifier: Apache-2.0 */
/* The operator's rules for the queue, from AdaptiveKeepAliveQueue. They only
 * schedule requests, and are no access control. */
#ifndef AKA_RULES_H
#define AKA_RULES_H

#include "aka/config/settings.h"
#include "aka/str.h"

/* Lower ranks go first. */
enum aka_rank {
    AKA_RANK_FIRST = -1,
    AKA_RANK_NORMAL,
    AKA_RANK_LAST
};

struct aka_rule {
    struct aka_str pattern; /* points into the directive's value */
    enum aka_rank rank;
    uint32_t max_running; /* 0 if there is no limit */
    aka_us max_wait_us;   /* likewise */
    uint32_t id;          /* not 0, and the same after a restart */
};

/* The pattern in a directive's value, which is its first word. */
struct aka_str aka_rule_pattern_of(const char *value);

/* Adds what `value` says to the rule, which may be all zeroes. The value must
 * outlive the rule. On failure the rule is unchanged. */
bool aka_rule_parse(struct aka_rule *rule, const char *value,
                    struct aka_refusal *refusal);

/* The rule with the longest pattern that matches, or NULL. `path` and `query`
 * are as the client sent them, except that the path has been cleared of dot
 * segments and repeated slashes. */
const struct aka_rule *aka_rules_match(const struct aka_rule *rules,
                                       size_t count, struct aka_str path,
                                       struct aka_str query);

#endif
