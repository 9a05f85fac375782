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

static void assert_most_within(const struct flow *flow, int ms)
{
    assert_in_range(flow_percentile_ms(flow, 90), 0, ms);
}

static void visitors_get_through_a_flood(void **state)
{
    static const char *const paths[] = {"/search.php", "/tag/*", "/?s=*"};

    (void)state;
    for (size_t path = 0; path < AKA_COUNT_OF(paths); path++) {
        for (size_t i = 0; i < AKA_COUNT_OF(pools); i++) {
            site_start(pools[i]);
            FLOW(pages, PAGES);
            FLOW(files, FILES);
            site_run(1000);
            FLOW(flood, .path = paths[path],
                 .script = {.sleep_ms = 1000, .spread_percent = 50},
                 .addresses = 60000, .clients = 3 * pools[i].workers);
            site_run(20000);
            pages.period_ms = files.period_ms = 0;
            site_run(1100);
            assert_int_equal(pages.open + files.open, 0);
            assert_served_within(&pages, 1100);
            assert_served_within(&files, 1100);
            pages.period_ms = 300;
            files.period_ms = 70;
            site_measure_afresh();
            site_run(10000);
            assert_most_within(&pages, 500);
            assert_in_range(flood.answered, 9 * pools[i].workers, INT32_MAX);
        }
    }
}

#define FLOOD(ms)                                                              \
    .script = {.sleep_ms = (ms), .spread_percent = 30}, .addresses = 500000,   \
    .rate = 1.5 * 32 * 1000 / (ms), .give_up_ms = 10000
#define VISITORS(ms)                                                           \
    .script = {.sleep_ms = (ms)}, .addresses = 20, .rate = 4,                  \
    .give_up_ms = 10000

/* On 32 workers, with one gateway and with four, and through a restart. */
static void assert_visitors_pass(struct flow visitors, struct flow flood)
{
    for (int gateways = 1; gateways <= 4; gateways += 3) {
        struct flow visiting = visitors;
        struct flow flooding = flood;

        START(.workers = 32, .gateways = gateways);
        site_add(&visiting);
        site_run(20000);
        site_measure_afresh();
        site_add(&flooding);
        site_run(15000);
        site_restart();
        site_run(15000);
        assert_in_range(flow_percentile_ms(&visiting, 50), 0,
                        2 * visitors.script.sleep_ms);
        assert_most_within(&visiting, 2000);
    }
}

static void visitors_get_through_crawls_that_look_like_them(void **state)
{
    static const struct flow scenes[][2] = {
        {{.path = "/shop/", VISITORS(150)},
         {.path = "/shop/?~=*&~=1", .words = 4, FLOOD(1000)}},
        {{.path = "/wiki/~", .words = 500, VISITORS(150)},
         {.path = "/wiki/Special:~/*", .words = 5, FLOOD(1000)}},
        {{.path = "/index.php?title=~", .words = 20, VISITORS(150)},
         {.path = "/index.php?title=Special:~&target=*",
          .words = 5,
          FLOOD(1000)}},
        {{.path = "/?wc-ajax=checkout", VISITORS(150)},
         {.path = "/?wc-ajax=add_to_cart", FLOOD(2000)}},
        {{.path = "/article/~", .words = 50, VISITORS(500)},
         {.path = "/article/~", .words = 50, FLOOD(500)}},
        {{.path = "/", VISITORS(150)}, {.path = "/*/", FLOOD(150)}},
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(scenes); i++) {
        assert_visitors_pass(scenes[i][0], scenes[i][1]);
    }
}

static void a_gateway_with_only_a_flood_yields_to_another(void **state)
{
    (void)state;
    assert_visitors_pass(
        (struct flow){.path = "/", .gateway = 2, VISITORS(150)},
        (struct flow){.path = "/?s=*", .gateway = 1, FLOOD(500)});
}

/* The children and a local database share the work, as in WordPress. */
static void visitors_get_through_a_crawl_that_fills_the_cpus(void **state)
{
    static const char *const paths[] = {"/?s=*", "/tag/~/", "/2020/~/page/2/",
                                        "/index.php?title=~&diff=1",
                                        "/index.php?title=~&action=history"};
    struct flow crawls[AKA_COUNT_OF(paths)];

    (void)state;
    for (int database = 0; database <= 100; database += 25) {
        START(.workers = 150, .is_on_demand = true);
        FLOW(pages, .path = "/~/", .words = 40, .addresses = 10, .rate = 3,
             .script = {.cpu_ms = 45, .database_ms = 15});
        FLOW(files, FILES);
        site_run(10000);
        for (size_t i = 0; i < AKA_COUNT_OF(paths); i++) {
            crawls[i] = (struct flow){.path = paths[i],
                                      .words = 200,
                                      .addresses = 300,
                                      .clients = 60,
                                      .pause_ms = 1000,
                                      .script = {.cpu_ms = 110 - database,
                                                 .database_ms = database,
                                                 .spread_percent = 60}};
            site_add(&crawls[i]);
        }
        site_run(10000);
        site_measure_afresh();
        site_run(20000);
        assert_in_range(flow_percentile_ms(&pages, 50), 0, 5 * 60);
        assert_most_within(&files, 100);
        assert_in_range(site_work().cpu_s, 38, 40);
    }
}

static void a_backend_with_few_workers_is_not_overfilled(void **state)
{
    (void)state;
    START(.workers = 150, .is_on_demand = true, .backend_workers = 4);
    FLOW(staff, .path = "/admin.php", .rate = 2, .addresses = 3,
         .script = {.uses_backend = true, .sleep_ms = 50});
    FLOW(searches, .path = "/?s=*", .rate = 16, .addresses = 60000,
         .script = {.uses_backend = true, .sleep_ms = 500},
         .give_up_ms = 10000);
    site_run(30000);
    assert_most_within(&staff, 1000);
    assert_in_range(searches.most_running, 5, 8);
    assert_in_range(searches.ended, 220, 240);
}

static void a_backend_is_not_left_to_another_server(void **state)
{
    (void)state;
    START(.workers = 32, .backend_workers = 16);
    FLOW(pages, .path = "/", .rate = 8, .addresses = 99,
         .script = {.uses_backend = true, .sleep_ms = 1000});
    site_set_foreign_backlog(12);
    site_run(30000);
    assert_most_within(&pages, 2000);
}

/* A rewrite rule gives readers a file, at the URLs that members use too. */
static void cached_pages_do_not_wait_for_the_uncached(void **state)
{
    static const struct script scripts[] = {
        {.uses_backend = true, .sleep_ms = 1500, .spread_percent = 30},
        {.cpu_ms = 400, .spread_percent = 30}};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(scripts); i++) {
        START(.workers = 40, .backend_workers = 4);
        FLOW(readers, .path = "/post/1", .rate = 20, .addresses = 60000);
        FLOW(members, .path = "/post/1", .clients = 12, .addresses = 12,
             .script = scripts[i]);
        FLOW(staff, .path = "/admin.php", .period_ms = 5000,
             .script = scripts[i]);
        site_run(10000);
        site_measure_afresh();
        site_run(100000);
        assert_most_within(&readers, 20);
        assert_most_within(&staff, 6000);
    }
}

static void a_hung_tenant_leaves_room_for_the_other(void **state)
{
    (void)state;
    for (int words = 2; words <= 2000; words *= 10) {
        START(.workers = 32);
        FLOW(hung, .host = "a.example", .path = "/~.php", .words = words,
             .script = {.sleep_ms = 150}, .addresses = 500, .rate = 15,
             .give_up_ms = 10000);
        FLOW(other, .host = "b.example", .path = "/", VISITORS(150));
        site_run(10000);
        hung.is_stalled = true;
        site_measure_afresh();
        site_run(20000);
        assert_in_range(flow_percentile_ms(&other, 50), 0, 300);
        assert_most_within(&other, 600);
    }
}

static void a_tenant_that_hangs_from_the_start_leaves_room(void **state)
{
    (void)state;
    for (int rate = 8; rate <= 200; rate *= 5) {
        START(.workers = 32);
        FLOW(other, .host = "b.example", .path = "/", VISITORS(150));
        FLOW(hung, .host = "a.example", .path = "/~/", .words = 40,
             .is_stalled = true, .addresses = 500, .rate = rate,
             .give_up_ms = 10000);
        site_run(30000);
        assert_most_within(&other, 600);
    }
}

/* The first request of a route passes for one of the other new routes, which
 * have ended. A neighbour lifts the limit of the CPUs, which would slow it. */
static void a_burst_that_never_ends_leaves_a_worker(void **state)
{
    (void)state;
    for (int i = 0; i < 40; i++) {
        START(.workers = 8, .gateways = 1 + i % 2, .seed = (uint64_t)i);
        FLOW(exports, .path = "/export.php", .is_stalled = true);
        FLOW(pages, .path = "/~.php", .words = 4, .script = {.sleep_ms = 10},
             .clients = 2, .pause_ms = 100, .addresses = 2);
        site_set_neighbours(i % 4 < 2 ? 4 : 0);
        site_run(1000 + i);
        for (int sent = 0; sent < 12; sent++) {
            site_burst(&exports, 1);
            site_run(i < 24 ? 1 : 3 * (i - 23));
        }
        site_run(15000);
        assert_served_within(&pages, 100);

        /* While this has the last worker, the reserve holds nothing back. */
        FLOW(status, .path = "/status", .script = {.sleep_ms = 1500});
        site_burst(&status, 1);
        site_run(5000);
        assert_int_equal(status.answered, 1);
        assert_int_equal(exports.running, 7);
    }
}

static void quick_calls_pass_the_long_ones_of_their_script(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        START(.workers = 12);
        FLOW(polls, .path = "/ajax.php", .is_stalled = true,
             .addresses = i % 2 ? 100 : 1);
        FLOW(calls, .path = "/ajax.php", .script = {.sleep_ms = 50},
             .addresses = 50000);
        FLOW(files, FILES);
        site_burst(&polls, 11);
        site_run(i < 2 ? 500 : 5000);
        calls.period_ms = i < 2 ? 300 : 150;
        site_run(20000);
        assert_served_within(&calls, 1500);
        assert_most_within(&calls, 100);
    }
}

static void a_call_from_this_machine_passes_a_rules_cap(void **state)
{
    (void)state;
    START(.workers = 16);
    FLOW(calls, .path = "/", .is_local = true, .script = {.sleep_ms = 20},
         .rule = {.id = 7, .max_running = 4});
    FLOW(pages, .path = "/", .script = {.first_sleep_ms = 50, .calls = &calls},
         .clients = 5, .rule = calls.rule);
    site_run(5000);
    assert_served_within(&calls, 100);
    assert_in_range(pages.answered, 200, INT32_MAX);
}

/* They end in waves, with no worker free between two. */
static void
slow_requests_leave_workers_once_quick_ones_have_waited(void **state)
{
    (void)state;
    START(.workers = 32);
    FLOW(pages, .path = "/", VISITORS(150));
    FLOW(flood, .path = "/?s=*", .script = {.sleep_ms = 3000}, .clients = 100);
    site_run(60000);
    assert_in_range(flow_percentile_ms(&pages, 50), 0, 300);
    assert_in_range(flood.answered, 32 * 19 * 9 / 10, INT32_MAX);
}

static void pages_start_beside_streams_that_nearly_fill_the_pool(void **state)
{
    static const int sizes[][2] = {{150, 143}, {150, 149}, {5, 4}, {2, 1}};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(sizes); i++) {
        START(.workers = sizes[i][0]);
        FLOW(streams, .path = "/events-~.php", .words = 2, .is_stalled = true,
             .addresses = 500);
        site_burst(&streams, sizes[i][1]);
        site_run(4000);
        assert_int_equal(streams.running, sizes[i][1]);
        FLOW(pages, PAGES);
        FLOW(files, .path = "/*.css", .period_ms = 500);
        site_run(10000);
        assert_most_within(&pages, 100);
        assert_served_within(&pages, 2200);
        assert_served_within(&files, 100);
    }
}

static void streams_from_before_a_restart_hold_no_new_ones_back(void **state)
{
    (void)state;
    START(.workers = 150, .is_on_demand = true);
    FLOW(streams, .path = "/events", .addresses = 99, .clients = 40,
         .script = {.sleep_ms = SITE_FOR_EVER});
    site_run(10000);
    site_restart();
    streams.clients = 60;
    site_run(10000);
    assert_int_equal(streams.running, 60);

    /* The old children leave room for one, so the pool cannot grow. */
    START(.workers = 8);
    FLOW(polls, .path = "/poll", .addresses = 99, .clients = 7,
         .script = {.sleep_ms = SITE_FOR_EVER});
    site_run(1000);
    site_restart();
    polls.clients = 8;
    site_run(5000);
    assert_int_equal(polls.running, 8);
}

static void a_busy_neighbour_gets_no_more_than_on_stock(void **state)
{
    (void)state;
    START(.workers = 32);
    site_set_neighbours(8);
    FLOW(pages, .path = "/", .script = {.cpu_ms = 20}, .rate = 50,
         .addresses = 60000);
    site_run(20000);
    assert_most_within(&pages, 400);
}

/* The requests that run beside three threads with such bursts. */
static int most_running_beside(int busy_ms, int idle_ms)
{
    START(.workers = 150);
    FLOW(flood, .path = "/?s=*", .script = {.cpu_ms = 60}, .clients = 100);
    site_run(10000);
    site_measure_afresh();
    for (int i = 0; i < 30; i++) {
        site_set_neighbours(3);
        site_run(busy_ms);
        site_set_neighbours(0);
        site_run(idle_ms);
    }
    return flood.most_running;
}

static void only_threads_that_are_mostly_busy_lift_the_limit(void **state)
{
    (void)state;
    assert_in_range(most_running_beside(150, 450), 2, 8);
    assert_in_range(most_running_beside(150, 10), 20, 150);
}

static void a_neighbour_that_comes_to_a_busy_site_is_no_database(void **state)
{
    static const struct script scripts[] = {
        {.cpu_ms = 3, .sleep_ms = 30},
        {.database_ms = 10, .sleep_ms = 140},
        {.cpu_ms = 30, .database_ms = 30}};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(scripts); i++) {
        int answered[2];

        for (int is_stock = 0; is_stock <= 1; is_stock++) {
            START(.workers = 32, .is_stock = is_stock);
            FLOW(pages, .path = "/", .script = scripts[i], .clients = 60);
            pages.script.spread_percent = 50;
            site_run(3000);
            site_set_neighbours(4);
            site_run(7000);
            site_measure_afresh();
            site_run(10000);
            answered[is_stock] = pages.answered;
        }
        assert_in_range(100 * answered[0] / answered[1], 90, INT32_MAX);
    }
}

static void abandoned_posts_go_behind_those_who_wait(void **state)
{
    (void)state;
    START(.workers = 32);
    FLOW(posts, .path = "/save.php", .is_post = true,
         .script = {.sleep_ms = 150}, .rate = 160, .addresses = 60000,
         .give_up_ms = 2000);
    site_run(2000);
    posts.is_stalled = true;
    site_run(20000);
    posts.is_stalled = false;
    site_run(1500);
    site_measure_afresh();
    posts.sent = 0;
    site_run(3000);
    assert_in_range(posts.answered, posts.sent * 9 / 10, INT32_MAX);
    posts.rate = 0;
    site_run(30000);
    assert_int_equal(posts.open + posts.refused, 0);
}

/* They look as if they had left at once, but may still be reading. */
static void half_closed_gets_run_in_a_lasting_backlog(void **state)
{
    (void)state;
    START(.workers = 4);
    FLOW(pages, .path = "/page", .clients = 12, .addresses = 12,
         .script = {.sleep_ms = 500});
    FLOW(half_closed, .path = "/page", .script = {.sleep_ms = 10},
         .give_up_ms = 1);
    site_run(2000);
    site_burst(&half_closed, 3);
    site_run(15000);
    assert_int_equal(half_closed.open + half_closed.refused, 0);
}

static int posts_with_their_embeds(bool is_stock)
{
    START(.workers = 32, .is_stock = is_stock);
    FLOW(embeds, .path = "/post/embed", .script = {.sleep_ms = 400},
         .addresses = 60000, .give_up_ms = 10000);
    FLOW(posts, .path = "/post", .script = {.sleep_ms = 400}, .rate = 128,
         .addresses = 60000, .give_up_ms = 10000, .then = &embeds);
    site_run(8000);
    posts.rate = 0;
    site_run(30000);
    return embeds.answered;
}

static void little_work_is_spent_on_clients_about_to_leave(void **state)
{
    (void)state;
    assert_in_range(100 * posts_with_their_embeds(false)
                        / posts_with_their_embeds(true),
                    85, INT32_MAX);
    START(.workers = 32, .gateways = 2);
    FLOW(flood, .path = "/", FLOOD(500));
    site_run(40000);
    site_measure_afresh();
    site_run(10000);
    assert_in_range(flood.answered, 64 * 9, INT32_MAX);
}

static void reports_do_not_stop_the_small_calls_of_their_script(void **state)
{
    (void)state;
    START(.workers = 32);
    FLOW(calls, .path = "/api.php", .script = {.cpu_ms = 15}, .rate = 30,
         .addresses = 99);
    FLOW(reports, .path = "/api.php", .script = {.cpu_ms = 1500});
    site_run(3000);
    site_measure_afresh();
    site_burst(&reports, 10);
    site_run(12000);
    assert_int_equal(reports.answered, 10);
    assert_most_within(&calls, 250);
}

static void one_connection_makes_the_server_fork_few(void **state)
{
    (void)state;
    START(.workers = 150, .is_on_demand = true);
    FLOW(thumbnails, .path = "/thumb.php?file=*", .is_http2 = true,
         .script = {.takes_lock = true, .sleep_ms = 100});
    FLOW(pages, PAGES);
    site_burst(&thumbnails, 200);
    site_run(21000);
    assert_int_equal(thumbnails.answered, 200);
    assert_in_range(thumbnails.most_running, 6, 24);
    assert_most_within(&pages, 100);
}

static void slow_requests_do_not_hold_up_their_connection(void **state)
{
    (void)state;
    START(.workers = 24);
    FLOW(flow, .path = "/slow.php", .is_http2 = true, .is_stalled = true);
    site_burst(&flow, 20);
    site_run(100);
    assert_in_range(flow.running, 16, 20);
    flow.path = "/other.php";
    site_burst(&flow, 1);
    site_run(2500);
    assert_int_equal(flow.running, 21);
}

static void a_rule_caps_its_requests_across_gateways(void **state)
{
    (void)state;
    START(.workers = 16, .gateways = 4);
    FLOW(searches, .path = "/?s=*", .script = {.sleep_ms = 200}, .rate = 30,
         .rule = {.id = 7, .max_running = 3, .max_wait_us = 2 * AKA_SECOND});
    FLOW(pages, PAGES);
    site_run(5000);
    site_restart();
    site_run(5000);
    assert_int_equal(searches.most_running, 3);
    assert_in_range(searches.answered, 135, 150);
    assert_in_range(searches.refused, 50, INT32_MAX);
    assert_in_range(searches.longest_ms, 2000, 2250);
    assert_served_within(&pages, 60);
}

static void a_rule_puts_its_requests_first_or_last(void **state)
{
    (void)state;
    START(.workers = 4);
    FLOW(first, .path = "/pay", .script = {.sleep_ms = 100},
         .rule.rank = AKA_RANK_FIRST);
    FLOW(usual, .path = "/page", .script = {.sleep_ms = 100});
    FLOW(last, .path = "/feed", .script = {.sleep_ms = 100},
         .rule.rank = AKA_RANK_LAST);
    site_burst(&last, 2);
    site_burst(&usual, 10);
    site_burst(&first, 30);
    site_run(2000);
    assert_true(flow_mean_ms(&first) < flow_mean_ms(&usual));
    assert_true(flow_mean_ms(&usual) < flow_mean_ms(&last));
}

static void the_smaller_of_two_floods_does_not_starve_the_larger(void **state)
{
    (void)state;
    START(.workers = 8);
    FLOW(small, .path = "/a", .script = {.sleep_ms = 100}, .clients = 30);
    FLOW(large, .path = "/b", .script = {.sleep_ms = 100}, .clients = 400);
    site_run(60000);
    assert_in_range(large.answered, 60 * 80 / 5, INT32_MAX);
}

static void every_request_ends_whatever_a_child_writes(void **state)
{
    (void)state;
    START(.workers = 16, .gateways = 3, .backend_workers = 4, .budget_mb = 400);
    FLOW(pages, PAGES);
    FLOW(flood, .path = "/?s=*", .clients = 50,
         .rule = {.id = 7, .max_running = 9},
         .script = {.uses_backend = true, .cpu_ms = 20, .mb = 20});
    for (int i = 0; i < 2000; i++) {
        site_damage(200);
        site_run(5);
    }
    flood.clients = pages.period_ms = 0;
    site_run(310000);
    assert_int_equal(pages.open + flood.open, 0);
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
        pages[i].rate = 0.2;
        site_run(70);
    }
}

static void health_checks_pass_while_every_page_hangs(void **state)
{
    (void)state;
    START(.workers = 16);
    FLOW(health, .path = "/healthz", .period_ms = 500);
    FLOW(status, .path = "/status.json");
    site_run(2000);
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
    (void)state;
    START(.workers = 150);
    FLOW(downloads, .path = "/~", .words = 16, .is_stalled = true,
         .clients = 192);
    site_run(1000);
    FLOW(pages, .path = "/x.php", .script = {.sleep_ms = 300}, .addresses = 99,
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

static void a_route_alone_has_the_whole_pool(void **state)
{
    static const int sizes[] = {2, 3, 5, 16, 150};
    static const struct script scripts[] = {
        {.sleep_ms = 200},
        {.sleep_ms = 3000, .spread_percent = 90},
        {.cpu_ms = 20, .sleep_ms = 20},
        {.cpu_ms = 5, .database_ms = 30}};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(sizes) * AKA_COUNT_OF(scripts); i++) {
        struct script script = scripts[i % AKA_COUNT_OF(scripts)];
        int workers = sizes[i / AKA_COUNT_OF(scripts)];
        struct site_options options = {.workers = workers};
        double ours_s;

        /* By work and not by answers, which stock gives in waves. */
        throughput(options, script, workers);
        ours_s = site_work().worker_s;
        options.is_stock = true;
        throughput(options, script, workers);
        assert_in_range(100 * ours_s / site_work().worker_s, 97, INT32_MAX);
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
                 {{.sleep_ms = 400}, AKA_HOLD_WORKERS}};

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
        inner.is_local = true;
        assert_calls_get_through(tight, 17, inner, 40);
        assert_calls_get_through(
            (struct site_options){.workers = 50, .budget_mb = 1}, 5, inner, 40);
        for (int workers = 2; workers <= 16; workers *= 2) {
            assert_calls_get_through((struct site_options){.workers = workers},
                                     workers - 1, inner, 1);
        }
    }
}

/* Callers keep coming, and the last of them arrive among the first calls. */
static void steady_callers_get_through_at_any_share_of_the_pool(void **state)
{
    static const int sizes[] = {5, 8, 16, 32, 150};

    (void)state;
    for (size_t i = 0; i < 16 * AKA_COUNT_OF(sizes); i++) {
        int workers = sizes[i / 16];
        int callers = workers - 2 - (int)(i % 2);

        START(.workers = workers, .is_behind_proxy = i & 2,
              .gateways = i & 4 ? 3 : 1);
        FLOW(calls, .path = "/graphql", .agent = "curl", .addresses = 8,
             .script = {.sleep_ms = 20});
        FLOW(pages, .path = "/graphql", .addresses = 500,
             .script = {.first_sleep_ms = 140 * callers, .calls = &calls});
        pages.agent = i % 3 ? NULL : "okhttp";
        if (i % 8 < 2) {
            pages.agent = calls.agent = "";
            pages.addresses = 500000;
            calls.addresses = 1;
        }
        site_burst(&calls, i & 8 ? 4 : 0);
        site_run(3000);
        pages.period_ms = 140;
        site_run(5 * 140 * callers);
        pages.period_ms = 0;
        site_run(140 * callers + 6000);
        assert_int_equal(pages.answered, pages.sent);
        /* If only a new address tells them apart, the first two wait. */
        if (i % 16 >= 2) {
            assert_in_range(calls.longest_ms, 0, 500);
        }
    }
}

/* Its first request is held in a burst on a new route, as a call would be. */
static void a_monitor_is_not_taken_for_the_sites_own_calls(void **state)
{
    (void)state;
    START(.workers = 4, .gateways = 4);
    FLOW(pages, .path = "/", .addresses = 99,
         .script = {.sleep_ms = 500, .spread_percent = 30});
    FLOW(monitor, .path = "/", .agent = "curl", .period_ms = 5000,
         .script = {.sleep_ms = 500});
    site_burst(&pages, 4);
    site_run(100);
    site_burst(&monitor, 1);
    pages.clients = 8;
    site_run(5000);
    site_measure_afresh();
    site_run(30000);
    assert_in_range(pages.answered, 230, 245);
}

static void all_that_a_listen_queue_would_hold_is_run(void **state)
{
    (void)state;
    START(.workers = 1, .timeout_s = 20, .backlog = 10);
    FLOW(stuck, .path = "/stuck");
    FLOW(pings, .path = "/cron.php", .give_up_ms = 1000);
    FLOW(patient, .path = "/report");
    for (int round = 1; round <= 2; round++) {
        stuck.is_stalled = true;
        site_burst(&stuck, 1);
        site_run(1);
        site_burst(&pings, 5);
        site_burst(&patient, 5);
        site_run(60000);
        stuck.is_stalled = false;
        site_run(100);
        assert_int_equal(pings.ended, 5 * round);
        assert_int_equal(patient.answered, 5 * round);
    }
}

static void beyond_that_stale_gets_are_dropped_and_others_time_out(void **state)
{
    (void)state;
    START(.workers = 1, .timeout_s = 20, .backlog = 2);
    FLOW(stuck, .path = "/stuck", .is_stalled = true);
    FLOW(gets, .path = "/get", .give_up_ms = 1000);
    FLOW(posts, .path = "/beacon", .is_post = true, .give_up_ms = 1);
    FLOW(cron, .path = "/wp-cron.php", .is_local = true, .give_up_ms = 1);
    site_burst(&stuck, 1);
    site_run(1);
    site_burst(&gets, 5);
    site_burst(&posts, 5);
    site_burst(&cron, 1);
    site_run(11500);
    stuck.is_stalled = false;
    site_run(100);
    assert_int_equal(gets.ended, 2);
    assert_int_equal(gets.refused, 3);
    assert_int_equal(posts.ended + cron.ended, 6);
    stuck.is_stalled = true;
    site_burst(&stuck, 1);
    site_run(1);
    site_burst(&posts, 5);
    site_run(19900);
    assert_int_equal(posts.refused, 0);
    site_run(1200);
    assert_int_equal(posts.refused, 3);
    assert_int_equal(aka_queue_waiting(site_queue()), 2);
}

static void a_long_queue_of_new_paths_pushes_no_route_out(void **state)
{
    (void)state;
    START(.workers = 16);
    FLOW(pages, PAGES);
    site_run(1000);
    pages.period_ms = 0;
    FLOW(flood, .path = "/*.php",
         .script = {.sleep_ms = 1000, .spread_percent = 50},
         .addresses = 60000);
    FLOW(other, .path = "/*/x.php",
         .script = {.sleep_ms = 1000, .spread_percent = 50},
         .addresses = 60000);
    site_burst(&flood, 8);
    site_burst(&other, 8);
    site_run(1500);
    site_burst(&flood, 50000);
    site_burst(&other, 50000);
    site_run(3000);
    pages.period_ms = 300;
    site_run(20000);
    assert_most_within(&pages, 1000);
}

#define SCENE(test) cmocka_unit_test_teardown(test, site_stop)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SCENE(visitors_get_through_a_flood),
        SCENE(visitors_get_through_crawls_that_look_like_them),
        SCENE(a_gateway_with_only_a_flood_yields_to_another),
        SCENE(visitors_get_through_a_crawl_that_fills_the_cpus),
        SCENE(a_backend_with_few_workers_is_not_overfilled),
        SCENE(a_backend_is_not_left_to_another_server),
        SCENE(cached_pages_do_not_wait_for_the_uncached),
        SCENE(a_hung_tenant_leaves_room_for_the_other),
        SCENE(a_tenant_that_hangs_from_the_start_leaves_room),
        SCENE(a_burst_that_never_ends_leaves_a_worker),
        SCENE(quick_calls_pass_the_long_ones_of_their_script),
        SCENE(a_call_from_this_machine_passes_a_rules_cap),
        SCENE(slow_requests_leave_workers_once_quick_ones_have_waited),
        SCENE(pages_start_beside_streams_that_nearly_fill_the_pool),
        SCENE(streams_from_before_a_restart_hold_no_new_ones_back),
        SCENE(a_busy_neighbour_gets_no_more_than_on_stock),
        SCENE(only_threads_that_are_mostly_busy_lift_the_limit),
        SCENE(a_neighbour_that_comes_to_a_busy_site_is_no_database),
        SCENE(abandoned_posts_go_behind_those_who_wait),
        SCENE(half_closed_gets_run_in_a_lasting_backlog),
        SCENE(little_work_is_spent_on_clients_about_to_leave),
        SCENE(reports_do_not_stop_the_small_calls_of_their_script),
        SCENE(one_connection_makes_the_server_fork_few),
        SCENE(slow_requests_do_not_hold_up_their_connection),
        SCENE(a_rule_caps_its_requests_across_gateways),
        SCENE(a_rule_puts_its_requests_first_or_last),
        SCENE(the_smaller_of_two_floods_does_not_starve_the_larger),
        SCENE(every_request_ends_whatever_a_child_writes),
        SCENE(a_stuck_route_leaves_room_for_pages_never_seen),
        SCENE(no_route_is_mistaken_for_a_stuck_one),
        SCENE(health_checks_pass_while_every_page_hangs),
        SCENE(files_of_any_extension_pass_while_every_page_hangs),
        SCENE(one_address_does_not_delay_the_others_on_its_route),
        SCENE(one_address_on_many_routes_leaves_room),
        SCENE(a_proxy_has_every_worker_for_quick_pages),
        SCENE(a_route_alone_has_the_whole_pool),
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
        SCENE(a_monitor_is_not_taken_for_the_sites_own_calls),
        SCENE(all_that_a_listen_queue_would_hold_is_run),
        SCENE(beyond_that_stale_gets_are_dropped_and_others_time_out),
        SCENE(steady_callers_get_through_at_any_share_of_the_pool),
        SCENE(a_long_queue_of_new_paths_pushes_no_route_out),
    };

    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
