/* SPDX-License-Identifier: Apache-2.0 */
/* A rule, a tab, and a client's target. Whatever they are, matching stays
 * inside them, and a plain pattern matches its own text. */
#include "fuzz.h"

#include "aka/config/rules.h"

static bool matches(const struct aka_rule *rule, struct aka_str target)
{
    struct aka_str path = aka_target_path(&target);

    return aka_rules_match(rule, 1, path, target) == rule;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct aka_str target = {(const char *)data, size};
    struct aka_str line = aka_str_until(&target, '\t');
    char *value = strndup(line.text, line.length);
    struct aka_rule rule = {0};
    struct aka_refusal refusal;

    REQUIRE(value != NULL);
    if (aka_rule_parse(&rule, value, &refusal)) {
        REQUIRE(rule.rank || rule.max_running || rule.max_wait_us);
        matches(&rule, target);
        REQUIRE(strchr(value, '*') || strstr(value, "&&") || strstr(value, "//")
                || matches(&rule, rule.pattern));
    }
    else {
        REQUIRE(refusal.word >= value);
        REQUIRE(refusal.word + refusal.word_length <= value + strlen(value));
    }
    free(value);
    return 0;
}
