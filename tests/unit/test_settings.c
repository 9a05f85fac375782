/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static bool protects(const struct aka_settings *settings, const char *text)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    bool is_v4 = inet_pton(AF_INET, text, &v4.sin_addr) == 1;
    struct aka_address peer;

    assert_true(is_v4 || inet_pton(AF_INET6, text, &v6.sin6_addr) == 1);
    assert_true(aka_address_from(&peer, is_v4 ? (struct sockaddr *)&v4
                                              : (struct sockaddr *)&v6));
    return aka_settings_protects(settings, &peer);
}

static struct aka_settings with_ranges(void)
{
    static struct aka_range ranges[AKA_RANGES_MAX];
    struct aka_settings settings;

    aka_settings_init(&settings);
    aka_settings_store_ranges(&settings, ranges, AKA_RANGES_MAX);
    return settings;
}

static struct aka_settings protecting(const char *list)
{
    struct aka_settings settings = with_ranges();
    struct aka_refusal refusal;

    if (!aka_settings_parse(&settings, AKA_SETTING_PROTECT, list, &refusal)) {
        fail_msg("refused '%s'", list);
    }
    return settings;
}

static void durations_are_read_as_people_write_them(void **state)
{
    static const struct {
        const char *text;
        aka_us ms;
    } cases[] = {
        {"400ms", 400},
        {"0.5s", 500},
        {".5", 500},
        {"2", 2000},
        {"2min", 120000},
        {"2mi", 120000},
        {"1h", 3600000},
        {"400MS", 400},
        {"400 ms", 400},
        {" 1s\r\n", 1000},
        {"0.001", 1},
        {"24h", 86400000},
        {"2sec", 2000},
        {"500msec", 500},
        {"2 Seconds", 2000},
        {"+2", 2000},
        {"3minutes", 180000},
        {"1hour", 3600000},
        {"500milliseconds", 500},
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        assert_int_equal(unit_settings(AKA_SETTING_MIN, cases[i].text).floor_us,
                         cases[i].ms * AKA_MS);
    }
}

static void knee_takes_its_options_in_any_case_and_order(void **state)
{
    struct aka_settings settings = unit_settings(
        AKA_SETTING_POLICY,
        "KNEE Start=2s, alpha=0.5\twindow=100000,bin=20MS target=.1");

    (void)state;
    assert_int_equal(settings.policy, AKA_POLICY_KNEE);
    assert_int_equal(settings.knee.window, 100000);
    assert_int_equal(settings.knee.bin_us, 20 * AKA_MS);
    assert_int_equal(settings.knee.start_us, 2 * AKA_SECOND);
    assert_true(settings.knee.alpha == 0.5 && settings.knee.target == 0.1);
}

static void bad_values_are_refused_and_change_nothing(void **state)
{
    static const char *const bad[AKA_SETTINGS][24] = {
        [AKA_SETTING_MODE] = {"", "yes", "on off", "o"},
        [AKA_SETTING_POLICY] = {"", "fast", "auto window=10", "knee window=9",
                                "knee window=100001", "knee window=10.5",
                                "knee window=", "knee target=0",
                                "knee target=1", "knee alpha=1",
                                "knee alpha=-0.1", "knee bin=0",
                                "knee alpha=0,9", "knee size=3", "knee knee"},
        [AKA_SETTING_MIN] = {"", "0", "-1", "ms", ".", "1.2.3", "0,5s", "1e3",
                             "5 parsecs", "25h", "0.5ms", "1s 2s", "nan",
                             "99999999999999999999", "5m", "5000micros",
                             "2 sundays"},
        [AKA_SETTING_PROTECT] = {"",
                                 ",",
                                 "example.org",
                                 "10.0.0.0/33",
                                 "::/129",
                                 "10.0.0.0/",
                                 "10..1",
                                 "10.256",
                                 "1.2.3.4.5",
                                 ".10",
                                 "10.*",
                                 "10.0.0.0/0.0.0.255",
                                 "10.0.0.0/255.0",
                                 "::1/255.0.0.0",
                                 "10/8/8",
                                 "10.0.0.1-10.0.0.9",
                                 "10.0.0.0/-1",
                                 "/8",
                                 "none private",
                                 "10.0.0.1 bad",
                                 "1.2.3.4:80"},
        [AKA_SETTING_MAX] = {"", "0", "off", "2m", "25h", "-5"},
        [AKA_SETTING_SERVER] = {"", "nginx"},
        [AKA_SETTING_SHARE] = {"", "yes", "auto", "on off"},
        [AKA_SETTING_MEMORY] = {"", "700", "0", "0M", "700K", "700B", "1,5G",
                                "-1G", "G", "1G 2G", "0%", "101%", "%", "on",
                                "9999T", "1Gbit"},
    };
    static struct aka_settings before;
    static struct aka_settings after;

    (void)state;
    before = with_ranges();
    for (unsigned which = 0; which < AKA_SETTINGS; which++) {
        for (const char *const *value = bad[which]; *value; value++) {
            struct aka_refusal refusal;

            after = before;
            if (aka_settings_parse(&after, (enum aka_setting)which, *value,
                                   &refusal)) {
                fail_msg("accepted '%s'", *value);
            }
            assert_memory_equal(&after, &before, sizeof after);
        }
    }
}

static void a_refusal_names_the_setting_the_value_and_the_fix(void **state)
{
    const char *value = "knee\nwindow=5";
    struct aka_settings settings;
    struct aka_refusal refusal;
    char line[200];

    (void)state;
    aka_settings_init(&settings);
    assert_false(
        aka_settings_parse(&settings, AKA_SETTING_POLICY, value, &refusal));
    aka_refusal_format(&refusal, "AKA_POLICY", value, line, sizeof line);
    assert_string_equal(line,
                        "AKA_POLICY: bad value 'window=5' in 'knee window=5': "
                        "expected a whole number from 10 to 100000");
}

static void private_is_the_default_under_auto_only(void **state)
{
    static const char *const inside[] = {
        "10.255.0.1",  "172.31.255.255", "192.168.0.1",     "100.127.0.1",
        "169.254.1.1", "fe80::1",        "::ffff:10.0.0.1", "fd12::1"};
    static const char *const outside[] = {
        "127.0.0.1",   "::1",       "172.32.0.0",  "172.15.255.255",
        "100.128.0.0", "192.0.2.1", "2001:db8::1", "a00::1"};
    struct aka_settings automatic = unit_settings(AKA_SETTING_POLICY, "auto");
    struct aka_settings knee = unit_settings(AKA_SETTING_POLICY, "knee");
    struct aka_settings none = unit_settings(AKA_SETTING_PROTECT, "None");

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(inside); i++) {
        assert_true(protects(&automatic, inside[i]));
        assert_false(protects(&automatic, outside[i]));
        assert_false(protects(&knee, inside[i]));
        assert_false(protects(&none, inside[i]));
    }
}

static void lists_replace_the_default_and_add_to_each_other(void **state)
{
    struct aka_settings settings =
        protecting("127.0.0.1, 192.0.2.128/25 2001:DB8::/33 [::1]");
    struct aka_refusal refusal;

    (void)state;
    assert_true(protects(&settings, "127.0.0.1") && protects(&settings, "::1"));
    assert_true(protects(&settings, "192.0.2.255"));
    assert_true(protects(&settings, "2001:db8:7fff::1"));
    assert_false(protects(&settings, "127.0.0.2"));
    assert_false(protects(&settings, "192.0.2.127"));
    assert_false(protects(&settings, "2001:db8:8000::1"));
    assert_false(protects(&settings, "10.0.0.1"));

    assert_true(aka_settings_parse(&settings, AKA_SETTING_PROTECT, "private",
                                   &refusal));
    assert_true(protects(&settings, "10.0.0.1") && protects(&settings, "::1"));
}

static void a_list_that_is_too_long_is_refused_not_cut(void **state)
{
    struct aka_settings settings = protecting("none");
    struct aka_refusal refusal;
    char address[32];

    (void)state;
    for (unsigned i = 0; i <= AKA_RANGES_MAX; i++) {
        (void)snprintf(address, sizeof address, "2001:db8::%x", i);
        assert_int_equal(aka_settings_parse(&settings, AKA_SETTING_PROTECT,
                                            address, &refusal),
                         i < AKA_RANGES_MAX);
    }
    assert_non_null(strstr(refusal.allowed, "256"));
}

static void ranges_are_read_as_httpd_reads_them(void **state)
{
    static const struct {
        const char *range, *first, *last, *outside;
    } cases[] = {
        {"10", "10.0.0.0", "10.255.255.255", "11.0.0.0"},
        {"10.1", "10.1.0.0", "10.1.255.255", "10.0.0.1"},
        {"192.168.1.", "192.168.1.0", "192.168.1.255", "192.168.2.0"},
        {"010.001.002.003", "10.1.2.3", "10.1.2.3", "8.1.2.3"},
        {"172.16/12", "172.16.0.0", "172.31.255.255", "172.32.0.0"},
        {"10.0.0.0/255.0.0.0", "10.0.0.0", "10.255.255.255", "11.0.0.0"},
        {"10.1.2.3/255.255.254.0", "10.1.2.0", "10.1.3.255", "10.1.4.0"},
        {"10.1.2.3/255.255.255.255", "10.1.2.3", "10.1.2.3", "10.1.2.2"},
        {"0.0.0.0/0", "0.0.0.0", "255.255.255.255", "::1"},
        {"::ffff:10.0.0.0/104", "10.0.0.0", "10.255.255.255", "11.0.0.0"},
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        struct aka_settings settings = protecting(cases[i].range);

        assert_true(protects(&settings, cases[i].first));
        assert_true(protects(&settings, cases[i].last));
        assert_false(protects(&settings, cases[i].outside));
    }
}

static void a_host_name_is_told_from_a_bad_address(void **state)
{
    static const char *const names[] = {"localhost", "lb1.example.org", "db"};
    static const char *const others[] = {"10.300", "fe80::g", "none private"};
    struct aka_settings settings = with_ranges();
    struct aka_refusal refusal;

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(names); i++) {
        aka_settings_parse(&settings, AKA_SETTING_PROTECT, names[i], &refusal);
        assert_non_null(strstr(refusal.allowed, "getent"));
        aka_settings_parse(&settings, AKA_SETTING_PROTECT, others[i], &refusal);
        assert_null(strstr(refusal.allowed, "getent"));
    }
}

static void ranges_move_to_a_larger_store(void **state)
{
    struct aka_settings settings = protecting("192.0.2.1");
    struct aka_range larger[2];
    struct aka_refusal refusal;

    (void)state;
    aka_settings_store_ranges(&settings, larger, AKA_COUNT_OF(larger));
    assert_true(
        aka_settings_parse(&settings, AKA_SETTING_PROTECT, "::1", &refusal));
    assert_false(
        aka_settings_parse(&settings, AKA_SETTING_PROTECT, "::2", &refusal));
    assert_true(protects(&settings, "192.0.2.1") && protects(&settings, "::1"));
}

static struct aka_budget budget(const char *value)
{
    return unit_settings(AKA_SETTING_MEMORY, value).memory;
}

static void a_budget_is_a_word_a_size_or_a_percentage(void **state)
{
    static const struct {
        const char *text;
        uint64_t mib;
    } sizes[] = {
        {"700M", 700},   {"1.5G", 1536}, {"512MB", 512},  {"512mib", 512},
        {"512 Mi", 512}, {"2048k", 2},   {"1T", 1048576},
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(sizes); i++) {
        assert_int_equal(budget(sizes[i].text).kind, AKA_BUDGET_BYTES);
        assert_int_equal(budget(sizes[i].text).bytes, sizes[i].mib << 20);
    }
    assert_int_equal(with_ranges().memory.kind, AKA_BUDGET_AUTO);
    assert_int_equal(budget("Auto").kind, AKA_BUDGET_AUTO);
    assert_int_equal(budget("OFF").kind, AKA_BUDGET_OFF);
    assert_int_equal(budget("100%").kind, AKA_BUDGET_PERCENT);
    assert_true(budget("62.5 %").percent == 62.5);
}

static void likely_mistakes_are_found_and_sound_values_pass(void **state)
{
    static const struct {
        const char *value;
        aka_us ceiling_s;
        enum aka_setting which;
        enum aka_mistake mistake;
    } cases[] = {
        {"200", 5, AKA_SETTING_MIN, AKA_MISTAKE_NO_UNIT},
        {"200", 300, AKA_SETTING_MIN, AKA_MISTAKE_NO_UNIT},
        {"200", 0, AKA_SETTING_MIN, AKA_MISTAKE_NO_UNIT},
        {"5", 5, AKA_SETTING_MIN, AKA_MISTAKE_MIN_TOO_LONG},
        {"2min", 5, AKA_SETTING_MIN, AKA_MISTAKE_MIN_TOO_LONG},
        {"200s", 300, AKA_SETTING_MIN, AKA_MISTAKE_NONE},
        {"200 ms", 5, AKA_SETTING_MIN, AKA_MISTAKE_NONE},
        {"2", 5, AKA_SETTING_MIN, AKA_MISTAKE_NONE},
        {"2min", 0, AKA_SETTING_MIN, AKA_MISTAKE_NONE},
        {"4s", 5, AKA_SETTING_MAX, AKA_MISTAKE_MAX_TOO_SHORT},
        {"5", 5, AKA_SETTING_MAX, AKA_MISTAKE_NONE},
        {"3600", 5, AKA_SETTING_MAX, AKA_MISTAKE_NONE},
        {"60000", 5, AKA_SETTING_MAX, AKA_MISTAKE_NO_UNIT},
        {"knee bin=50", 5, AKA_SETTING_POLICY, AKA_MISTAKE_NO_UNIT},
        {"knee start=400", 5, AKA_SETTING_POLICY, AKA_MISTAKE_NO_UNIT},
        {"knee start=15 window=500", 5, AKA_SETTING_POLICY, AKA_MISTAKE_NONE},
        {"200", 5, AKA_SETTING_PROTECT, AKA_MISTAKE_NONE},
    };
    char line[200];

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        assert_int_equal(aka_settings_check(cases[i].which, "NAME",
                                            cases[i].value,
                                            cases[i].ceiling_s * AKA_SECOND,
                                            line, sizeof line),
                         cases[i].mistake);
    }
}

static void a_vhost_inherits_what_it_does_not_set(void **state)
{
    struct aka_settings base = protecting("::1");
    struct aka_settings vhost = unit_settings(AKA_SETTING_MODE, "observe");
    struct aka_refusal refusal;

    (void)state;
    assert_true(vhost.share);
    assert_true(aka_settings_parse(&base, AKA_SETTING_MODE, "off", &refusal));
    assert_true(aka_settings_parse(&base, AKA_SETTING_SHARE, "off", &refusal));
    assert_true(aka_settings_parse(&base, AKA_SETTING_MEMORY, "1G", &refusal));
    assert_true(aka_settings_parse(&base, AKA_SETTING_POLICY, "knee window=10",
                                   &refusal));
    aka_settings_inherit(&vhost, &base);
    assert_int_equal(vhost.mode, AKA_MODE_OBSERVE);
    assert_int_equal(vhost.policy, AKA_POLICY_KNEE);
    assert_int_equal(vhost.knee.window, 10);
    assert_true(protects(&vhost, "::1"));
    assert_false(vhost.share);
    assert_int_equal(vhost.memory.bytes, 1 << 30);
}

static void the_maximum_is_never_below_the_stock_timeout(void **state)
{
    struct aka_settings unset = unit_settings(AKA_SETTING_MODE, "on");
    struct aka_settings set = unit_settings(AKA_SETTING_MAX, "30 seconds");

    (void)state;
    assert_int_equal(aka_settings_max_us(&unset, 5 * AKA_SECOND),
                     120 * AKA_SECOND);
    assert_int_equal(aka_settings_max_us(&unset, 300 * AKA_SECOND),
                     300 * AKA_SECOND);
    assert_int_equal(aka_settings_max_us(&set, 5 * AKA_SECOND),
                     30 * AKA_SECOND);
    assert_int_equal(aka_settings_max_us(&set, 60 * AKA_SECOND),
                     60 * AKA_SECOND);
    assert_int_equal(aka_settings_max_us(&set, 0), 0);
    aka_settings_inherit(&unset, &set);
    assert_int_equal(unset.max_us, 30 * AKA_SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_as_people_write_them),
        cmocka_unit_test(knee_takes_its_options_in_any_case_and_order),
        cmocka_unit_test(bad_values_are_refused_and_change_nothing),
        cmocka_unit_test(a_refusal_names_the_setting_the_value_and_the_fix),
        cmocka_unit_test(private_is_the_default_under_auto_only),
        cmocka_unit_test(lists_replace_the_default_and_add_to_each_other),
        cmocka_unit_test(a_list_that_is_too_long_is_refused_not_cut),
        cmocka_unit_test(ranges_are_read_as_httpd_reads_them),
        cmocka_unit_test(a_host_name_is_told_from_a_bad_address),
        cmocka_unit_test(ranges_move_to_a_larger_store),
        cmocka_unit_test(a_budget_is_a_word_a_size_or_a_percentage),
        cmocka_unit_test(likely_mistakes_are_found_and_sound_values_pass),
        cmocka_unit_test(a_vhost_inherits_what_it_does_not_set),
        cmocka_unit_test(the_maximum_is_never_below_the_stock_timeout),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
