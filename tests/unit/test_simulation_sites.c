/* SPDX-License-Identifier: Apache-2.0 */
/* Random sites, each run with the queue and then first come, first served.
 *
 *     test_simulation_sites [COUNT [FIRST_SEED]]
 *
 * A site has ordinary visitors who use up to half of what it can do, and a few
 * troubles. After a while every client stops, and the site has time to drain.
 */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "queue/site.h"

/* No site may lock up. An order that favours anyone makes someone wait, so a
 * few are worse off in the other ways; docs/queue.md has the figures. */
#define WORSE_PERMILLE 15

#define QUICK_COUNT 100
#define WARM_MS 4000
#define TROUBLE_MS 20000
#define STILL_MS 240000 /* with no request ending, it has locked up */

enum role {
    PAGES,
    ARTICLES,
    FILES,
    OTHER_HOST,
    VISITORS, /* those above are no part of any trouble */
    FLOOD = VISITORS,
    CRAWL,
    STREAMS,
    LOCKED,
    CALLERS,
    CALLS,
    STALLED,
    ROLES
};

static const char *const role_names[ROLES] = {
    "pages",   "articles", "files",   "other host", "flood",  "crawl",
    "streams", "locked",   "callers", "calls",      "stalled"};

struct plan {
    struct site_options options;
    struct flow flows[ROLES];
    int neighbours;
    int restart_ms; /* into the trouble; 0 for none, as for the next */
    int stall_ms;
    int streams;
    int callers;
};

struct outcome {
    struct flow flows[ROLES];
    int left;              /* requests that never ended */
    struct site_work work; /* during the trouble */
};

static uint64_t seed;
static int site_count = QUICK_COUNT;
static int first_seed = 1;

static int between(int low, int high)
{
    return low + (int)(unit_random(&seed) % (uint64_t)(high - low + 1));
}

static bool one_in(int count)
{
    return between(1, count) == 1;
}

#define ANY(...)                                                               \
    ((const int[]){__VA_ARGS__})[between(                                      \
        0, (int)AKA_COUNT_OF(((const int[]){__VA_ARGS__})) - 1)]

/* It sleeps, computes, or has a database compute, in any mixture. */
static struct script draw_script(const struct plan *plan, int ms)
{
    int cpu = ANY(0, 1, 4, 10);
    int database = ANY(0, 0, 2, 10);
    int sleep = ANY(0, 2, 10, 30) + (cpu + database == 0);
    int parts = cpu + database + sleep;
    struct script script = {.cpu_ms = ms * cpu / parts,
                            .database_ms = ms * database / parts,
                            .sleep_ms = ms * sleep / parts,
                            .uses_backend = plan->options.backend_workers > 0};

    script.spread_percent = ANY(5, 50, 90);
    if (one_in(4)) {
        script.first_sleep_ms = script.sleep_ms;
        script.sleep_ms = 0;
    }
    return script;
}

/* How many such requests the site could serve in a second, beside its streams
 * and its neighbours. */
static double capacity(const struct plan *plan, struct script script)
{
    const struct site_options *options = &plan->options;
    int left = options->workers - plan->streams;
    int workers = script.uses_backend
                      ? (int)aka_min(left, options->backend_workers)
                      : left;
    double share = (double)options->cpus / (options->cpus + plan->neighbours);
    double busy_ms = (script.cpu_ms + script.database_ms) / share;
    double by_cpus = 1000.0 * options->cpus / (busy_ms + 0.01);
    double by_workers =
        1000.0 * workers
        / (busy_ms + script.first_sleep_ms + script.sleep_ms + 1);

    return by_cpus < by_workers ? by_cpus : by_workers;
}

static void set_rate(const struct plan *plan, struct flow *flow, int percent)
{
    double rate = capacity(plan, flow->script) * percent / 100;

    flow->rate = rate < 400 ? rate : 400;
}

static void draw_visitors(struct plan *plan)
{
    struct flow *flows = plan->flows;

    flows[PAGES].path = "/index.php";
    flows[ARTICLES].path = one_in(2) ? "/~/" : "/wiki/~";
    flows[FILES].path = "/static/~.css";
    flows[OTHER_HOST].path = "/?p=~";
    flows[OTHER_HOST].host = "other.example";
    for (int role = 0; role < VISITORS; role++) {
        flows[role].words = ANY(3, 30, 3000);
        flows[role].addresses = ANY(20, 200, 50000);
        flows[role].rate = 20;
        if (role != FILES) {
            flows[role].script = draw_script(plan, ANY(20, 50, 150, 400));
            set_rate(plan, &flows[role], between(2, 15));
        }
    }
}

static void draw_flood(struct plan *plan, struct flow *flow)
{
    static const char *const paths[] = {
        "/?s=*",     "/search/*/",        "/tag/~/", "/wiki/Special:~/*",
        "/feed.php", "/shop/?~=*&page=2", "/*/feed/"};

    flow->path = paths[between(0, AKA_COUNT_OF(paths) - 1)];
    flow->words = ANY(3, 15);
    flow->addresses = ANY(1, 8, 300, 500000);
    flow->script = draw_script(plan, ANY(30, 150, 500, 1500));
    if (one_in(2)) {
        flow->clients = between(plan->options.workers, 300);
        flow->pause_ms = ANY(0, 1000);
    }
    else {
        set_rate(plan, flow, between(80, 250));
        flow->give_up_ms = 10000;
    }
}

static void draw_calls(struct plan *plan)
{
    struct flow *callers = &plan->flows[CALLERS];
    struct flow *calls = &plan->flows[CALLS];

    callers->path = "/caller/~";
    callers->words = calls->words = ANY(1, 30);
    callers->addresses = ANY(5, 50000);
    callers->script = (struct script){.cpu_ms = ANY(0, 10)};
    callers->script.first_sleep_ms = ANY(0, 20, 300);
    calls->path = one_in(2) ? callers->path : "/api";
    calls->script = draw_script(plan, ANY(20, 300));
    calls->is_local = one_in(2);
    if (one_in(2)) {
        plan->callers = between(1, plan->options.workers - 1);
    }
    else {
        callers->clients = between(1, plan->options.workers - 1);
    }
}

/* Slow ones that keep coming, and take most of the workers between them. */
static void draw_steady_callers(struct plan *plan)
{
    struct flow *callers = &plan->flows[CALLERS];
    int ms = ANY(500, 2000, 5000);
    int left = plan->options.workers - plan->streams;

    callers->script = (struct script){.first_sleep_ms = ms};
    callers->period_ms = 1 + ms * 100 / (left * between(60, 95));
    callers->clients = plan->callers = 0;
    plan->flows[CALLS].script = (struct script){.sleep_ms = ANY(5, 20, 100)};
    plan->flows[CALLS].agent = "curl";
}

static void draw_troubles(struct plan *plan)
{
    struct flow *flows = plan->flows;
    for (int role = FLOOD; role <= CRAWL; role++) {
        if (one_in(role == FLOOD ? 2 : 5)) {
            draw_flood(plan, &flows[role]);
        }
    }
    if (plan->streams > 0) {
        flows[STREAMS] = (struct flow){.path = "/events/~", .words = 2};
        flows[STREAMS].addresses = 500;
    }
    if (one_in(6)) {
        flows[LOCKED] = (struct flow){.path = "/thumb.php?f=*"};
        flows[LOCKED].script =
            (struct script){.takes_lock = true, .sleep_ms = ANY(20, 100)};
        flows[LOCKED].is_http2 = one_in(2);
        flows[LOCKED].clients = flows[LOCKED].is_http2 ? 100 : 6;
    }
    if (one_in(4)) {
        draw_calls(plan);
    }
    if (one_in(5)) {
        flows[STALLED] = (struct flow){.path = "/cart/~", .addresses = 500};
        flows[STALLED].words = ANY(1, 5);
        flows[STALLED].script.sleep_ms = ANY(5, 100);
        flows[STALLED].is_post = one_in(2);
        flows[STALLED].give_up_ms = 2000;
        set_rate(plan, &flows[STALLED], between(1, 10));
        plan->stall_ms = between(1000, 12000);
    }
}

static void draw(struct plan *plan, int number)
{
    seed = (uint64_t)number;
    *plan = (struct plan){.options.seed = seed};
    plan->options.workers = ANY(2, 3, 5, 8, 16, 32, 64, 150);
    plan->options.cpus = ANY(1, 2, 4, 8);
    plan->options.gateways = ANY(1, 1, 2, 4);
    plan->options.is_on_demand = one_in(3);
    plan->options.is_behind_proxy = one_in(6);
    plan->options.backend_workers = one_in(5) ? ANY(2, 4, 20) : 0;
    plan->neighbours = one_in(5) ? between(1, 4 * plan->options.cpus) : 0;
    plan->restart_ms = one_in(5) ? between(1, TROUBLE_MS - 1) : 0;
    plan->streams = one_in(5) ? between(1, plan->options.workers - 1) : 0;
    draw_visitors(plan);
    draw_troubles(plan);
    if (plan->flows[CALLERS].path && one_in(3)) {
        draw_steady_callers(plan);
    }
}

static void run_trouble(const struct plan *plan, struct flow *flows)
{
    site_set_neighbours(plan->neighbours);
    flows[STREAMS].is_stalled = true;
    site_burst(&flows[STREAMS], plan->streams);
    site_burst(&flows[CALLERS], plan->callers);
    for (int ms = 1; ms <= TROUBLE_MS; ms++) {
        flows[STALLED].is_stalled = ms < plan->stall_ms;
        if (ms == plan->restart_ms) {
            site_restart();
        }
        site_run(1);
    }
}

static int drain(struct flow *flows)
{
    int left = 1;
    int ended = 0;

    for (int role = 0; role < ROLES; role++) {
        flows[role].clients = 0;
        flows[role].rate = 0;
        flows[role].period_ms = 0;
        flows[role].is_stalled = false;
    }
    site_set_neighbours(0);
    for (int still_ms = 0; still_ms < STILL_MS && left > 0; still_ms += 100) {
        int before = ended;

        site_run(100);
        left = ended = 0;
        for (int role = 0; role < ROLES; role++) {
            left += flows[role].open;
            ended += flows[role].ended;
        }
        still_ms = ended > before ? 0 : still_ms;
    }
    return left;
}

static void run(const struct plan *plan, bool is_stock, struct outcome *outcome)
{
    struct site_options options = plan->options;
    struct flow *flows = outcome->flows;

    options.is_stock = is_stock;
    options.timeout_s = 3600;
    site_start(options);
    memcpy(flows, plan->flows, sizeof plan->flows);
    flows[CALLERS].script.calls = &flows[CALLS];
    for (int role = 0; role < ROLES; role++) {
        if (role == VISITORS) {
            site_run(WARM_MS);
            site_measure_afresh();
        }
        site_add(&flows[role]);
    }
    run_trouble(plan, flows);
    outcome->work = site_work();
    outcome->left = drain(flows);
}

static void describe(const struct plan *plan, const struct outcome *ours,
                     const struct outcome *stock)
{
    const struct site_options *options = &plan->options;

    print_message("  workers %d%s, cpus %d, gateways %d, backend %d, "
                  "neighbours %d, restart %d, stall %d; "
                  "CPU %.1f/%.1f s, workers %.1f/%.1f s\n",
                  options->workers, options->is_on_demand ? " on demand" : "",
                  options->cpus, options->gateways, options->backend_workers,
                  plan->neighbours, plan->restart_ms, plan->stall_ms,
                  ours->work.cpu_s, stock->work.cpu_s, ours->work.worker_s,
                  stock->work.worker_s);
    for (int role = 0; role < ROLES; role++) {
        const struct flow *flow = &ours->flows[role];
        const struct script *script = &flow->script;

        if (flow->sent > 0) {
            print_message(
                "  %-10s %-18s cpu %d, database %d, sleep %d; %d clients, "
                "%.1f/s, %d addresses%s; answered %d/%d in %d/%d ms\n",
                role_names[role], flow->path, script->cpu_ms,
                script->database_ms, script->first_sleep_ms + script->sleep_ms,
                plan->flows[role].clients, plan->flows[role].rate,
                flow->addresses, flow->is_local ? ", local" : "",
                flow->answered, stock->flows[role].answered, flow_mean_ms(flow),
                flow_mean_ms(&stock->flows[role]));
        }
    }
}

static double visitors_mean_ms(const struct outcome *outcome)
{
    double total_ms = 0;
    int count = 1;

    for (int role = 0; role < VISITORS; role++) {
        total_ms += (double)outcome->flows[role].total_ms;
        count += outcome->flows[role].answered;
    }
    return total_ms / count;
}

static bool is_slower(double ours_ms, double stock_ms, double times)
{
    return ours_ms > times * stock_ms + 100;
}

/* Another order serves another mixture, so throughput is lost only if both the
 * CPUs and the workers do less. The busiest kind of visitor can lose to the
 * others, but no more than the oldest requests' share allows. */
static const char *find_fault(const struct outcome *ours,
                              const struct outcome *stock)
{
    if (stock->left > 0) {
        return NULL;
    }
    if (ours->left > 0) {
        return "locks up";
    }
    if (ours->work.cpu_s <= 0.9 * stock->work.cpu_s
        && ours->work.worker_s < 0.9 * stock->work.worker_s) {
        return "loses throughput";
    }
    if (is_slower(visitors_mean_ms(ours), visitors_mean_ms(stock), 1.1)) {
        return "slows its visitors";
    }
    for (int role = 0; role < VISITORS; role++) {
        if (stock->flows[role].answered >= 10
            && is_slower(flow_mean_ms(&ours->flows[role]),
                         flow_mean_ms(&stock->flows[role]), 1.2)) {
            return "delays one kind of visitor";
        }
    }
    return NULL;
}

static void random_sites_do_as_well_as_on_stock(void **state)
{
    static struct plan plan;
    static struct outcome ours;
    static struct outcome stock;
    int faults = 0;
    int lockups = 0;

    (void)state;
    for (int number = first_seed; number < first_seed + site_count; number++) {
        const char *fault;

        draw(&plan, number);
        run(&plan, false, &ours);
        run(&plan, true, &stock);
        fault = find_fault(&ours, &stock);
        if (fault) {
            print_message("site %d %s\n", number, fault);
            describe(&plan, &ours, &stock);
            faults++;
            lockups += ours.left > 0;
        }
    }
    print_message("%d of %d sites are worse off\n", faults, site_count);
    assert_int_equal(lockups, 0);
    assert_in_range(faults, 0, (site_count * WORSE_PERMILLE + 999) / 1000);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(random_sites_do_as_well_as_on_stock,
                                  site_stop),
    };

    site_count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : site_count;
    first_seed = argc > 2 ? (int)strtol(argv[2], NULL, 10) : first_seed;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
