/* SPDX-License-Identifier: Apache-2.0 */
/* The top lists, their names, and the cause that is read from them. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "state/sample.h"

#define NOW_US (UNIT_EPOCH_US + 600 * AKA_SECOND)
#define WORKERS 16U

static struct aka_state state;
static struct aka_top top;

static int set_up(void **unused)
{
    const struct aka_shape shape = {.vhosts = 1, .groups = 1, .records = 64};
    void *memory = aligned_alloc(64, aka_state_bytes(shape));

    (void)unused;
    if (!memory) {
        return -1;
    }
    memset(memory, 0, aka_state_bytes(shape));
    aka_state_init(&state, memory, shape, UNIT_EPOCH_US);
    return 0;
}

static int tear_down(void **unused)
{
    (void)unused;
    free(state.header);
    return 0;
}

static struct aka_top_names name(const char *host, const char *target,
                                 const char *address)
{
    struct aka_top_names names;

    aka_top_name(&names, aka_word_trimmed("GET"), aka_word_trimmed(host),
                 aka_word_trimmed(target), address);
    return names;
}

/* Each is a format, so that a "%u" makes every request differ. */
static struct aka_top_names numbered(const char *target, const char *address)
{
    static unsigned serial;
    char texts[2][32];

    serial++;
    snprintf(texts[0], sizeof texts[0], target, serial);
    snprintf(texts[1], sizeof texts[1], address, serial);
    return name("h", texts[0], texts[1]);
}

static void run(unsigned count, const char *target, const char *address,
                aka_us age_us, bool is_on_client)
{
    for (unsigned i = 0; i < count; i++) {
        struct aka_top_names names = numbered(target, address);

        aka_top_set_on_client(aka_top_begin(&state, 1, &names, NOW_US - age_us),
                              is_on_client);
    }
}

static void serve(unsigned count, const char *target, const char *address,
                  aka_us took_us)
{
    for (unsigned i = 0; i < count; i++) {
        struct aka_top_names names = numbered(target, address);

        aka_top_end(&state, aka_top_begin(&state, 1, &names, NOW_US - took_us),
                    &names, NOW_US);
    }
}

static const struct aka_top_row *first(enum aka_top_kind kind, aka_us now_us)
{
    aka_top_read(&state, &top, now_us);
    return top.lists[kind].rows;
}

static void a_route_has_no_value_and_no_control_character(void **unused)
{
    static const char *const cases[][3] = {
        {"Example.org:8080", "/a/b.php?q=secret&page=2",
         "GET example.org/a/b.php?q&page"},
        {"[::1]:80", "/", "GET ::1/"},
        {"h", "/a?secret&b=&=secret&&c=d=secret", "GET h/a?b&&c"},
        {"h", "/a?secret", "GET h/a"},
        {"h", "/a;jsessionid=secret?b=1", "GET h/a?b"},
        {"h", "http://me:secret@h/a/?b=/c", "GET h/a/?b"},
        {"h", "/2026/12/x1/7", "GET h/N/N/x1/N"},
        {"", "/\x1b[2J\n\xff", "GET /?[2J??"},
        {"", "", "GET "},
    };

    (void)unused;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        assert_string_equal(
            name(cases[i][0], cases[i][1], "").of[AKA_TOP_ROUTES], cases[i][2]);
    }
}

static void a_request_that_is_still_unread_has_a_name(void **unused)
{
    struct aka_word nothing = {NULL, 0};
    struct aka_top_names names;

    (void)unused;
    aka_top_name(&names, nothing, nothing, nothing, "");
    assert_string_equal(names.of[AKA_TOP_ROUTES], "(unread)");
}

static void a_long_route_is_cut_and_marked(void **unused)
{
    char target[400] = "/";
    struct aka_top_names names;

    (void)unused;
    memset(target + 1, 'a', sizeof target - 2);
    names = name("h", target, "");
    assert_int_equal(strlen(names.of[AKA_TOP_ROUTES]), AKA_TEXT_SIZE - 1);
    assert_string_equal(names.of[AKA_TOP_ROUTES] + AKA_TEXT_SIZE - 5, "a...");
}

static void an_ipv6_address_is_its_network(void **unused)
{
    (void)unused;
    assert_string_equal(name("", "", "2001:db8:1:2:3::4").of[AKA_TOP_ADDRESSES],
                        "2001:db8:1:2::/64");
    assert_string_equal(name("", "", "::1").of[AKA_TOP_ADDRESSES], "::1");
}

static void a_flood_of_new_names_does_not_hide_the_heaviest(void **unused)
{
    (void)unused;
    serve(20, "/search", "a", AKA_SECOND);
    serve(20000, "/p%u", "b%u", 100 * AKA_MS);
    assert_string_equal(first(AKA_TOP_ROUTES, NOW_US)->name, "GET h/search");
    assert_int_equal(first(AKA_TOP_ADDRESSES, NOW_US)->ended, 20);
    run(50, "/p%u", "b%u", AKA_SECOND, false);
    run(3, "/late", "c", AKA_MS, false);
    assert_int_equal(first(AKA_TOP_ADDRESSES, NOW_US)->running, 3);
    assert_string_equal(top.lists[AKA_TOP_ADDRESSES].rows[1].name, "a");
    assert_int_equal(top.all.running, 53);
}

static void what_has_ended_is_forgotten_after_some_minutes(void **unused)
{
    (void)unused;
    serve(3, "/a", "a", AKA_SECOND);
    assert_int_equal(first(AKA_TOP_ROUTES, NOW_US + 150 * AKA_SECOND)->ended_us,
                     3 * AKA_SECOND);
    assert_int_equal(first(AKA_TOP_ROUTES, NOW_US + 300 * AKA_SECOND)->ended,
                     0);
}

static void what_waits_joins_what_runs(void **unused)
{
    struct aka_top_list lists[AKA_TOP_KINDS] = {0};

    (void)unused;
    run(2, "/a", "a", AKA_SECOND, false);
    aka_top_add_waiting(&lists[AKA_TOP_ROUTES], "GET h/a", 5, 3 * AKA_SECOND);
    for (int32_t pid = 1; pid <= 2; pid++) {
        aka_gateway_report_publish(&state, pid,
                                   &(struct aka_gateway_gauges){.queued = 5},
                                   lists, NOW_US);
    }
    assert_int_equal(first(AKA_TOP_ROUTES, NOW_US)->waiting, 10);
    assert_int_equal(top.lists->rows->running, 2);
    assert_int_equal(top.lists->rows->oldest_us, 3 * AKA_SECOND);
    assert_int_equal(first(AKA_TOP_ROUTES, NOW_US + 9 * AKA_SECOND)->waiting,
                     0);
}

static enum aka_bottleneck cause(enum aka_held_by held_by)
{
    struct aka_sample sample = {
        .workers = {.capacity = WORKERS,
                    .occupied = WORKERS,
                    .in_state[AKA_WORKER_SERVING] = WORKERS,
                    .held_by = held_by}};

    aka_top_read(&state, &top, NOW_US);
    aka_sample_explain(&sample, &top, AKA_MODEL_PREFORK, AKA_VARIANT_MODULE);
    return sample.bottleneck;
}

static void each_scene_has_its_cause(void **unused)
{
    static const struct {
        const char *target;
        const char *address;
        aka_us usual_ms, latest_ms, age_ms;
        bool is_on_client;
        enum aka_held_by held_by;
        enum aka_bottleneck cause;
    } scenes[] = {
        {"/a", "a%u", 1000, 1000, 500, false, AKA_HELD_BY_SHARE,
         AKA_BOTTLENECK_ROUTE},
        {"/a", "a%u", 3000, 3000, 1500, false, AKA_HELD_BY_SHARE,
         AKA_BOTTLENECK_ROUTE},
        {"/a%u", "a", 1000, 1000, 500, false, AKA_HELD_BY_SHARE,
         AKA_BOTTLENECK_ADDRESS},
        {"/a", "a", 1000, 1000, 500, false, AKA_HELD_BY_CPU,
         AKA_BOTTLENECK_ADDRESS},
        {"/a", "a%u", 20, 20, 2000, false, AKA_HELD_BY_SHARE,
         AKA_BOTTLENECK_STUCK},
        {"/a", "a", 30000, 30000, 15000, false, AKA_HELD_BY_SHARE,
         AKA_BOTTLENECK_STUCK},
        {"/a", "a%u", 20, 1000, 500, false, AKA_HELD_BY_SHARE,
         AKA_BOTTLENECK_BACKEND},
        {"/a%u", "a%u", 1000, 1000, 500, false, AKA_HELD_BY_SHARE,
         AKA_BOTTLENECK_BACKEND},
        {"/a", "a", 20, 20, 9000, true, AKA_HELD_BY_SHARE,
         AKA_BOTTLENECK_CLIENTS},
        {"/a", "a%u", 1000, 1000, 500, false, AKA_HELD_BY_MEMORY,
         AKA_BOTTLENECK_MEMORY},
        {"/a", "a%u", 80, 80, 40, false, AKA_HELD_BY_WORKERS,
         AKA_BOTTLENECK_REQUESTS},
    };

    for (size_t i = 0; i < AKA_COUNT_OF(scenes); i++) {
        tear_down(unused);
        assert_int_equal(set_up(unused), 0);
        serve(200, "/style.css", "visitor", AKA_MS);
        serve(10, scenes[i].target, scenes[i].address,
              scenes[i].usual_ms * AKA_MS);
        serve(10, scenes[i].target, scenes[i].address,
              scenes[i].latest_ms * AKA_MS);
        run(WORKERS, scenes[i].target, scenes[i].address,
            scenes[i].age_ms * AKA_MS, scenes[i].is_on_client);
        assert_int_equal(100 * i + cause(scenes[i].held_by),
                         100 * i + scenes[i].cause);
    }
}

static void a_proxy_is_not_taken_for_a_crawler(void **unused)
{
    (void)unused;
    serve(200, "/style.css", "proxy", AKA_MS);
    serve(5, "/health", "monitor", AKA_MS);
    run(WORKERS, "/a%u", "proxy", 40 * AKA_MS, false);
    assert_int_equal(cause(AKA_HELD_BY_WORKERS), AKA_BOTTLENECK_REQUESTS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_route_has_no_value_and_no_control_character),
        TEST(a_request_that_is_still_unread_has_a_name),
        TEST(a_long_route_is_cut_and_marked),
        TEST(an_ipv6_address_is_its_network),
        TEST(a_flood_of_new_names_does_not_hide_the_heaviest),
        TEST(what_has_ended_is_forgotten_after_some_minutes),
        TEST(what_waits_joins_what_runs),
        TEST(each_scene_has_its_cause),
        TEST(a_proxy_is_not_taken_for_a_crawler),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
