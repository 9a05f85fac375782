/* SPDX-License-Identifier: Apache-2.0 */
/* The queue in floods, outages and shortages, on a simulated pool. */
#include "unit.h"

#include <stdio.h>

#include "queue/site.h"

#define START(...) site_start((struct site_options){__VA_ARGS__})
#define FLOW(name, ...)                                                        \
    struct flow name = {__VA_ARGS__};                                          \
    site_add(&(name))

/* Ordinary visitors. */
#define PAGES                                                                  \
    .path = "/page.php", .script = {.sleep_ms = 50}, .addresses = 99,          \
    .period_ms = 300
#define FILES .path = "/style.css", .addresses = 99, .period_ms = 70

static const struct site_options pools[] = {
    {.workers = 16},
    {.workers = 16, .is_behind_proxy = true},
    {.workers = 16, .gateways = 3},
    {.workers = 8},
    {.workers = 150, .is_on_demand = true},
};

static void assert_served_within(const struct flow *flow, int ms)
{
    assert_in_range(flow->answered, aka_max(flow->sent - 3, 1), INT32_MAX);
    assert_in_range(flow->longest_ms, 0, ms);
}

static void visitors_get_through_a_flood(void **state)
{
    static const char *const paths[] = {"/search.php", "/tag/*"};

    (void)state;
    for (size_t path = 0; path < AKA_COUNT_OF(paths); path++) {
        for (size_t i = 0; i < AKA_COUNT_OF(pools); i++) {
            site_start(pools[i]);
            FLOW(pages, PAGES);
            FLOW(files, FILES);
            site_run(1000);
            FLOW(flood, .path = paths[path], .script = {.sleep_ms = 1000},
                 .addresses = 60000, .clients = 3 * pools[i].workers);
            site_run(20000);
            assert_served_within(&pages, 400);
            assert_served_within(&files, 200);
            site_measure_afresh();
            site_run(10000);
            assert_in_range(flood.answered, 8 * pools[i].workers, INT32_MAX);
        }
    }
}

static void a_stuck_route_leaves_room_for_pages_never_seen(void **state)
{
    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(pools); i++) {
        site_start(pools[i]);
        FLOW(store, .path = "/cart.php", .script = {.sleep_ms = 5},
             .is_post = true, .addresses = 40, .period_ms = 125,
             .give_up_ms = 2000);
        site_run(1000);
        store.script.sleep_ms = SITE_FOR_EVER;
        site_run(30000);
        FLOW(pages, .path = "/*.php", .script = {.sleep_ms = 300},
             .period_ms = 500);
        FLOW(files, FILES);
        site_run(10000);
        assert_served_within(&pages, 400);
        assert_served_within(&files, 400);
        assert_int_equal(store.refused, 0);
    }
}

/* Asks for `count` paths, each `times` in a row, and wants a prompt answer. */
static void ask_for_each(struct flow *flow, const char *stem, int count,
                         int times)
{
    static char path[32];

    flow->path = path;
    for (int i = 0; i < count * times; i++) {
        snprintf(path, sizeof path, "%s%d", stem, i / times);
        site_burst(flow, 1);
        site_run(2 + flow->script.sleep_ms);
        assert_int_equal(flow->open, 0);
    }
}

static void no_route_is_mistaken_for_a_stuck_one(void **state)
{
    (void)state;
    START(.workers = 16, .is_behind_proxy = true);
    FLOW(store, .path = "/cart.php", .script = {.sleep_ms = SITE_FOR_EVER},
         .clients = 40);
    FLOW(pages, .path = "");
    site_run(5000);
    ask_for_each(&pages, "/page-", 20000, 2);
}

static void hang_every_page(void)
{
    static const char *const paths[] = {
        "/a", "/b", "/c", "/d", "/e", "/f", "/g", "/h", "/i", "/j",
        "/k", "/l", "/m", "/n", "/o", "/p", "/q", "/r", "/s", "/t"};
    static struct flow pages[AKA_COUNT_OF(paths)];

    for (size_t i = 0; i < AKA_COUNT_OF(paths); i++) {
        pages[i] = (struct flow){.path = paths[i], .script = {.sleep_ms = 40}};
        site_add(&pages[i]);
        site_burst(&pages[i], 2);
        site_run(200);
        pages[i].script.sleep_ms = SITE_FOR_EVER;
    }
    for (size_t i = 0; i < AKA_COUNT_OF(paths); i++) {
        site_burst(&pages[i], 1);
        site_run(70);
    }
}

static void health_checks_pass_while_every_page_hangs(void **state)
{
    (void)state;
    START(.workers = 16);
    aka_queue_trust(site_queue(), "/status");
    FLOW(health, .path = "/healthz", .period_ms = 500);
    FLOW(status, .path = "/status");
    hang_every_page();
    site_burst(&status, 1);
    site_run(5000);
    assert_served_within(&health, 10);
    assert_served_within(&status, 10);
}

static void files_of_any_extension_pass_while_every_page_hangs(void **state)
{
    (void)state;
    for (char stem[] = "/file.a"; stem[6] <= 'z'; stem[6]++) {
        START(.workers = 16);
        FLOW(files, .path = "");
        ask_for_each(&files, stem, 50, 3);
        hang_every_page();
        site_run(1000);
        ask_for_each(&files, stem, 50, 1);
    }
}

static void one_address_does_not_delay_the_others_on_its_route(void **state)
{
    (void)state;
    START(.workers = 16);
    FLOW(crawler, .path = "/", .script = {.sleep_ms = 500}, .clients = 200);
    FLOW(pages, .path = "/", .script = {.sleep_ms = 500}, .addresses = 99,
         .period_ms = 300);
    site_run(20000);
    assert_served_within(&pages, 1100);
    assert_in_range(crawler.longest_ms, 0, 12000);
}

static void one_address_on_many_routes_leaves_room(void **state)
{
    static const char *const paths[] = {"/a", "/b", "/c", "/d", "/e", "/f",
                                        "/g", "/h", "/i", "/j", "/k", "/l",
                                        "/m", "/n", "/o", "/p"};
    struct flow downloads[AKA_COUNT_OF(paths)];

    (void)state;
    START(.workers = 150);
    for (size_t i = 0; i < AKA_COUNT_OF(paths); i++) {
        downloads[i] = (struct flow){.path = paths[i],
                                     .script = {.sleep_ms = SITE_FOR_EVER},
                                     .clients = 12};
        site_add(&downloads[i]);
        downloads[i].id = 200;
    }
    site_run(1000);
    FLOW(pages, .path = "/x", .script = {.sleep_ms = 300}, .addresses = 99,
         .period_ms = 150);
    site_run(5000);
    assert_served_within(&pages, 350);
}

static void a_proxy_has_every_worker_for_quick_pages(void **state)
{
    static const char *const paths[] = {"/a", "/b", "/c", "/d"};
    struct flow pages[AKA_COUNT_OF(paths)];
    int answered = 0;

    (void)state;
    START(.workers = 32, .is_behind_proxy = true);
    for (size_t i = 0; i < AKA_COUNT_OF(paths); i++) {
        pages[i] = (struct flow){
            .path = paths[i], .script = {.sleep_ms = 49}, .clients = 20};
        site_add(&pages[i]);
    }
    site_run(2000);
    site_measure_afresh();
    site_run(10000);
    for (size_t i = 0; i < AKA_COUNT_OF(paths); i++) {
        answered += pages[i].answered;
    }
    assert_in_range(answered, 31 * 200, INT32_MAX);
}

static int throughput(struct site_options options, struct script script,
                      int clients)
{
    site_start(options);
    FLOW(flood, .path = "/only.php", .script = script, .clients = clients);
    site_run(10000);
    site_measure_afresh();
    site_run(20000);
    return flood.answered;
}

static void a_route_alone_has_most_of_the_pool(void **state)
{
    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(pools); i++) {
        struct site_options stock = pools[i];
        struct script script = {.sleep_ms = 200};

        stock.is_stock = true;
        assert_in_range(100 * throughput(pools[i], script, 200)
                            / throughput(stock, script, 200),
                        85, 100);
    }
}

static void full_cpus_admit_no_more_than_keep_them_full(void **state)
{
    static const struct script scripts[] = {
        {.cpu_ms = 200, .mb = 16},
        {.cpu_ms = 30, .mb = 16},
        {.cpu_ms = 50, .mb = 16, .sleep_ms = 100},
        {.first_sleep_ms = 200, .cpu_ms = 50, .mb = 16},
        {.first_sleep_ms = 50, .cpu_ms = 100, .mb = 16, .sleep_ms = 50},
        {.first_sleep_ms = 35, .cpu_ms = 15, .mb = 16},
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(scripts); i++) {
        int answered = throughput(
            (struct site_options){.workers = 150, .is_on_demand = true},
            scripts[i], 100);

        assert_in_range(answered * scripts[i].cpu_ms, 36000, 41000);
        assert_in_range(site_peak_mb(), 0, 400);
    }
}

static void count_hold(const struct aka_queue_entry *entry, void *counts)
{
    ((int *)counts)[entry->hold]++;
}

static void full_cpus_are_the_reason_in_a_full_pool_too(void **state)
{
    static const struct {
        struct script script;
        enum aka_hold reason;
    } cases[] = {{{.cpu_ms = 200}, AKA_HOLD_CPU},
                 {{.sleep_ms = 400}, AKA_HOLD_ROUTE}};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        int counts[AKA_HOLDS] = {0};

        START(.workers = 3, .cpus = 1);
        FLOW(flood, .path = "/x.php", .script = cases[i].script, .clients = 12);
        for (int look = 0; look < 100; look++) {
            site_run(37);
            aka_queue_visit(site_queue(), count_hold, counts);
        }
        assert_in_range(counts[cases[i].reason], 850, 1000);
    }
}

static void those_that_sleep_or_differ_pass_a_flood_of_computing(void **state)
{
    (void)state;
    START(.workers = 150);
    FLOW(flood, .path = "/pdf.php", .script = {.cpu_ms = 3000},
         .period_ms = 200);
    FLOW(polls, .path = "/poll.php", .script = {.cpu_ms = 1, .sleep_ms = 1000},
         .clients = 60);
    FLOW(pages, .path = "/page.php", .script = {.cpu_ms = 40},
         .period_ms = 400);
    site_run(40000);
    site_measure_afresh();
    site_run(10000);
    assert_in_range(flood.most_running, 2, 8);
    assert_in_range(polls.longest_ms, 0, 1100);
    assert_served_within(&pages, 250);
}

static void streams_are_not_charged_for_pages(void **state)
{
    (void)state;
    START(.workers = 150, .is_on_demand = true, .budget_mb = 640);
    FLOW(pages, .path = "/page.php",
         .script = {.cpu_ms = 40, .mb = 40, .sleep_ms = 100},
         .period_ms = 1000);
    FLOW(streams, .path = "/events.php",
         .script = {.cpu_ms = 1, .mb = 1, .sleep_ms = SITE_FOR_EVER},
         .period_ms = 500);
    site_run(30000);
    assert_in_range(streams.running, 60, 60);
    assert_served_within(&pages, 150);
}

static void one_huge_request_holds_nobody_back(void **state)
{
    static const char *const paths[] = {"/poll.php", "/big.php"};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(paths); i++) {
        START(.workers = 100);
        FLOW(big, .path = "/big.php",
             .script = {.cpu_ms = 1000, .mb = 1900, .sleep_ms = 1000});
        FLOW(polls, .path = paths[i], .script = {.sleep_ms = 20000});
        site_burst(&big, 1);
        site_run(6000);
        site_burst(&polls, 40);
        site_run(i == 0 ? 100 : 1500);
        assert_int_equal(polls.running, 40);
    }
}

static void a_burst_stays_within_the_budget(void **state)
{
    static const struct script scripts[] = {
        {.cpu_ms = 30, .mb = 60, .sleep_ms = 1000},
        {.cpu_ms = 30, .mb = 60, .sleep_ms = 1000, .keeps_memory = true},
        {.first_sleep_ms = 500, .cpu_ms = 30, .mb = 60, .sleep_ms = 500},
        {.cpu_ms = 1000, .mb = 60},
        {.cpu_ms = 30, .mb = 60, .sleep_ms = 5000},
    };

    (void)state;
    for (size_t i = 0; i < 2 * AKA_COUNT_OF(scripts); i++) {
        struct script script = scripts[i / 2];

        START(.workers = 50, .budget_mb = 500, .gateways = 1 + (int)i % 2);
        FLOW(light, .path = "/light.php", .script = {.cpu_ms = 2},
             .period_ms = 50);
        FLOW(heavy, .path = "/heavy.php", .script = script);
        site_run(2000);
        site_burst(&heavy, 40);
        site_run(8 * (script.first_sleep_ms + script.sleep_ms)
                 + 22 * script.cpu_ms);
        assert_int_equal(heavy.answered, 40);
        assert_in_range(site_peak_mb(), 0, i % 2 ? 600 : 500);
        assert_served_within(&light, 50);
    }
}

static void a_route_that_turns_heavy_stays_near_the_budget(void **state)
{
    static const int light_ms[] = {1, 200};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(light_ms); i++) {
        START(.workers = 40, .budget_mb = 400);
        FLOW(searches, .path = "/?s=1", .script = {.sleep_ms = light_ms[i]},
             .clients = 30);
        FLOW(pages, .path = "/page.php",
             .script = {.cpu_ms = 5, .mb = 8, .sleep_ms = 150},
             .period_ms = 300);
        site_run(3000);
        searches.script =
            (struct script){.cpu_ms = 30, .mb = 60, .sleep_ms = 500};
        site_run(10000);
        assert_in_range(site_peak_mb(), 300, 460);
        assert_served_within(&pages, 400);
        searches.script = (struct script){.sleep_ms = 200};
        site_run(5000);
        site_measure_afresh();
        site_run(1000);
        assert_in_range(searches.most_running, 28, 30);
    }
}

static void fat_children_retire_only_when_memory_is_wanted(void **state)
{
    (void)state;
    START(.workers = 8, .budget_mb = 400);
    FLOW(fat, .path = "/fat.php",
         .script = {
             .cpu_ms = 30, .mb = 60, .sleep_ms = 200, .keeps_memory = true});
    site_burst(&fat, 5);
    site_run(5000);
    assert_int_equal(site_retired(), 0);
    fat.script.mb = 500;
    site_burst(&fat, 1);
    site_run(5000);
    site_measure_afresh();
    site_run(1);
    assert_in_range(site_peak_mb(), 0, 400);
}

static void idle_fat_children_make_room_before_a_thin_one_grows(void **state)
{
    (void)state;
    START(.workers = 12, .budget_mb = 400);
    FLOW(light, .path = "/light.html", .script = {.sleep_ms = 8000});
    FLOW(fat, .path = "/fat.php",
         .script = {
             .cpu_ms = 30, .mb = 60, .sleep_ms = 5000, .keeps_memory = true});
    site_burst(&light, 1);
    site_run(1);
    site_burst(&fat, 6);
    site_run(10000);
    assert_int_equal(fat.most_running, 6);
    site_measure_afresh();
    site_burst(&fat, 1);
    site_run(500);
    assert_int_equal(fat.running, 1);
    assert_in_range(site_peak_mb(), 0, 400);
}

static void a_large_request_gets_its_turn_among_small_ones(void **state)
{
    (void)state;
    START(.workers = 50, .budget_mb = 400);
    FLOW(large, .path = "/export.php", .script = {.cpu_ms = 100, .mb = 200});
    site_burst(&large, 1);
    site_run(1000);
    FLOW(small, .path = "/page.php",
         .script = {.cpu_ms = 5, .mb = 20, .sleep_ms = 300}, .clients = 40);
    site_run(2000);
    site_burst(&large, 1);
    site_run(20000);
    assert_int_equal(large.answered, 2);
}

/* A caller gives up after 5 s. */
static void assert_calls_get_through(struct site_options options, int callers,
                                     struct flow inner, int mb)
{
    site_start(options);
    site_add(&inner);
    FLOW(outer, .path = "/page.php",
         .script = {.cpu_ms = 20, .mb = mb, .calls = &inner}, .addresses = 99);
    outer.script.first_sleep_ms = 300;
    for (int round = 1; round <= 3; round++) {
        site_burst(&outer, callers);
        site_run(30000);
        assert_int_equal(outer.answered, round * callers);
    }
    assert_in_range(inner.longest_ms, 0, 4999);
}

static void a_site_that_calls_itself_does_not_deadlock(void **state)
{
    static const char *const paths[] = {"/inner.php", "/page.php"};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(paths); i++) {
        struct flow inner = {
            .path = paths[i],
            .script = {.cpu_ms = 20, .mb = 40, .sleep_ms = 150}};
        struct site_options tight = {.workers = 50, .budget_mb = 640};

        /* By way of a balancer, so that nothing shows where it came from. */
        assert_calls_get_through(tight, 17, inner, 40);
        inner.is_own = true;
        assert_calls_get_through(tight, 17, inner, 40);
        assert_calls_get_through(
            (struct site_options){.workers = 50, .budget_mb = 1}, 5, inner, 40);
        for (int workers = 2; workers <= 16; workers *= 2) {
            assert_calls_get_through((struct site_options){.workers = workers},
                                     workers - 1, inner, 1);
        }
    }
}

static void stale_gets_are_dropped_and_the_rest_time_out(void **state)
{
    (void)state;
    START(.workers = 1, .timeout_s = 10);
    FLOW(stuck, .path = "/stuck", .script = {.sleep_ms = SITE_FOR_EVER});
    FLOW(gets, .path = "/get", .give_up_ms = 1000);
    FLOW(posts, .path = "/beacon", .is_post = true, .give_up_ms = 1);
    FLOW(cron, .path = "/wp-cron.php", .is_own = true, .give_up_ms = 1);
    site_burst(&stuck, 1);
    site_run(1);
    site_burst(&gets, 5);
    site_burst(&posts, 5);
    site_burst(&cron, 1);
    site_run(2900);
    assert_int_equal(gets.refused, 0);
    site_run(7000);
    assert_int_equal(gets.refused, 5);
    assert_int_equal(posts.refused + cron.refused, 0);
    site_run(400);
    assert_int_equal(posts.refused + cron.refused, 6);
    assert_int_equal(aka_queue_waiting(site_queue()), 0);
}

static void a_long_queue_of_new_paths_pushes_no_route_out(void **state)
{
    (void)state;
    START(.workers = 16);
    FLOW(pages, PAGES);
    site_run(1000);
    pages.period_ms = 0;
    FLOW(flood, .path = "/*.php", .script = {.sleep_ms = 1000},
         .addresses = 60000);
    FLOW(other, .path = "/*/x.php", .script = {.sleep_ms = 1000},
         .addresses = 60000);
    site_burst(&flood, 50000);
    site_burst(&other, 50000);
    site_run(3000);
    pages.period_ms = 300;
    site_run(3000);
    assert_served_within(&pages, 60);
}

#define SCENE(test) cmocka_unit_test_teardown(test, site_stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(visitors_get_through_a_flood),
        SCENE(a_stuck_route_leaves_room_for_pages_never_seen),
        SCENE(no_route_is_mistaken_for_a_stuck_one),
        SCENE(health_checks_pass_while_every_page_hangs),
        SCENE(files_of_any_extension_pass_while_every_page_hangs),
        SCENE(one_address_does_not_delay_the_others_on_its_route),
        SCENE(one_address_on_many_routes_leaves_room),
        SCENE(a_proxy_has_every_worker_for_quick_pages),
        SCENE(a_route_alone_has_most_of_the_pool),
        SCENE(full_cpus_admit_no_more_than_keep_them_full),
        SCENE(full_cpus_are_the_reason_in_a_full_pool_too),
        SCENE(those_that_sleep_or_differ_pass_a_flood_of_computing),
        SCENE(streams_are_not_charged_for_pages),
        SCENE(one_huge_request_holds_nobody_back),
        SCENE(a_burst_stays_within_the_budget),
        SCENE(a_route_that_turns_heavy_stays_near_the_budget),
        SCENE(fat_children_retire_only_when_memory_is_wanted),
        SCENE(idle_fat_children_make_room_before_a_thin_one_grows),
        SCENE(a_large_request_gets_its_turn_among_small_ones),
        SCENE(a_site_that_calls_itself_does_not_deadlock),
        SCENE(stale_gets_are_dropped_and_the_rest_time_out),
        SCENE(a_long_queue_of_new_paths_pushes_no_route_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
