/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/config/rules.h"

#define RUNNING_MAX 1000000

#define PATTERN                                                                \
    "a path, and no URL or regular expression, such as /search, /*.pdf or "    \
    "/index.php?action=history, or / for every request"
#define ACTIONS                                                                \
    "after the path, at least one of first, last, max=NUMBER and "             \
    "wait=DURATION"

struct aka_str aka_rule_pattern_of(const char *value)
{
    struct aka_str word = aka_str_trimmed(value);

    return (struct aka_str){word.text, strcspn(word.text, " \t\r\n")};
}

/* The marks of regular expressions and of the shell would be taken literally,
 * and never match as meant. A query's names may have brackets. */
static bool is_pattern(struct aka_str word)
{
    size_t path = strcspn(word.text, "? \t\r\n");

    if (strcspn(word.text, "[({") < path || memmem(word.text, path, ".+", 2)
        || (path >= 2 && memcmp(word.text + path - 2, ".*", 2) == 0)) {
        return false;
    }
    return word.length > 0 && (word.text[0] == '/' || word.text[0] == '*')
           && word.text[word.length - 1] != '$'
           && !memmem(word.text, word.length, "/.*", 3)
           && !memchr(word.text, '\\', word.length)
           && !memchr(word.text, '|', word.length);
}

/* Returns NULL, or what is allowed in place of the word. */
static const char *parse_action(struct aka_rule *rule, struct aka_str word)
{
    double number;

    if (aka_str_is(word, "first") || aka_str_is(word, "last")) {
        enum aka_rank rank =
            aka_str_is(word, "first") ? AKA_RANK_FIRST : AKA_RANK_LAST;

        if (rule->rank == -rank) {
            return "first or last for one pattern, but not both";
        }
        rule->rank = rank;
        return NULL;
    }
    if (aka_str_strip(&word, "max=")) {
        if (memchr(word.text, '.', word.length)
            || !aka_str_number(word, &number) || number < 1
            || number > RUNNING_MAX) {
            return "a whole number of requests from 1 to 1000000; to refuse "
                   "them all, use Require";
        }
        rule->max_running = (uint32_t)number;
        return NULL;
    }
    if (aka_str_strip(&word, "wait=")) {
        return aka_str_duration(word, &rule->max_wait_us)
                   ? NULL
                   : "a duration from 1ms to 24h with no space in it, such as "
                     "500ms, 10s or 2min";
    }
    return ACTIONS;
}

bool aka_rule_parse(struct aka_rule *rule, const char *value,
                    struct aka_refusal *refusal)
{
    struct aka_rule draft = *rule;
    struct aka_str word = aka_rule_pattern_of(value);
    struct aka_str actions = aka_str_trimmed(word.text + word.length);
    const char *allowed = PATTERN;

    draft.pattern = word;
    if (is_pattern(word)) {
        aka_str_next(&actions, &word);
        do {
            allowed = parse_action(&draft, word);
        } while (!allowed && aka_str_next(&actions, &word));
    }
    if (allowed) {
        *refusal = (struct aka_refusal){word.text, word.length, allowed};
        return false;
    }
    *rule = draft;
    return true;
}

/* Takes one character off text that is not empty, and undoes its escape. A plus
 * is a space in queries, so the two count as the same everywhere. */
static int take_decoded(struct aka_str *text)
{
    struct aka_str digits = {text->text + 1, 2};
    uint64_t code;
    bool is_escape = text->length >= 3 && *text->text == '%'
                     && aka_str_take_integer(&digits, 16, &code) == 2;
    int c = is_escape ? (int)code : (unsigned char)*text->text;

    *text = aka_str_after(*text, is_escape ? 3 : 1);
    return c == '+' ? ' ' : c;
}

/* "*" stands for any text. With `is_path`, the pattern also matches all that is
 * below it. Only the last star is ever retried, so the time is at most the
 * product of the two lengths. */
static bool matches(struct aka_str pattern, struct aka_str text, bool is_path)
{
    bool is_directory =
        pattern.length > 0 && pattern.text[pattern.length - 1] == '/';
    struct aka_str star_pattern = {0};
    struct aka_str star_text = {0};

    for (;;) {
        /* Paths have had their slashes merged. */
        while (is_path && aka_str_starts(pattern, "//")) {
            aka_str_strip(&pattern, "/");
        }
        if (aka_str_strip(&pattern, "*")) {
            star_pattern = pattern;
            star_text = text;
        }
        else if (pattern.length == 0
                 && (text.length == 0
                     || (is_path
                         && (is_directory || text.text[0] == '/'
                             || text.text[0] == ';')))) {
            return true;
        }
        else if (pattern.length == 0 || text.length == 0
                 || take_decoded(&pattern) != take_decoded(&text)) {
            if (star_text.length == 0) {
                return false;
            }
            take_decoded(&star_text);
            pattern = star_pattern;
            text = star_text;
        }
    }
}

/* `wanted` is a name, or a name and a value. */
static bool has_parameter(struct aka_str query, struct aka_str wanted)
{
    struct aka_str wanted_name = aka_str_until(&wanted, '=');

    while (query.length > 0) {
        struct aka_str value = aka_str_until(&query, '&');
        struct aka_str name = aka_str_until(&value, '=');

        if (matches(wanted_name, name, false)
            && (wanted.length == 0 || matches(wanted, value, false))) {
            return true;
        }
    }
    return false;
}

static bool applies(struct aka_str pattern, struct aka_str path,
                    struct aka_str query)
{
    bool is_match = matches(aka_str_until(&pattern, '?'), path, true);

    while (is_match && pattern.length > 0) {
        is_match = has_parameter(query, aka_str_until(&pattern, '&'));
    }
    return is_match;
}

const struct aka_rule *aka_rules_match(const struct aka_rule *rules,
                                       size_t count, struct aka_str path,
                                       struct aka_str query)
{
    const struct aka_rule *best = NULL;

    for (size_t i = 0; i < count; i++) {
        if ((!best || rules[i].pattern.length > best->pattern.length)
            && applies(rules[i].pattern, path, query)) {
            best = &rules[i];
        }
    }
    return best;
}
