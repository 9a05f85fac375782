/* SPDX-License-Identifier: Apache-2.0 */
/* How reports write numbers and text. */
#include "unit.h"

#include <string.h>

#include "aka/report/output.h"

static void append(void *buffer, const char *text, size_t length)
{
    strncat(buffer, text, length);
}

static void decimals_are_exact(void **unused)
{
    (void)unused;
    assert_string_equal(aka_decimal(0, 1000).text, "0");
    assert_string_equal(aka_decimal(450, 1000).text, "0.45");
    assert_string_equal(aka_decimal(5000, 1000).text, "5");
    assert_string_equal(aka_decimal(1000001, 1000000).text, "1.000001");
    assert_string_equal(aka_decimal(UINT64_MAX, 1000000).text,
                        "18446744073709.551615");
}

static void counts_are_grouped(void **unused)
{
    (void)unused;
    assert_string_equal(aka_grouped(999).text, "999");
    assert_string_equal(aka_grouped(1000).text, "1,000");
    assert_string_equal(aka_grouped(UINT64_MAX).text,
                        "18,446,744,073,709,551,615");
}

static void durations_take_a_fitting_unit(void **unused)
{
    static const struct {
        uint64_t us;
        const char *text;
    } cases[] = {
        {0, "0 s"},
        {1500, "1.5 ms"},
        {450400, "450 ms"},
        {1250000, "1.3 s"},
        {9990000, "10 s"},
        {14490000, "14 s"},
        {150 * AKA_SECOND, "2.5 min"},
        {10800 * AKA_SECOND, "3 h"},
        {UINT64_MAX, "213,503,982 days"},
    };

    (void)unused;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        assert_string_equal(aka_duration(cases[i].us).text, cases[i].text);
    }
}

static void shares_stay_between_none_and_all(void **unused)
{
    (void)unused;
    assert_string_equal(aka_percent(0, 0).text, "0%");
    assert_string_equal(aka_percent(1, 1000000).text, "under 0.1%");
    assert_string_equal(aka_percent(4, 1000).text, "0.4%");
    assert_string_equal(aka_percent(2, 3).text, "67%");
    assert_string_equal(aka_percent(UINT64_MAX, 3).text, "100%");
}

static void text_cannot_leave_its_quotes_or_element(void **unused)
{
    char buffer[128] = "";
    struct aka_writer out = {append, buffer};

    (void)unused;
    aka_put_quoted(&out, "a\"b\\%s");
    assert_string_equal(buffer, "\"a\\\"b\\\\%s\"");
    buffer[0] = '\0';
    aka_put_html(&out, "<a b='c'>&\"%n");
    assert_string_equal(buffer, "&#60;a b=&#39;c&#39;&#62;&#38;&#34;%n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decimals_are_exact),
        cmocka_unit_test(counts_are_grouped),
        cmocka_unit_test(durations_take_a_fitting_unit),
        cmocka_unit_test(shares_stay_between_none_and_all),
        cmocka_unit_test(text_cannot_leave_its_quotes_or_element),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
