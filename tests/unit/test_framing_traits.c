/* SPDX-License-Identifier: Apache-2.0 */
/* What a stream of requests shows of its client. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "aka/policy/client.h"
#include "preload/http1/framing.h"

#define GET "GET / HTTP/1.1\r\nConnection: keep-alive\r\n"
#define AGENT "User-Agent: Mozilla/5.0 Firefox/128.0\r\n"
#define BROWSER_GET GET AGENT "\r\n"

#define SCRIPT (AKA_TRAIT_SAFE_METHOD | AKA_TRAIT_KEEP_ALIVE)
#define BROWSER (SCRIPT | AKA_TRAIT_BROWSER_AGENT)

static unsigned padded(const char *before, size_t padding, const char *after)
{
    struct aka_requests requests = {0};

    aka_requests_feed(&requests, before, strlen(before));
    for (size_t i = 0; i < padding; i++) {
        aka_requests_feed(&requests, "x", 1);
    }
    aka_requests_feed(&requests, after, strlen(after));
    return aka_requests_traits(&requests);
}

static unsigned traits_of(const char *text)
{
    return padded(text, 0, "");
}

static void the_last_request_decides(void **unused)
{
    (void)unused;
    assert_int_equal(traits_of(BROWSER_GET), BROWSER);
    assert_int_equal(traits_of(BROWSER_GET "POST / HTTP/1.1\r\n" AGENT "\r\n"),
                     AKA_TRAIT_BROWSER_AGENT);
    assert_int_equal(
        traits_of("POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\na" BROWSER_GET),
        BROWSER);
    assert_int_equal(traits_of("HEAD / HTTP/1.1\r\n\r\n"),
                     AKA_TRAIT_SAFE_METHOD);
    assert_int_equal(traits_of("GETS / HTTP/1.1\r\n\r\n"), 0);
}

static void a_proxy_stays_a_proxy(void **unused)
{
    (void)unused;
    assert_int_equal(traits_of(GET "Via: a\r\n\r\n" BROWSER_GET),
                     BROWSER | AKA_TRAIT_PROXIED);
}

static void an_unfinished_head_is_no_browser(void **unused)
{
    (void)unused;
    assert_int_equal(traits_of(GET AGENT), 0);
    assert_int_equal(traits_of(BROWSER_GET "P"), 0);
    assert_int_equal(traits_of(BROWSER_GET "\x01"), 0);
    assert_int_equal(traits_of(GET AGENT "Via: a\r\n"), AKA_TRAIT_PROXIED);
}

static void long_lines_hide_nothing(void **unused)
{
    (void)unused;
    for (size_t n = 0; n < 4 * (size_t)AKA_LINE_BYTES + 100; n++) {
        assert_int_equal(padded(GET "Cookie: ", n, "\r\n" AGENT "\r\n"),
                         BROWSER);
        assert_int_equal(padded("GET /", n, " HTTP/1.1\r\n\r\n"),
                         AKA_TRAIT_SAFE_METHOD);
        assert_int_equal(padded(GET "Authorization: Negotiate ", n, "\r\n\r\n"),
                         SCRIPT | AKA_TRAIT_STOCK);
        assert_int_equal(padded(GET "WWW-Authenticate: ", n, ", NTLM\r\n\r\n"),
                         SCRIPT | AKA_TRAIT_STOCK);
        assert_int_equal(
            padded(GET "User-Agent: ", n, " iPad Chrome/1\r\n\r\n"), SCRIPT);
    }
}

static void an_agent_must_be_seen_whole(void **unused)
{
    (void)unused;
    assert_int_equal(padded(GET "User-Agent: ", 900, " Chrome/1\r\n\r\n"),
                     BROWSER);
    assert_int_equal(padded(GET "User-Agent: ", 2000, " Chrome/1\r\n\r\n"),
                     SCRIPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_request_decides),
        cmocka_unit_test(a_proxy_stays_a_proxy),
        cmocka_unit_test(an_unfinished_head_is_no_browser),
        cmocka_unit_test(long_lines_hide_nothing),
        cmocka_unit_test(an_agent_must_be_seen_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
