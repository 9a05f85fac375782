/* SPDX-License-Identifier: Apache-2.0 */
/* The top lists, their names, and the cause that is read from them. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "state/sample.h"

#define NOW_US (UNIT_EPOCH_US + 600 * AKA_SECOND)
#define WORKERS 16U

static struct aka_state state;
static struct aka_group group;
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
    group = aka_group_join(&state, 1, 0, 1, UNIT_EPOCH_US);
    return 0;
}

static int tear_down(void **unused)
{
    (void)unused;
    free(state.header);
    return 0;
}

static struct aka_note note_of(const char *target, const char *address,
                               aka_us stamp_us)
{
    struct aka_request request = {aka_str_trimmed("GET"),
                                  aka_str_trimmed("h"),
                                  aka_str_trimmed(target),
                                  {{0}}};
    struct aka_range range;
    struct aka_note note;

    assert_true(aka_range_parse(&range, address, strlen(address)));
    request.client = range.base;
    aka_note_init(&note, &request, stamp_us);
    note.pid = 1;
    return note;
}

/* Each is a format. In the target "%s" is a new word every time, and in the
 * address "%u" is a number that goes round. */
static struct aka_note varied(const char *target, const char *address,
                              aka_us stamp_us)
{
    static unsigned serial;
    char word[5] = "";
    char texts[2][64];

    serial++;
    for (unsigned i = 0, rest = serial; i < 4; i++, rest /= 26) {
        word[i] = (char)('a' + rest % 26);
    }
    snprintf(texts[0], sizeof texts[0], target, word);
    snprintf(texts[1], sizeof texts[1], address, serial % 199 + 1);
    return note_of(texts[0], texts[1], stamp_us);
}

static void run(unsigned count, const char *target, const char *address,
                aka_us age_us, uint32_t flags)
{
    for (unsigned i = 0; i < count; i++) {
        struct aka_note note = varied(target, address, NOW_US - age_us);
        struct aka_worker worker = {0};

        aka_worker_take(&worker, &group, AKA_WORKER_SERVING);
        aka_note_begin(&worker, &note);
        aka_note_set_flags(&worker, &note, flags);
    }
}

static void serve(unsigned count, const char *target, const char *address,
                  aka_us took_us, aka_us ended_us)
{
    for (unsigned i = 0; i < count; i++) {
        struct aka_note note = varied(target, address, ended_us - took_us);

        aka_note_end(&state, NULL, &note, ended_us);
    }
}

/* Each call is another gateway. */
static void queue(uint32_t count, const char *target, const char *address)
{
    static struct aka_note notes[AKA_WAITING_NOTES];
    static int32_t pid;

    for (uint32_t i = 0; i < count; i++) {
        notes[i] = varied(target, address, NOW_US - 3 * AKA_SECOND);
    }
    aka_gateway_report_publish(&state, ++pid,
                               &(struct aka_gateway_gauges){.queued = count},
                               notes, count, NOW_US);
}

static const struct aka_top_row *first(enum aka_top_kind kind, aka_us now_us)
{
    aka_top_read(&state, &top, now_us);
    return top.lists[kind].rows;
}

static struct aka_sample explained(struct aka_sample sample)
{
    aka_top_read(&state, &top, NOW_US);
    sample.workers.capacity = sample.workers.occupied = WORKERS;
    sample.workers.in_state[AKA_WORKER_SERVING] = (uint32_t)top.all.running;
    sample.workers.in_state[AKA_WORKER_HANDSHAKE] = WORKERS;
    sample.gateway.gauges.running = (uint32_t)top.all.running;
    sample.gateway.gauges.slow =
        top.all.worker_us / aka_max(top.all.requests, 1) >= AKA_SLOW_US
            ? WORKERS
            : 0;
    sample.model = AKA_MODEL_PREFORK;
    aka_sample_explain(&sample, &top);
    return sample;
}

static struct aka_sample waiting_for(enum aka_hold hold, uint32_t overdue)
{
    return explained((struct aka_sample){
        .workers.wait_reason = hold,
        .gateway = {.processes = 1, .gauges.overdue = overdue}});
}

static void a_note_has_no_value_and_no_control_character(void **unused)
{
    static const char *const cases[][2] = {
        {"/a/b.php?q=secret&page=2", "GET h/a/b.php?q=&page="},
        {"/a?secret&b=&=secret&&c=d=secret", "GET h/a?&&=&&c="},
        {"/a?c2VjcmV0IQ==&c2VjcmV0ISE=", "GET h/a?&"},
        {"/a?secret", "GET h/a?"},
        {"/a;jsessionid=secret?b=1", "GET h/a?b="},
        {"http://me:secret@h/a/?b=/c", "GET h/a/?b="},
        {"/\x1b[2J\n\xff", "GET h/*[2J**"},
        {"", "GET h"},
    };
    char target[400] = "/";

    (void)unused;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        assert_string_equal(note_of(cases[i][0], "::1", 1).text, cases[i][1]);
    }
    memset(target + 1, 'a', sizeof target - 2);
    assert_string_equal(note_of(target, "::1", 1).text + AKA_NOTE_SIZE - 5,
                        "a...");
}

static void a_row_is_at_the_level_that_explains_the_load(void **unused)
{
    static const char *const cases[][4] = {
        {"/search/%s/", "192.0.2.%u", "h/search/*", "192.0.2.0/24"},
        {"/search/%s", "192.0.2.7", "h/search/*", "192.0.2.7"},
        {"/?s=%s", "2001:db8:1:%u::1", "GET h/?s=", "2001:db8:1::/48"},
        {"/shop/?%s=1", "2001:db8:1:2::%u", "GET h/shop/?*",
         "2001:db8:1:2::/64"},
        {"/%s/", "192.0.2.7", "h/*", "192.0.2.7"},
        {"/%s.php", "192.0.2.7", "h/*", "192.0.2.7"},
    };

    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        tear_down(unused);
        assert_int_equal(set_up(unused), 0);
        serve(50, "/news/today", "198.51.100.1", 10 * AKA_MS, NOW_US);
        run(WORKERS, cases[i][0], cases[i][1], AKA_SECOND, 0);
        queue(100, cases[i][0], cases[i][1]);
        assert_string_equal(first(AKA_TOP_ROUTES, NOW_US)->name, cases[i][2]);
        assert_int_equal(top.lists->rows->running, WORKERS);
        assert_int_equal(top.lists->rows->waiting, 100);
        assert_int_equal(top.lists->rows->oldest_us, 3 * AKA_SECOND);
        assert_string_equal(first(AKA_TOP_ADDRESSES, NOW_US)->name,
                            cases[i][3]);
    }
}

static void those_who_only_wait_are_not_blamed(void **unused)
{
    struct aka_sample sample;

    (void)unused;
    run(WORKERS, "/export", "10.%u.0.1", 9 * AKA_SECOND, 0);
    queue(120, "/", "198.51.100.1");
    sample = waiting_for(AKA_HOLD_WORKERS, 0);
    assert_string_equal(sample.culprit.names[AKA_TOP_ROUTES][0],
                        "GET h/export");
    assert_string_equal(sample.culprit.names[AKA_TOP_ROUTES][1], "");
    assert_string_equal(sample.culprit.names[AKA_TOP_ADDRESSES][0], "");
}

static void a_mixed_crawl_is_blamed_and_not_the_editor(void **unused)
{
    static const char *const pages[] = {"/tag/%s/", "/?s=%s",
                                        "/w/index.php?title=%s"};
    struct aka_sample sample;

    (void)unused;
    for (unsigned i = 0; i < 6; i++) {
        const char *network = i % 2 ? "192.0.2.%u" : "203.0.113.%u";

        serve(10, pages[i / 2], network, 400 * AKA_MS, NOW_US);
        queue(50, pages[i / 2], network);
    }
    serve(20, "/wp-admin/edit.php", "198.51.100.1", 400 * AKA_MS, NOW_US);
    run(3, "/wp-admin/edit.php", "198.51.100.1", 300 * AKA_MS, 0);
    run(2, pages[0], "192.0.2.%u", 300 * AKA_MS, 0);
    sample = waiting_for(AKA_HOLD_CPU, 0);
    assert_int_equal(sample.bottleneck, AKA_BOTTLENECK_ADDRESS);
    assert_string_equal(sample.culprit.names[AKA_TOP_ADDRESSES][0],
                        "192.0.2.0/24");
    assert_string_equal(sample.culprit.names[AKA_TOP_ADDRESSES][1],
                        "203.0.113.0/24");
    assert_string_equal(sample.culprit.names[AKA_TOP_ADDRESSES][2], "");
    assert_string_equal(top.lists[AKA_TOP_ROUTES].rows[3].name,
                        "GET h/wp-admin/edit.php");
}

static void a_route_that_has_been_denied_is_no_longer_blamed(void **unused)
{
    (void)unused;
    serve(300, "/denied", "10.%u.0.1", AKA_SECOND, NOW_US - 5 * AKA_SECOND);
    serve(30, "/next", "10.%u.0.1", AKA_SECOND, NOW_US);
    run(WORKERS, "/next", "10.%u.0.1", 500 * AKA_MS, 0);
    assert_string_equal(first(AKA_TOP_ROUTES, NOW_US)->name, "GET h/next");
}

static void the_sample_of_ended_requests_adds_up_and_expires(void **unused)
{
    uint64_t seed = 1;
    double seconds;

    (void)unused;
    for (aka_us at_us = NOW_US - 200 * AKA_SECOND; at_us < NOW_US;
         at_us += 10 * AKA_MS) {
        serve(1, "/search/%s", "192.0.2.7",
              (aka_us)(unit_random(&seed) % 60000) + 1, at_us);
        serve(1, "/page", "192.0.2.7", 10 * AKA_MS, at_us);
    }
    assert_string_equal(first(AKA_TOP_ROUTES, NOW_US)->name, "h/search/*");
    seconds = (double)top.window_us / AKA_SECOND;
    assert_in_range(seconds, 50, 70);
    assert_in_range((double)top.lists->rows[0].worker_us / AKA_MS / seconds,
                    2700, 3300);
    assert_in_range((double)top.lists->rows[1].requests / seconds, 80, 120);
    assert_int_equal(first(AKA_TOP_ROUTES, NOW_US + 300 * AKA_SECOND)->requests,
                     0);
}

static void the_ten_oldest_requests_are_listed(void **unused)
{
    (void)unused;
    run(3, "/new", "::1", AKA_SECOND, 0);
    first(AKA_TOP_ROUTES, NOW_US);
    assert_int_equal(top.long_count, 0);
    run(12, "/old", "::1", 5 * AKA_SECOND, 0);
    run(1, "/post/17?key=secret", "::1", 9 * AKA_SECOND, 0);
    first(AKA_TOP_ROUTES, NOW_US);
    assert_int_equal(top.long_count, 10);
    assert_string_equal(top.long_running[0].text, "GET h/post/17?key=");
    assert_string_equal(top.long_running[9].text, "GET h/old");
}

static void each_scene_has_its_cause(void **unused)
{
    static const struct {
        const char *target;
        const char *address;
        aka_us age_ms;
        uint32_t flags;
        uint32_t overdue;
        enum aka_hold wait_reason;
        enum aka_bottleneck cause;
    } scenes[] = {
        {"/?s=%s", NULL, 500, 0, 0, AKA_HOLD_CPU, AKA_BOTTLENECK_ROUTE},
        {"/%s", NULL, 500, 0, 0, AKA_HOLD_CPU, AKA_BOTTLENECK_CPU},
        {"/%s", "192.0.2.%u", 500, 0, 0, AKA_HOLD_CPU, AKA_BOTTLENECK_ADDRESS},
        {"/%s", "192.0.2.%u", 500, AKA_NOTE_VIA_PROXY, 0, AKA_HOLD_CPU,
         AKA_BOTTLENECK_CPU},
        {"/%s", "127.0.0.1", 500, 0, 0, AKA_HOLD_CPU, AKA_BOTTLENECK_CPU},
        {"/%s", "10.0.0.1", 500, 0, 0, AKA_HOLD_CPU, AKA_BOTTLENECK_CPU},
        {"/a", NULL, 5000, 0, WORKERS, AKA_HOLD_RESERVE, AKA_BOTTLENECK_STUCK},
        {"/%s", "192.0.2.7", 900, 0, 0, AKA_HOLD_RESERVE,
         AKA_BOTTLENECK_ADDRESS},
        {"/%s", NULL, 5000, 0, WORKERS, AKA_HOLD_WORKERS,
         AKA_BOTTLENECK_BACKEND},
        {"/%s", NULL, 500, 0, 0, AKA_HOLD_WORKERS, AKA_BOTTLENECK_BACKEND},
        {"/%s", NULL, 40, 0, 0, AKA_HOLD_WORKERS, AKA_BOTTLENECK_REQUESTS},
        {"/%s", NULL, 500, 0, 0, AKA_HOLD_BACKEND, AKA_BOTTLENECK_POOL},
        {"/a", NULL, 500, 0, 0, AKA_HOLD_MEMORY, AKA_BOTTLENECK_MEMORY},
        {"/a", NULL, 500, 0, 0, AKA_HOLD_RULE, AKA_BOTTLENECK_RULE},
        {"/a", "192.0.2.7", 9000, AKA_NOTE_ON_CLIENT, WORKERS, AKA_HOLD_RESERVE,
         AKA_BOTTLENECK_CLIENTS},
    };

    for (size_t i = 0; i < AKA_COUNT_OF(scenes); i++) {
        const char *address =
            scenes[i].address ? scenes[i].address : "10.%u.0.1";

        tear_down(unused);
        assert_int_equal(set_up(unused), 0);
        serve(1, "/news/today", "10.0.0.1", 10 * AKA_MS, NOW_US);
        run(WORKERS, scenes[i].target, address, scenes[i].age_ms * AKA_MS,
            scenes[i].flags);
        queue(40, scenes[i].target, address);
        assert_int_equal(
            100 * i
                + waiting_for(scenes[i].wait_reason, scenes[i].overdue)
                      .bottleneck,
            100 * i + scenes[i].cause);
    }
}

static void overdue_pages_that_compute_lack_cpu(void **unused)
{
    const struct aka_sample sample = {
        .workers.wait_reason = AKA_HOLD_RESERVE,
        .gateway = {.processes = 1,
                    .gauges = {.overdue = WORKERS, .computing = WORKERS}}};

    (void)unused;
    run(WORKERS, "/%s", "10.%u.0.1", 5 * AKA_SECOND, 0);
    queue(40, "/%s", "10.%u.0.1");
    assert_int_equal(explained(sample).bottleneck, AKA_BOTTLENECK_CPU);
}

static void the_only_route_of_a_site_is_not_to_be_limited(void **unused)
{
    (void)unused;
    serve(500, "/style.css", "10.%u.0.1", AKA_MS / 4, NOW_US);
    serve(100, "/index.php?route=%s", "10.%u.0.1", 100 * AKA_MS, NOW_US);
    run(WORKERS, "/index.php?route=%s", "10.%u.0.1", 50 * AKA_MS, 0);
    queue(40, "/index.php?route=%s", "10.%u.0.1");
    assert_int_equal(waiting_for(AKA_HOLD_WORKERS, 0).bottleneck,
                     AKA_BOTTLENECK_REQUESTS);
    assert_int_equal(waiting_for(AKA_HOLD_CPU, 0).bottleneck,
                     AKA_BOTTLENECK_CPU);
    assert_int_equal(waiting_for(AKA_HOLD_RESERVE, WORKERS).bottleneck,
                     AKA_BOTTLENECK_BACKEND);
    serve(20, "/news/today", "10.%u.0.1", 100 * AKA_MS, NOW_US);
    assert_int_equal(waiting_for(AKA_HOLD_CPU, 0).bottleneck,
                     AKA_BOTTLENECK_ROUTE);
}

static void an_office_is_no_flood_while_pages_are_slow_for_all(void **unused)
{
    (void)unused;
    serve(200, "/%s", "10.%u.0.1", 20 * AKA_MS, NOW_US - 4 * AKA_SECOND);
    run(12, "/%s", "192.0.2.7", 3 * AKA_SECOND, 0);
    queue(20, "/%s", "192.0.2.7");
    assert_int_equal(waiting_for(AKA_HOLD_WORKERS, 0).bottleneck,
                     AKA_BOTTLENECK_ADDRESS);

    /* The others are first seen to wait, and then to be slow themselves. */
    queue(3, "/%s", "10.%u.0.1");
    assert_int_not_equal(waiting_for(AKA_HOLD_WORKERS, 0).bottleneck,
                         AKA_BOTTLENECK_ADDRESS);
    run(4, "/%s", "10.%u.0.1", 3 * AKA_SECOND, 0);
    assert_string_equal(
        waiting_for(AKA_HOLD_WORKERS, 0).culprit.names[AKA_TOP_ADDRESSES][0],
        "");
    assert_int_equal(waiting_for(AKA_HOLD_CPU, 0).bottleneck,
                     AKA_BOTTLENECK_ADDRESS);
}

static void a_quick_route_behind_long_requests_is_not_blamed(void **unused)
{
    struct aka_sample sample;

    (void)unused;
    run(3, "/export%s", "10.%u.0.1", 20 * AKA_SECOND, 0);
    serve(33, "/thumb.php?f=%s", "192.0.2.7", 300 * AKA_MS, NOW_US);
    run(1, "/thumb.php?f=%s", "192.0.2.7", 100 * AKA_MS, 0);
    queue(9, "/thumb.php?f=%s", "192.0.2.7");
    sample = waiting_for(AKA_HOLD_WORKERS, 0);
    for (unsigned i = 0; i < AKA_CULPRITS; i++) {
        assert_non_null(
            strstr(sample.culprit.names[AKA_TOP_ROUTES][i], "h/export"));
    }
    assert_int_equal(sample.culprit.routes_running, 3);
    assert_string_equal(sample.culprit.names[AKA_TOP_ADDRESSES][0], "");
}

static void without_a_gateway_no_cause_is_guessed(void **unused)
{
    const struct aka_sample direct = {.workers.wait_reason = AKA_HOLD_WORKERS};

    (void)unused;
    run(6, "/a", "10.%u.0.1", 9 * AKA_SECOND, 0);
    assert_int_equal(explained(direct).bottleneck, AKA_BOTTLENECK_REQUESTS);
    run(10, "/a", "10.%u.0.1", AKA_SECOND, AKA_NOTE_ON_BACKEND);
    assert_int_equal(explained(direct).bottleneck, AKA_BOTTLENECK_PROXIED);
}

/* Returns how many shortages began. The queue changes by `growth` a second. */
static unsigned go_on(struct aka_shortage *shortage, enum aka_bottleneck cause,
                      unsigned seconds, int growth)
{
    struct aka_sample sample = {
        .workers = {.delay_us = AKA_SECOND, .waiting = 1000},
        .bottleneck = cause};
    aka_us now_us = aka_max(shortage->ended_us, NOW_US);
    unsigned begun = 0;

    for (unsigned i = 0; i < seconds; i++) {
        now_us += AKA_SECOND;
        sample.workers.waiting += (uint32_t)growth;
        begun += aka_shortage_extend(shortage, &sample, now_us);
    }
    return begun;
}

static void recovery_keeps_the_cause_and_new_trouble_gets_its_own(void **unused)
{
    struct aka_shortage shortage = {0};

    (void)unused;
    assert_int_equal(go_on(&shortage, AKA_BOTTLENECK_ROUTE, 3, 5), 1);
    assert_int_equal(go_on(&shortage, AKA_BOTTLENECK_BACKEND, 27, 5), 0);
    assert_int_equal(go_on(&shortage, AKA_BOTTLENECK_CPU, 120, -5), 0);
    assert_int_equal(shortage.cause, AKA_BOTTLENECK_BACKEND);
    assert_int_equal(go_on(&shortage, AKA_BOTTLENECK_ADDRESS, 600, 0), 1);
    assert_int_equal(go_on(&shortage, AKA_BOTTLENECK_STUCK, 4, 0), 1);
    assert_int_equal(shortage.cause, AKA_BOTTLENECK_STUCK);
}

static void one_sample_does_not_decide_the_cause(void **unused)
{
    struct aka_shortage shortage = {0};

    (void)unused;
    go_on(&shortage, AKA_BOTTLENECK_ADDRESS, 2, 0);
    go_on(&shortage, AKA_BOTTLENECK_BACKEND, 1, 0);
    go_on(&shortage, AKA_BOTTLENECK_ADDRESS, 1, 0);
    assert_int_equal(shortage.cause, AKA_BOTTLENECK_ADDRESS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_note_has_no_value_and_no_control_character),
        TEST(a_row_is_at_the_level_that_explains_the_load),
        TEST(those_who_only_wait_are_not_blamed),
        TEST(a_mixed_crawl_is_blamed_and_not_the_editor),
        TEST(a_route_that_has_been_denied_is_no_longer_blamed),
        TEST(the_sample_of_ended_requests_adds_up_and_expires),
        TEST(the_ten_oldest_requests_are_listed),
        TEST(each_scene_has_its_cause),
        TEST(overdue_pages_that_compute_lack_cpu),
        TEST(the_only_route_of_a_site_is_not_to_be_limited),
        TEST(an_office_is_no_flood_while_pages_are_slow_for_all),
        TEST(a_quick_route_behind_long_requests_is_not_blamed),
        TEST(without_a_gateway_no_cause_is_guessed),
        TEST(one_sample_does_not_decide_the_cause),
        TEST(recovery_keeps_the_cause_and_new_trouble_gets_its_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
