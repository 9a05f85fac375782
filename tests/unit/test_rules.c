/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "aka/config/rules.h"

static struct aka_rule parsed(const char *value)
{
    struct aka_rule rule = {0};
    struct aka_refusal refusal;

    if (!aka_rule_parse(&rule, value, &refusal)) {
        fail_msg("refused '%s'", value);
    }
    return rule;
}

static const struct aka_rule *match(const struct aka_rule *rules, size_t count,
                                    const char *target)
{
    struct aka_str query = aka_str_trimmed(target);
    struct aka_str path = aka_target_path(&query);

    return aka_rules_match(rules, count, path, query);
}

static void actions_come_in_any_case_and_order_and_add_up(void **state)
{
    struct aka_rule rule = parsed(" /a,b\tWAIT=1.5s, Last");
    struct aka_refusal refusal;

    (void)state;
    assert_true(aka_rule_parse(&rule, "/a,b max=4", &refusal));
    assert_true(aka_str_is(rule.pattern, "/a,b"));
    assert_int_equal(rule.rank, AKA_RANK_LAST);
    assert_int_equal(rule.max_running, 4);
    assert_int_equal(rule.max_wait_us, 1500 * AKA_MS);
}

static void a_refusal_names_the_word_at_fault(void **state)
{
    static const char *const cases[][3] = {
        {"", "", "a path"},
        {"last", "last", "a path"},
        {"^/search last", "^/search", "regular expression"},
        {"/search/.* last", "/search/.*", "regular expression"},
        {"/a\\.php$ last", "/a\\.php$", "regular expression"},
        {"https://a/b last", "https://a/b", "no URL"},
        {"/search.* last", "/search.*", "regular expression"},
        {"/a/.+ last", "/a/.+", "regular expression"},
        {"/a/[0-9] last", "/a/[0-9]", "regular expression"},
        {"/*.{a,b} last", "/*.{a,b}", "regular expression"},
        {"/a", "", "at least one"},
        {"/a /b last", "/b", "at least one"},
        {"/a max 4", "max", "max=NUMBER"},
        {"/a first last", "last", "not both"},
        {"/a max=0", "max=0", "Require"},
        {"/a max=1.5", "max=1.5", "whole number"},
        {"/a max=50%", "max=50%", "whole number"},
        {"/a last wait=5m", "wait=5m", "2min"},
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        struct aka_rule rule = {0};
        struct aka_refusal refusal;

        assert_false(aka_rule_parse(&rule, cases[i][0], &refusal));
        assert_int_equal(refusal.word_length, strlen(cases[i][1]));
        assert_memory_equal(refusal.word, cases[i][1], refusal.word_length);
        assert_non_null(strstr(refusal.allowed, cases[i][2]));
        assert_int_equal(rule.rank, AKA_RANK_NORMAL);
    }
}

static void patterns_match_paths_and_parameters(void **state)
{
    /* A pattern, a target that matches it, and one that does not. */
    static const char *const cases[][3] = {
        {"/search", "/search?q=1", "/searches"},
        {"/search", "/search/a/b", "/a/search"},
        {"/search/", "/search/a", "/Search/a"},
        {"/search/*", "http://h/search/a/", "/search"},
        {"//xmlrpc.php", "/xmlrpc.php", "/a/xmlrpc.php"},
        {"/a/b", "/a/b;jsessionid=1", "/a/bc"},
        {"*.pdf", "/a.pdf.b/c.pdf", "/a.pdfs"},
        {"/*/feed", "/a/feeds/feed/", "/a/feeds"},
        {"/?s", "/page/2/?a=b&s=c", "/?ss=s"},
        {"/?s=", "/?s=c", "/s"},
        {"/?*", "/a?b", "/a"},
        {"/i?t=Special:*", "/i?t=Special%3aLog", "/i?t=Main&u=Special:"},
        {"/i?b=1&a", "/i?a=2&b=1", "/i?a=2&b=11"},
        {"/?f[c]=a+b", "/?f%5Bc%5D=a%20b", "/?f=a+b"},
        {"/caf\xc3\xa9", "/caf%C3%A9", "/caf%C3%A"},
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        struct aka_rule rule = {.pattern = aka_str_trimmed(cases[i][0])};

        if (!match(&rule, 1, cases[i][1]) || match(&rule, 1, cases[i][2])) {
            fail_msg("wrong for '%s'", cases[i][0]);
        }
    }
}

static void the_longest_pattern_wins_wherever_it_stands(void **state)
{
    const struct aka_rule rules[] = {
        parsed("/ max=9"), parsed("/shop/cart first"), parsed("/shop last")};

    (void)state;
    assert_ptr_equal(match(rules, 3, "/blog"), &rules[0]);
    assert_ptr_equal(match(rules, 3, "/shop/cart/"), &rules[1]);
    assert_ptr_equal(match(rules, 3, "/shop/hats"), &rules[2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(actions_come_in_any_case_and_order_and_add_up),
        cmocka_unit_test(a_refusal_names_the_word_at_fault),
        cmocka_unit_test(patterns_match_paths_and_parameters),
        cmocka_unit_test(the_longest_pattern_wins_wherever_it_stands),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
