/* SPDX-License-Identifier: Apache-2.0 */
/* What is learned of requests: when one is slow, and which are quick. */
#include "unit.h"

#include <string.h>

#include "aka/share.h"

static struct aka_durations durations;
static struct unit_server server;
static uint64_t seed;

static int start(void **state)
{
    (void)state;
    memset(&durations, 0, sizeof durations);
    unit_start(&server, 1, AKA_SETTING_POLICY, "auto");
    seed = 1;
    return 0;
}

/* One request in twenty takes seconds. */
static aka_us slow_ms_after(unsigned count, double median_ms)
{
    for (unsigned i = 0; i < count; i++) {
        double ms = unit_lognormal(&seed, i % 20 ? median_ms : 3000, 0.1);

        aka_durations_record(&durations, (aka_us)(ms * AKA_MS));
    }
    return aka_durations_slow_us(&durations) / AKA_MS;
}

static void a_request_is_slow_once_it_outlasts_the_usual(void **state)
{
    (void)state;
    assert_in_range(slow_ms_after(2000, 160), 190, 260);
}

static void within_bounds_that_follow_the_traffic(void **state)
{
    (void)state;
    assert_int_equal(slow_ms_after(0, 0), 200);
    assert_in_range(slow_ms_after(2000, 220), 260, 350);
    assert_in_range(slow_ms_after(5000, 40), 100, 120);
    durations.slow_us = INT64_MAX;
    assert_int_equal(aka_durations_slow_us(&durations), AKA_SLOW_MAX_US);
    durations.slow_us = -1;
    assert_int_equal(aka_durations_slow_us(&durations), AKA_SLOW_MIN_US);
}

static void where_all_are_slow_nobody_waits_for_them(void **state)
{
    (void)state;
    assert_in_range(slow_ms_after(2000, 600), 100, 120);
}

static void files_do_not_drown_out_the_scripts(void **state)
{
    aka_us before_ms = slow_ms_after(2000, 160);

    (void)state;
    for (int i = 0; i < 100000; i++) {
        aka_durations_record(&durations, AKA_MS);
    }
    assert_int_equal(slow_ms_after(0, 0), before_ms);
}

static uint64_t key_of(const char *host, const char *target)
{
    return aka_quick_key(aka_word_trimmed(host), aka_word_trimmed(target));
}

static uint64_t of_head(const char *head)
{
    return aka_quick_key_of_head(head, strlen(head));
}

static void a_head_has_the_key_of_its_host_and_whole_target(void **state)
{
    uint64_t key = key_of("a", "/b.png?c");

    (void)state;
    assert_int_equal(of_head("GET /b.png?c HTTP/1.1\r\nHost: a\r\n\r\n"), key);
    assert_int_equal(
        of_head("HEAD /b.png?c HTTP/1.1\r\nX-Host: b\r\nhost:a \r\n\r\n"), key);
    assert_int_not_equal(key_of("b", "/b.png?c"), key);
    assert_int_not_equal(key_of("a", "/b.png"), key);
}

static void only_a_whole_get_or_head_without_credentials_has_one(void **state)
{
    (void)state;
    assert_int_equal(of_head("GET /a.png HTTP/1.1\r\nHost: a\r\n"), 0);
    assert_int_equal(of_head("POST /a.png HTTP/1.1\r\n\r\n"), 0);
    assert_int_equal(of_head("GET / HTTP/1.1\r\nAUTHORIZATION: NTLM a\r\n\r\n"),
                     0);
    assert_int_equal(of_head("GET / HTTP/1.1\r\n\r\nbody"), 0);
    assert_int_equal(of_head("GET / HTTP/1.1\r\nContent-Length: 1\r\n\r\n"), 0);
    assert_int_equal(of_head(""), 0);
    aka_quick_learn(&server.group, 0, true, 0);
    assert_false(aka_quick_is(&server.group, 0));
}

static bool is_quick_after(uint64_t key, bool is_small_file, aka_us duration_ms)
{
    aka_quick_learn(&server.group, key, is_small_file, duration_ms * AKA_MS);
    return aka_quick_is(&server.group, key);
}

static void a_request_is_quick_if_it_last_was_a_small_fast_file(void **state)
{
    uint64_t key = key_of("a", "/b.png");

    (void)state;
    assert_false(aka_quick_is(&server.group, key));
    assert_true(is_quick_after(key, true, 1));
    assert_false(is_quick_after(key, true, 1000));
    assert_true(is_quick_after(key, true, 1));
    assert_false(is_quick_after(key, false, 1));
}

static void a_page_neither_passes_for_a_file_nor_pushes_it_out(void **state)
{
    uint64_t file = key_of("a", "/b.png");
    uint64_t page = file ^ UINT64_C(1) << 40; /* it has the same entry */

    (void)state;
    assert_true(is_quick_after(file, true, 1));
    assert_false(aka_quick_is(&server.group, page));
    assert_false(is_quick_after(page, false, 1));
    assert_true(aka_quick_is(&server.group, file));
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_request_is_slow_once_it_outlasts_the_usual),
        TEST(within_bounds_that_follow_the_traffic),
        TEST(where_all_are_slow_nobody_waits_for_them),
        TEST(files_do_not_drown_out_the_scripts),
        TEST(a_head_has_the_key_of_its_host_and_whole_target),
        TEST(only_a_whole_get_or_head_without_credentials_has_one),
        TEST(a_request_is_quick_if_it_last_was_a_small_fast_file),
        TEST(a_page_neither_passes_for_a_file_nor_pushes_it_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
