/* SPDX-License-Identifier: Apache-2.0 */
#include "stats.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "fatal.h"
#include "loop.h"

#define RECEIVING_US (5L * SECOND_US)

struct page {
    int64_t begun_us;
    int64_t ended_us;
    enum agent agent;
};

struct visitor {
    int64_t page_begun_us;
    int64_t receiving_until_us;
    bool loading;
    bool page_failed;
    bool served;
};

static const char *const outcome_names[OUTCOMES] = {
    [OUTCOME_RACE] = "race",
    [OUTCOME_NO_CONNECTION] = "no_connection",
    [OUTCOME_UNANSWERED] = "unanswered",
    [OUTCOME_CUT] = "cut",
    [OUTCOME_MALFORMED] = "malformed",
    [OUTCOME_WRONG_LENGTH] = "wrong_length",
    [OUTCOME_BAD_GATEWAY] = "bad_gateway",
    [OUTCOME_BAD_STATUS] = "bad_status",
    [OUTCOME_GIVEN_UP] = "given_up",
};

static const char *const agent_names[AGENTS] = {[AGENT_CHROME] = "chrome",
                                                [AGENT_SAFARI] = "safari",
                                                [AGENT_SCRIPT] = "script"};

static struct {
    int64_t warmup_us;
    bool list_pages;
    struct visitor *visitors;
    int visitor_count;
    struct page *pages; /* in order of their ends */
    size_t page_count;
    size_t page_capacity;

    long requests;
    long connections;
    long http2_connections;
    long races;
    long early_races;
    int64_t longest_page_us;
    double bytes;
    long outcomes[OUTCOMES];
    long failures;
    long failures_by_agent[AGENTS];
} run;

void stats_init(const struct options *options)
{
    run.warmup_us = (int64_t)(options->warmup_s * SECOND_US);
    run.list_pages = options->list_pages;
    run.visitor_count = options->users + options->surge_users;
    run.visitors = allocate((size_t)run.visitor_count, sizeof *run.visitors);
}

static bool measuring(void)
{
    return loop_now_us() >= run.warmup_us;
}

void stats_connection(void)
{
    run.connections += measuring();
}

void stats_http2_connection(void)
{
    run.http2_connections++;
}

void stats_bytes(int user, size_t count)
{
    run.visitors[user].receiving_until_us = loop_now_us() + RECEIVING_US;
    run.bytes += measuring() ? (double)count : 0;
}

void stats_race(bool early)
{
    run.races += measuring();
    run.early_races += early;
}

void stats_request(int user, enum agent agent, enum outcome outcome)
{
    run.outcomes[outcome]++;
    if (outcome == OUTCOME_OK) {
        run.requests += measuring();
    }
    else {
        run.failures++;
        run.failures_by_agent[agent]++;
        run.visitors[user].page_failed = true;
    }
}

void stats_page_begun(int user)
{
    struct visitor *visitor = &run.visitors[user];

    visitor->page_begun_us = loop_now_us();
    visitor->loading = true;
    visitor->page_failed = false;
}

static int64_t longer_us(int64_t longest_us, const struct visitor *visitor)
{
    int64_t page_us = loop_now_us() - visitor->page_begun_us;

    return visitor->loading && page_us > longest_us ? page_us : longest_us;
}

void stats_page_finished(int user, enum agent agent)
{
    struct visitor *visitor = &run.visitors[user];

    run.longest_page_us = longer_us(run.longest_page_us, visitor);
    if (!visitor->page_failed) {
        run.pages = make_room(run.pages, run.page_count, &run.page_capacity,
                              sizeof *run.pages);
        run.pages[run.page_count++] =
            (struct page){visitor->page_begun_us, loop_now_us(), agent};
        visitor->served |= measuring();
    }
    visitor->loading = false;
}

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

static int count_loading(void)
{
    int count = 0;

    for (int i = 0; i < run.visitor_count; i++) {
        count += run.visitors[i].loading;
    }
    return count;
}

static int count_receiving(int64_t now_us)
{
    int count = 0;

    for (int i = 0; i < run.visitor_count; i++) {
        count += run.visitors[i].receiving_until_us > now_us;
    }
    return count;
}

/* Of the whole run, with the pages that are still loading. */
static double longest_page_ms(void)
{
    int64_t longest_us = run.longest_page_us;

    for (int i = 0; i < run.visitor_count; i++) {
        longest_us = longer_us(longest_us, &run.visitors[i]);
    }
    return (double)longest_us / 1000;
}

/*
 * A user who finished no page may only have been thinking. It counts against
 * the server if its page failed, or has taken half of the measured time.
 */
static double served_share(int64_t now_us)
{
    int64_t patience_us = (now_us - run.warmup_us) / 2;
    int served = 0;
    int starved = 0;

    for (int i = 0; i < run.visitor_count; i++) {
        const struct visitor *visitor = &run.visitors[i];

        if (visitor->served) {
            served++;
        }
        else if (visitor->page_failed
                 || (visitor->loading
                     && now_us - visitor->page_begun_us >= patience_us)) {
            starved++;
        }
    }
    return ratio(served, served + starved);
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

static double quantile(const double *sorted, size_t count, double share)
{
    return sorted[(size_t)lround(share * (double)(count - 1))];
}

/* The members "pages" and "page_ms", for one agent's pages that ended since
 * `since_us`. AGENTS stands for all of them. */
static void print_page_times(FILE *out, int64_t since_us, enum agent agent)
{
    size_t first = run.page_count;

    while (first > 0 && run.pages[first - 1].ended_us >= since_us) {
        first--;
    }

    double *times = allocate(run.page_count - first + 1, sizeof *times);
    double sum = 0;
    size_t count = 0;
    for (size_t i = first; i < run.page_count; i++) {
        const struct page *page = &run.pages[i];

        if (agent == AGENTS || agent == page->agent) {
            times[count] = (double)(page->ended_us - page->begun_us) / 1000;
            sum += times[count++];
        }
    }
    if (!count) {
        (void)fputs("\"pages\": 0, \"page_ms\": null", out);
        free(times);
        return;
    }
    qsort(times, count, sizeof *times, compare_doubles);
    (void)fprintf(
        out,
        "\"pages\": %zu, \"page_ms\": "
        "{\"median\": %.2f, \"mean\": %.2f, \"p95\": %.2f, \"max\": %.2f}",
        count, quantile(times, count, 0.5), sum / (double)count,
        quantile(times, count, 0.95), times[count - 1]);
    free(times);
}

void stats_print_progress(void)
{
    static int64_t last_us;
    static long last_requests;
    int64_t now_us = loop_now_us();
    long requests = run.outcomes[OUTCOME_OK];

    (void)fprintf(
        stderr,
        "{\"elapsed_s\": %.1f, \"requests_per_s\": %.1f, \"loading\": %d, "
        "\"failures\": %ld, ",
        (double)now_us / SECOND_US,
        ratio((double)(requests - last_requests) * SECOND_US,
              (double)(now_us - last_us)),
        count_loading(), run.failures);
    print_page_times(stderr, last_us, AGENTS);
    (void)fputs("}\n", stderr);
    last_us = now_us;
    last_requests = requests;
}

static void print_pages_by_agent(void)
{
    printf(",\n \"pages_by_agent\": {");
    for (int i = 0; i < AGENTS; i++) {
        printf("\"%s\": {", agent_names[i]);
        print_page_times(stdout, run.warmup_us, (enum agent)i);
        printf("}%s", i + 1 < AGENTS ? ", " : "}");
    }
}

static void print_failures(void)
{
    printf(" \"failures\": %ld,\n \"failures_by_cause\": {", run.failures);
    for (int i = OUTCOME_OK + 1; i < OUTCOMES; i++) {
        printf("\"%s\": %ld%s", outcome_names[i], run.outcomes[i],
               i + 1 < OUTCOMES ? ", " : "");
    }
    printf("},\n \"failures_by_agent\": {");
    for (int i = 0; i < AGENTS; i++) {
        printf("\"%s\": %ld%s", agent_names[i], run.failures_by_agent[i],
               i + 1 < AGENTS ? ", " : "");
    }
    puts("},");
}

static void print_page(struct page page, bool finished, const char **separator)
{
    printf("%s[%.3f, %.1f, %s]", *separator, (double)page.begun_us / SECOND_US,
           (double)(page.ended_us - page.begun_us) / 1000,
           finished ? "true" : "false");
    *separator = ", ";
}

static void print_page_list(int64_t now_us)
{
    const char *separator = "";

    printf(" \"page_list\": [");
    for (size_t i = 0; i < run.page_count; i++) {
        print_page(run.pages[i], true, &separator);
    }
    for (int i = 0; i < run.visitor_count; i++) {
        if (run.visitors[i].loading) {
            print_page((struct page){.begun_us = run.visitors[i].page_begun_us,
                                     .ended_us = now_us},
                       false, &separator);
        }
    }
    puts("],");
}

void stats_print_result(void)
{
    int64_t now_us = loop_now_us();
    double measured_s = fmax((double)(now_us - run.warmup_us) / SECOND_US, 0);

    printf("{\"users\": %d, \"measured_s\": %.2f,\n", run.visitor_count,
           measured_s);
    printf(" \"requests\": %ld, \"requests_per_s\": %.1f, \"megabytes_per_s\": "
           "%.2f,\n ",
           run.requests, ratio((double)run.requests, measured_s),
           ratio(run.bytes / 1e6, measured_s));
    print_page_times(stdout, run.warmup_us, AGENTS);
    print_pages_by_agent();
    printf(",\n \"unfinished_pages\": %d, \"served_share\": %.3f,\n",
           count_loading(), served_share(now_us));
    printf(" \"connections\": %ld, \"races\": %ld, \"races_per_1000\": %.2f,\n",
           run.connections, run.races,
           ratio(1000 * (double)run.races, (double)run.requests));
    printf(" \"all_requests\": %ld, \"early_races\": %ld, "
           "\"longest_page_ms\": %.1f,\n",
           run.outcomes[OUTCOME_OK], run.early_races, longest_page_ms());
    printf(" \"receiving\": %d, \"http2_connections\": %ld,\n",
           count_receiving(now_us), run.http2_connections);
    print_failures();
    if (run.list_pages) {
        print_page_list(now_us);
    }
    printf(" \"cpu_share\": %.3f, \"timer_lag_ms\": %.2f}\n",
           ratio((double)clock() / CLOCKS_PER_SEC, (double)now_us / SECOND_US),
           loop_mean_lag_ms());
}
