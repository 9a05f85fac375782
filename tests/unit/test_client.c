/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <stdio.h>
#include <string.h>

#include "aka/policy/client.h"

#define WEBKIT "AppleWebKit/537.36 (KHTML, like Gecko) "
#define DESKTOP "Mozilla/5.0 (X11; Linux x86_64) " WEBKIT
#define CHROME "Chrome/131.0.0.0 Safari/537.36"
#define PHONE(model) "Mozilla/5.0 (Linux; Android 13; " model ") " WEBKIT CHROME

static unsigned traits_of(const char *name, const char *value)
{
    /* Every case goes through one cache, which must never change an answer. */
    static struct aka_agent_cache cache;
    unsigned traits =
        aka_header_traits(name, strlen(name), value, strlen(value), NULL);

    for (int i = 0; i < 2; i++) {
        assert_int_equal(
            aka_header_traits(name, strlen(name), value, strlen(value), &cache),
            traits);
    }
    return traits;
}

static void assert_agents(const char *const *agents, unsigned traits)
{
    for (; *agents; agents++) {
        if (traits_of("User-Agent", *agents) != traits) {
            fail_msg("misjudged: %s", *agents);
        }
    }
}

static void assert_headers(const char *const *names, unsigned traits)
{
    for (; *names; names++) {
        if ((traits_of(*names, "1") & AKA_TRAIT_PROXIED) != traits) {
            fail_msg("misjudged: %s", *names);
        }
    }
}

static void browsers_are_known_whatever_the_device_or_app(void **state)
{
    /* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
    static const char *const agents[] = {
        DESKTOP CHROME,
        DESKTOP "Headless" CHROME,
        DESKTOP CHROME " Edg/131.0.0.0",
        PHONE("CUBOT X30"),
        PHONE("CUBOT_NOTE_7"),
        PHONE("Cubot; KingKong"),
        PHONE("Google Pixel 7"),
        PHONE("SM-S911B; wv") " [FB_IAB/FB4A;FBAV/442.0.0.33.113;]",
        "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 "
        "Firefox/133.0",
        NULL,
    };
    /* NOLINTEND(bugprone-suspicious-missing-comma) */

    (void)state;
    assert_agents(agents, AKA_TRAIT_BROWSER_AGENT);
}

static void a_crawler_is_no_browser_for_naming_one(void **state)
{
    /* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
    static const char *const agents[] = {
        PHONE("Nexus 5X") " (compatible; GoogleOther)",
        PHONE("CUBOT X30") " ExampleBot/1.0",
        "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; Fetcher) " CHROME,
        "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; Other) " CHROME,
        "bot " CHROME,
        DESKTOP CHROME " EXAMPLEBOT",
        DESKTOP CHROME " Bytespider",
        DESKTOP CHROME " ExampleCrawler/2",
        DESKTOP CHROME " (+https://example.org/about)",
        DESKTOP CHROME " (owner@example.org)",
        DESKTOP CHROME " PlayStore-Google",
        NULL,
    };
    /* NOLINTEND(bugprone-suspicious-missing-comma) */

    (void)state;
    assert_agents(agents, 0);
}

static void a_mark_is_found_in_any_case_and_only_whole(void **state)
{
    static const char *const marks[] = {
        "Agent",  "BOT",     "compatible", "Crawl",   "FETCH",
        "Gecko;", "Google-", "HTTP",       "Monitor", "Preview",
        "Scan",   "spider",  "-Google",    ".COM",    "@"};
    char agent[100];

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(marks); i++) {
        size_t length =
            (size_t)snprintf(agent, sizeof agent, CHROME " %s", marks[i]);

        assert_int_equal(traits_of("User-Agent", agent), 0);
        assert_int_equal(
            aka_header_traits("User-Agent", 10, agent, length - 1, NULL),
            AKA_TRAIT_BROWSER_AGENT);
    }
}

static void any_one_header_gives_a_proxy_away(void **state)
{
    static const char *const names[] = {
        "Via",
        "Forwarded",
        "X-Forwarded-For",
        "x-forwarded-proto",
        "X-REAL-IP",
        "CDN-Loop",
        "X-Varnish",
        "X-Original-To",
        "CF-Ray",
        "True-Client-IP",
        "x-envoy-expected-rq-timeout-ms",
        "X-Amz-Cf-Id",
        "X-Amzn-Trace-Id",
        "Fastly-FF",
        "X-Azure-Ref",
        "X-MS-ClientIP",
        "Incap-Client-IP",
        "X-BlueCoat-Via",
        NULL,
    };

    (void)state;
    assert_headers(names, AKA_TRAIT_PROXIED);
}

static void what_browsers_and_pages_send_shows_no_proxy(void **state)
{
    static const char *const names[] = {
        "Host",
        "Accept-Encoding",
        "Cookie",
        "Origin",
        "Referer",
        "Priority",
        "Sec-Fetch-Site",
        "sec-ch-ua",
        "Cache-Control",
        "Viewport-Width",
        "X-Requested-With",
        "X-CSRF-Token",
        "X-WP-Nonce",
        "X-Request-ID",
        "X-Client-Data",
        "X-Membership",
        "traceparent",
        "X-",
        "ip",
        "",
        NULL,
    };

    (void)state;
    assert_headers(names, 0);
}

static enum aka_client class_of(const char *policy, const char *protect,
                                unsigned traits, const char *peer)
{
    struct aka_settings settings = unit_settings(AKA_SETTING_POLICY, policy);
    struct aka_refusal refusal;
    struct aka_range range;

    assert_true(!protect
                || aka_settings_parse(&settings, AKA_SETTING_PROTECT, protect,
                                      &refusal));
    assert_true(aka_range_parse(&range, peer, strlen(peer)));
    return aka_classify(&settings, traits, &range.base);
}

static bool is_browser(unsigned more)
{
    return class_of("auto", NULL,
                    AKA_TRAIT_SAFE_METHOD | AKA_TRAIT_KEEP_ALIVE
                        | AKA_TRAIT_BROWSER_AGENT | more,
                    "192.0.2.1")
           == AKA_CLIENT_BROWSER;
}

static void a_browser_names_a_language_and_a_page(void **state)
{
    unsigned language = traits_of("Accept-Language", "de");
    unsigned page = traits_of("Referer", "http://a/");

    (void)state;
    assert_true(is_browser(language | page));
    assert_true(is_browser(language | traits_of("Sec-Fetch-Site", "none")));
    assert_true(
        is_browser(language | traits_of("Upgrade-Insecure-Requests", "1")));
    assert_true(
        is_browser(language | page | traits_of("X-Requested-With", "org.a")));

    assert_false(is_browser(0));
    assert_false(is_browser(page | traits_of("Accept-Language", "*")));
    assert_false(is_browser(language | traits_of("Sec-Fetch-Mode", "cors")));
    assert_false(is_browser(language | page | traits_of("X-Gadget", "1")));
}

static void auto_protects_this_host_unless_told_not_to(void **state)
{
    const unsigned same = UNIT_BROWSER | AKA_TRAIT_SAME_HOST;

    (void)state;
    assert_int_equal(class_of("auto", NULL, UNIT_BROWSER, "127.0.0.1"),
                     AKA_CLIENT_ADDRESS);
    assert_int_equal(class_of("auto", "private", UNIT_BROWSER, "::1"),
                     AKA_CLIENT_ADDRESS);
    assert_int_equal(class_of("auto", NULL, same, "192.0.2.1"),
                     AKA_CLIENT_ADDRESS);
    assert_int_equal(class_of("auto", "none", same, "127.0.0.1"),
                     AKA_CLIENT_BROWSER);
    assert_int_equal(class_of("knee", NULL, same, "127.0.0.1"),
                     AKA_CLIENT_BROWSER);
}

static void only_knee_closes_a_client_that_cannot_be_read(void **state)
{
    (void)state;
    assert_false(aka_client_is_closable(AKA_CLIENT_OPAQUE, AKA_POLICY_AUTO));
    assert_true(aka_client_is_closable(AKA_CLIENT_OPAQUE, AKA_POLICY_KNEE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(browsers_are_known_whatever_the_device_or_app),
        cmocka_unit_test(a_crawler_is_no_browser_for_naming_one),
        cmocka_unit_test(a_mark_is_found_in_any_case_and_only_whole),
        cmocka_unit_test(any_one_header_gives_a_proxy_away),
        cmocka_unit_test(what_browsers_and_pages_send_shows_no_proxy),
        cmocka_unit_test(a_browser_names_a_language_and_a_page),
        cmocka_unit_test(auto_protects_this_host_unless_told_not_to),
        cmocka_unit_test(only_knee_closes_a_client_that_cannot_be_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
