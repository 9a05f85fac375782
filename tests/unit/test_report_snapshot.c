/* SPDX-License-Identifier: Apache-2.0 */
/* From shared state, sound or not, to a snapshot and its reports. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aka/report/activity.h"
#include "aka/report/advice.h"
#include "render_text.h"

#define NOW_US (UNIT_EPOCH_US + 600 * AKA_SECOND)

static const struct aka_shape shape = {.vhosts = 5, .groups = 2, .records = 16};

static aka_render_fn *const renderers[] = {
    aka_render_json,  aka_render_prometheus, aka_render_html,
    render_text,      aka_render_section,    aka_render_auto,
    aka_render_index, aka_render_top_json,
};

static struct aka_state state;
static struct aka_observation seen;
static struct aka_snapshot *snapshot;

/* Takes the names of the virtual hosts, the main server's first. */
#define CONFIGURE(...) configure((const char *[]){__VA_ARGS__, NULL})

static void configure(const char *const *names)
{
    struct aka_settings settings;
    struct aka_vhost_entry entries[5];
    bool taken[5] = {false};
    uint32_t places[5];
    uint32_t count = 0;

    aka_settings_init(&settings);
    for (; names[count]; count++) {
        entries[count] = (struct aka_vhost_entry){
            names[count], &settings, 5 * AKA_SECOND, &places[count]};
    }
    aka_state_place_vhosts(&state, entries, count, taken);
}

static int set_up(void **unused)
{
    void *memory = aligned_alloc(64, aka_state_bytes(shape));

    (void)unused;
    if (!memory) {
        return -1;
    }
    memset(memory, 0, aka_state_bytes(shape));
    aka_state_init(&state, memory, shape, UNIT_EPOCH_US);
    aka_state_describe(&state, AKA_VARIANT_MODULE, AKA_MODEL_PREFORK, 8);
    seen = (struct aka_observation){0};
    CONFIGURE("main");
    snapshot = malloc(aka_snapshot_bytes(&state));
    return snapshot ? 0 : -1;
}

static int tear_down(void **unused)
{
    (void)unused;
    free(snapshot);
    free(state.header);
    return 0;
}

static void take(void)
{
    aka_snapshot_take(snapshot, &state, AKA_VARIANT_MODULE, &seen, NOW_US);
}

static void write_to_file(void *file, const char *text, size_t length)
{
    fwrite(text, 1, length, file);
}

/* The caller frees it. */
static char *render(aka_render_fn *renderer)
{
    char *text = NULL;
    size_t length;
    FILE *file = open_memstream(&text, &length);

    renderer(&(struct aka_writer){write_to_file, file}, snapshot);
    fclose(file);
    assert_int_equal(strlen(text), length);
    return text;
}

static void assert_renders(aka_render_fn *renderer, const char *part)
{
    char *text = render(renderer);

    if (!strstr(text, part)) {
        fail_msg("no '%s' in:\n%s", part, text);
    }
    free(text);
}

static void assert_doing(enum aka_activity activity, const char *words)
{
    take();
    assert_int_equal(aka_activity_of(snapshot, snapshot->vhosts), activity);
    assert_renders(aka_render_json, words);
}

static void occupy(uint32_t index, uint32_t busy, uint32_t idle)
{
    struct aka_group group = aka_group_join(&state, 1 + index, 8, 1, NOW_US);

    for (uint32_t i = 0; i < busy + idle; i++) {
        aka_worker_take(&(struct aka_worker){0}, &group,
                        i < idle ? AKA_WORKER_IDLE : AKA_WORKER_SERVING);
    }
}

static struct aka_pressure *pressure_of(uint32_t index)
{
    return &aka_group_at(&state, index).head->pressure;
}

static void groups_are_added_up_and_old_pressure_is_dropped(void **unused)
{
    (void)unused;
    occupy(0, 1, 2);
    occupy(1, 3, 1);
    for (uint32_t i = 0; i < shape.groups; i++) {
        pressure_of(i)->waiting = 10 + i;
        pressure_of(i)->delay_us = (1 + i) * AKA_SECOND;
        pressure_of(i)->ticked_us = NOW_US - 3 * AKA_SECOND * i;
    }
    take();
    assert_int_equal(snapshot->history.workers.occupied, 7);
    assert_int_equal(snapshot->history.workers.in_state[AKA_WORKER_IDLE], 3);
    assert_int_equal(snapshot->history.workers.waiting, 10);
    assert_int_equal(snapshot->history.workers.delay_us, AKA_SECOND);
}

static void history_has_only_points_from_its_own_span(void **unused)
{
    const aka_us step_us = aka_scale_step_us(AKA_SCALE_MINUTES);
    const struct aka_period *periods =
        snapshot->history.periods[AKA_SCALE_MINUTES];
    const unsigned recent = AKA_SCALE_STEPS - 1 - 5;

    (void)unused;
    occupy(0, 1, 2);
    aka_count(&state, 0, AKA_COUNT_REQUESTS, 1);
    aka_history_record(&state, &seen, aka_top_read,
                       NOW_US - (AKA_SCALE_STEPS + 1) * step_us);
    aka_history_record(&state, &seen, aka_top_read, NOW_US - 5 * step_us);
    take();
    for (unsigned i = 0; i < AKA_SCALE_STEPS - 1; i++) {
        assert_int_equal(periods[i].known, i == recent);
    }
    assert_int_equal(periods[recent].peaks[AKA_PEAK_OCCUPIED], 3);
    assert_int_equal(periods[recent].peaks[AKA_PEAK_TIMEOUT_MS],
                     AKA_CAUTIOUS_US / AKA_MS);
}

static void charts_fit_the_time_that_the_server_has_run(void **unused)
{
    (void)unused;
    take();
    snapshot->age_us = 56 * AKA_SECOND;
    assert_renders(aka_render_html, ">60 s ago<");
    snapshot->age_us = 600 * AKA_SECOND;
    assert_renders(aka_render_html, ">4.8 min ago<");
    assert_renders(aka_render_html, ">11 min ago<");
    snapshot->age_us = 3 * AKA_DURATION_MAX;
    assert_renders(aka_render_html, ">24 h ago<");
}

static void gateways_are_added_up_until_they_fall_silent(void **unused)
{
    const struct aka_gateway_gauges gauges = {.held = 100,
                                              .queued = 4,
                                              .oldest_wait_us = 2 * AKA_SECOND,
                                              .waiting_for[AKA_HOLD_MEMORY] =
                                                  4};

    (void)unused;
    occupy(0, 2, 0);
    aka_gateway_report_status(&state, AKA_GATEWAY_ON);
    aka_gateway_report_publish(&state, 7, &gauges, NULL, 0,
                               NOW_US - 5 * AKA_SECOND);
    for (int32_t pid = 10; pid < 13; pid++) {
        aka_gateway_report_publish(&state, pid, &gauges, NULL, 0,
                                   NOW_US - AKA_SECOND);
        aka_gateway_report_publish(&state, pid, &gauges, NULL, 0, NOW_US);
    }
    take();
    assert_renders(aka_render_prometheus, "\naka_connections_held 300\n");
    assert_renders(aka_render_prometheus, "\naka_queue_length 12\n");
    assert_renders(aka_render_prometheus, "\naka_queue_delay_seconds 2\n");
    assert_renders(aka_render_html, "2 serving, 6 unused for want of memory");
}

static void what_goes_direct_is_listed_once_and_the_rest_counted(void **unused)
{
    (void)unused;
    for (unsigned i = 0; i < AKA_DIRECT_REASONS + 3; i++) {
        aka_gateway_report_direct(&state, "<a>", "of this");
        aka_gateway_report_direct(&state, aka_decimal(i, 1).text, "of that");
    }
    take();
    assert_renders(aka_render_html, "&#60;a&#62; go direct, because of this.");
    assert_renders(render_text, "4 more reasons");
}

static void a_flood_gets_a_rule_unless_its_route_is_unfit_for_one(void **unused)
{
    static const char *const cases[][2] = {
        {"h/search/*", "AdaptiveKeepAliveQueue /search/* last max=4"},
        {"POST h/?s=", "AdaptiveKeepAliveQueue /?s= last max=4"},
        {"GET h/", ""},
        {"GET h/${SECRET}", ""},
        {"GET h/a\"b", ""},
        {"h/.*/*", ""},
    };
    struct aka_shortage *shortage = &snapshot->history.for_advice;

    (void)unused;
    take();
    *shortage = (struct aka_shortage){.began_us = 1,
                                      .stalled = 1,
                                      .cause = AKA_BOTTLENECK_ROUTE,
                                      .culprit.routes_running = 8};
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        snprintf(shortage->culprit.names[0][0], AKA_TEXT_SIZE, "%s",
                 cases[i][0]);
        assert_string_equal(aka_advice_of(snapshot).rule.text, cases[i][1]);
    }
}

static void vhosts_in_use_get_printable_unique_names(void **unused)
{
    (void)unused;
    CONFIGURE("main", "b\033[2J", "b\xff[2J", "");
    memset(state.vhosts[3].name, 'a', AKA_NAME_SIZE);
    take();
    assert_int_equal(snapshot->vhost_count, 4);
    assert_int_equal(strlen(snapshot->vhosts[1].name), AKA_NAME_SIZE - 1);
    assert_string_equal(snapshot->vhosts[2].name, "b?[2J");
    assert_string_equal(snapshot->vhosts[3].name, "b?[2J~3");
}

static void the_sentence_follows_the_pressure(void **unused)
{
    struct aka_pressure *pressure = pressure_of(1);

    (void)unused;
    assert_doing(AKA_ACTIVITY_READY, "No request");
    aka_count(&state, 0, AKA_COUNT_REQUESTS, 1);
    assert_doing(AKA_ACTIVITY_RESTING, "No newcomer has been seen");
    occupy(0, 8, 0);
    pressure->ticked_us = NOW_US;
    pressure->short_us = NOW_US;
    assert_doing(AKA_ACTIVITY_RECLAIMING, "a cautious 500 ms");
    state.learned[0].waits.timeout_us = 320 * AKA_MS;
    assert_doing(AKA_ACTIVITY_RECLAIMING, "the learned 320 ms");
    pressure->announce_ppm = AKA_PPM / 4;
    assert_doing(AKA_ACTIVITY_ANNOUNCING, "25% of responses");
    state.header->variant = AKA_VARIANT_SHIM;
    assert_doing(AKA_ACTIVITY_RECLAIMING, "Workers are short");
    pressure->delay_us = 2 * AKA_SECOND;
    assert_doing(AKA_ACTIVITY_SATURATED, "the verdict says why");
}

static void a_queue_is_a_shortage_only_with_no_worker_free(void **unused)
{
    (void)unused;
    aka_count(&state, 0, AKA_COUNT_REQUESTS, 1);
    seen.backlog = 4;
    occupy(0, 7, 0);
    assert_doing(AKA_ACTIVITY_RESTING, "\"verdict\": \"enough\"");
    occupy(0, 1, 0);
    assert_doing(AKA_ACTIVITY_SATURATED, "Requests wait, 4 of them");
}

/* As httpd's parent would, until `end_us`. */
static void record_stall(aka_us length_us, aka_us end_us)
{
    for (aka_us at_us = end_us - length_us; at_us <= end_us;
         at_us += 10 * AKA_SECOND) {
        aka_history_record(&state, &(struct aka_observation){.backlog = 3},
                           aka_top_read, at_us);
    }
    pressure_of(0)->served += 3;
}

static void a_severe_shortage_outlasts_a_passing_one(void **unused)
{
    (void)unused;
    occupy(0, 8, 0);
    record_stall(60 * AKA_SECOND, NOW_US - 300 * AKA_SECOND);
    pressure_of(0)->short_us = NOW_US - 20 * AKA_SECOND;
    aka_history_record(&state, &seen, aka_top_read, NOW_US - 20 * AKA_SECOND);
    take();
    assert_renders(
        aka_render_html,
        "5 min ago, for 60 s, requests waited 60 s or more because workers");
    assert_renders(aka_render_json, "\"shortage_age_ms\": 20000,");
    assert_int_equal(aka_day_peak(snapshot, AKA_PEAK_DELAY_MS), 60000);
}

/* Samples once a second, with all workers in one state. */
static void record_spell(enum aka_worker_state shown, aka_us waited_us,
                         aka_us from_us, aka_us until_us)
{
    struct aka_group group = aka_group_at(&state, 0);

    for (uint32_t i = 0; i < aka_group_used(&group); i++) {
        group.records[i].state = (uint8_t)shown;
    }
    for (aka_us at_us = from_us; at_us < until_us; at_us += AKA_SECOND) {
        pressure_of(0)->short_us = at_us;
        aka_history_record(&state,
                           &(struct aka_observation){.waited_us = waited_us},
                           aka_top_read, at_us);
    }
}

static void a_long_mild_shortage_does_not_take_the_blame(void **unused)
{
    const aka_us spike_us = NOW_US - 100 * AKA_SECOND;

    (void)unused;
    occupy(0, 0, 8);
    record_spell(AKA_WORKER_IDLE, 0, spike_us - 400 * AKA_SECOND, spike_us);
    record_spell(AKA_WORKER_SERVING, AKA_SECOND, spike_us,
                 spike_us + 4 * AKA_SECOND);
    record_spell(AKA_WORKER_IDLE, 0, spike_us + 4 * AKA_SECOND, NOW_US);
    take();
    assert_renders(
        aka_render_json,
        "97 s ago, for 4 s, requests waited up to 1 s because workers");
    assert_renders(aka_render_json,
                   "\"shortage_bottleneck\": \"idle_connections\"");
}

static void newcomers_to_an_emptied_pool_keep_the_cause(void **unused)
{
    struct aka_group group = aka_group_at(&state, 0);

    (void)unused;
    occupy(0, 0, 8);
    record_spell(AKA_WORKER_IDLE, 0, NOW_US - 12 * AKA_SECOND,
                 NOW_US - 11 * AKA_SECOND);
    for (uint32_t i = 2; i < aka_group_used(&group); i++) {
        group.records[i].claim = 0;
    }
    record_spell(AKA_WORKER_SERVING, 5 * AKA_SECOND, NOW_US - 10 * AKA_SECOND,
                 NOW_US - 8 * AKA_SECOND);
    take();
    assert_renders(aka_render_json,
                   "\"shortage_bottleneck\": \"idle_connections\"");
}

static void each_cause_has_its_own_warning_and_a_start_has_none(void **unused)
{
    const aka_us at_us = NOW_US - 55 * AKA_SECOND;

    (void)unused;
    occupy(0, 2, 0);
    record_spell(AKA_WORKER_SERVING, AKA_SECOND, at_us - 5 * AKA_SECOND, at_us);
    assert_false(aka_history_elect_warner(&state, at_us));
    occupy(0, 6, 0);
    record_spell(AKA_WORKER_SERVING, AKA_SECOND, at_us, at_us + 9 * AKA_SECOND);
    assert_true(aka_history_elect_warner(&state, at_us + 9 * AKA_SECOND));
    assert_false(aka_history_elect_warner(&state, at_us + 9 * AKA_SECOND));
    record_spell(AKA_WORKER_IDLE, AKA_SECOND, at_us + 9 * AKA_SECOND, NOW_US);
    assert_true(aka_history_elect_warner(&state, NOW_US));
}

static void advice_lasts_for_a_day_or_until_the_settings_change(void **unused)
{
    const aka_us day_us = AKA_DURATION_MAX;

    (void)unused;
    aka_count(&state, 0, AKA_COUNT_REQUESTS, 1);
    occupy(0, 8, 0);
    record_stall(10 * AKA_SECOND, NOW_US);
    aka_snapshot_take(snapshot, &state, AKA_VARIANT_MODULE, &seen,
                      NOW_US + day_us - aka_scale_step_us(AKA_SCALE_DAY));
    assert_int_equal(aka_advice_of(snapshot).verdict,
                     AKA_VERDICT_OFFLOAD_TRANSFERS);
    assert_int_equal(
        snapshot->history.periods[AKA_SCALE_DAY][0].peaks[AKA_PEAK_DELAY_MS],
        10000);
    aka_snapshot_take(snapshot, &state, AKA_VARIANT_MODULE, &seen,
                      NOW_US + day_us);
    assert_int_equal(aka_advice_of(snapshot).verdict, AKA_VERDICT_ENOUGH);
    assert_int_equal(aka_day_peak(snapshot, AKA_PEAK_DELAY_MS), 0);
    state.header->capacity = 16;
    take();
    assert_int_equal(aka_advice_of(snapshot).verdict, AKA_VERDICT_ENOUGH);
}

static void the_last_ten_incidents_are_kept(void **unused)
{
    (void)unused;
    occupy(0, 8, 0);
    for (aka_us ago_us = 480 * AKA_SECOND; ago_us > 0;
         ago_us -= 40 * AKA_SECOND) {
        record_stall(10 * AKA_SECOND, NOW_US - ago_us);
    }
    take();
    assert_int_equal(snapshot->history.incident_count, 10);
    for (unsigned i = 0; i < 10; i++) {
        const struct aka_shortage *each = &snapshot->history.incidents[i];

        assert_int_equal(snapshot->unix_time
                             - aka_shortage_time(snapshot, each),
                         50 + 40 * i);
        assert_int_equal(each->cause, AKA_BOTTLENECK_CLIENTS);
    }
}

static void more_workers_are_advised_only_if_they_help_and_fit(void **unused)
{
    static const struct {
        enum aka_gateway_status gateway;
        uint32_t fit;
        enum aka_verdict verdict;
        const char *words;
    } cases[] = {
        {AKA_GATEWAY_ON, 50, AKA_VERDICT_MORE_WORKERS, "to 11, which fits"},
        {AKA_GATEWAY_ON, 9, AKA_VERDICT_MORE_WORKERS, "to 9, which fits"},
        {AKA_GATEWAY_ON, 0, AKA_VERDICT_MORE_WORKERS, "if memory allows"},
        {AKA_GATEWAY_ON, 8, AKA_VERDICT_MORE_MEMORY, "would not fit"},
        {AKA_GATEWAY_OFF, 50, AKA_VERDICT_FASTER_REQUESTS, "not known"},
    };

    (void)unused;
    take();
    snapshot->history.for_advice =
        (struct aka_shortage){.began_us = 1,
                              .stalled = 1,
                              .waiting = 3,
                              .cause = AKA_BOTTLENECK_REQUESTS};
    snapshot->history.periods[AKA_SCALE_DAY][0].peaks[AKA_PEAK_CHILD_KB] = 1024;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        snapshot->history.gateway.status = cases[i].gateway;
        snapshot->history.memory.budget_bytes = cases[i].fit * AKA_MB;
        assert_int_equal(aka_advice_of(snapshot).verdict, cases[i].verdict);
        assert_renders(aka_render_json, cases[i].words);
    }
}

static void the_shim_tells_of_requests_that_it_cannot_read(void **unused)
{
    (void)unused;
    aka_count(&state, 0, AKA_COUNT_OPAQUE, 3);
    take();
    assert_renders(render_text, "whose TLS is not OpenSSL");
}

static void the_sentence_follows_the_settings(void **unused)
{
    (void)unused;
    aka_count(&state, 0, AKA_COUNT_REQUESTS, 200);
    aka_count(&state, 0, AKA_COUNT_WOULD_RECONNECT, 6);
    state.vhosts[0].policy = AKA_POLICY_KNEE;
    assert_doing(AKA_ACTIVITY_EXPIRING, "no shorter timeout yet");
    state.learned[0].knee.timeout_us = 450 * AKA_MS;
    assert_doing(AKA_ACTIVITY_EXPIRING, "after 450 ms instead of 5 s");
    state.vhosts[0].mode = AKA_MODE_OBSERVE;
    assert_doing(AKA_ACTIVITY_OBSERVING, "3% of requests (6) reconnect");
    state.vhosts[0].mode = AKA_MODE_OFF;
    assert_doing(AKA_ACTIVITY_OFF, "Adaptation is off");
    state.header->inactive = AKA_INACTIVE_EVENT_LOOP;
    assert_doing(AKA_ACTIVITY_INACTIVE, "event loop");
}

static void each_format_has_its_own_units(void **unused)
{
    (void)unused;
    CONFIGURE("main", "v");
    aka_count(&state, 1, AKA_COUNT_REQUESTS, 4);
    aka_count(&state, 1, AKA_COUNT_IDLE_US, 1500000);
    aka_histogram_add(&state.learned[1].gaps, 100 * AKA_MS, 3);
    take();
    assert_renders(aka_render_json, "\"timeout_ms\": 500,");
    assert_renders(aka_render_json, "\"idle_seconds_total\": 1.5,");
    assert_renders(aka_render_json,
                   "{\"from_ms\": 96, \"to_ms\": 104, \"count\": 3}");
    assert_renders(aka_render_prometheus, "\naka_timeout_seconds 0.5\n");
    assert_renders(aka_render_prometheus, "{vhost=\"v\",le=\"0.064\"} 0\n");
    assert_renders(aka_render_prometheus, "{vhost=\"v\",le=\"0.128\"} 3\n");
    assert_renders(aka_render_prometheus, "_sum{vhost=\"v\"} 0.3\n");
    assert_renders(aka_render_auto, "\nAdaptiveKeepAliveTimeoutMs: 500\n");
    assert_renders(aka_render_auto, "Vhost[0]IdleSecondsTotal: 1.5\n");
}

static void every_request_but_a_connections_first_is_a_reuse(void **unused)
{
    (void)unused;
    aka_count(&state, 0, AKA_COUNT_REQUESTS, 2000);
    aka_count(&state, 0, AKA_COUNT_CONNECTIONS, 500);
    take();
    assert_renders(render_text, " 1,500  75% of requests");
}

static void assert_all_printable(void)
{
    for (size_t i = 0; i < AKA_COUNT_OF(renderers); i++) {
        char *text = render(renderers[i]);
        const char *c = text;

        while (*c == '\n' || (*c >= ' ' && *c <= '~')) {
            c++;
        }
        assert_int_equal(*c, '\0');
        assert_true(c > text && c[-1] == '\n');
        free(text);
    }
}

static void a_host_without_state_says_so(void **unused)
{
    (void)unused;
    aka_snapshot_take(snapshot, NULL, AKA_VARIANT_MODULE, &seen, NOW_US);
    assert_renders(aka_render_prometheus, "\naka_active 0\n");
    assert_renders(aka_render_html, "could not set up its shared memory");
    assert_all_printable();
}

/* Garbage alone would read as Off and out of date, and be left unread. */
static void make_garbage_count(void)
{
    state.header->inactive = AKA_ACTIVE;
    state.vhosts[0].mode = AKA_MODE_ON;
    state.vhosts[1].mode = AKA_MODE_OBSERVE;
    pressure_of(0)->ticked_us = NOW_US;
    state.header->history.last.fields[0] = 1;
    state.header->history.last.fields[1] = NOW_US;
    seen.backlog = 1;
    for (unsigned i = 0; i < AKA_GATEWAY_ROWS; i++) {
        state.header->gateway.rows[i].published_us = NOW_US;
    }
    for (uint32_t i = 0; i < AKA_SCALE_STEPS; i++) {
        uint32_t step = (uint32_t)(NOW_US / aka_scale_step_us(0)) - i;

        state.header->history.points[0][step % AKA_SCALE_STEPS].step = step;
    }
}

static void garbage_gives_bounded_printable_reports(void **unused)
{
    static const unsigned char fills[] = {0xff, 0x7f, 0x80, 0x1b};
    unsigned char *bytes = (unsigned char *)state.header;
    const size_t size = aka_state_bytes(shape);
    uint64_t seed = 1;

    (void)unused;
    for (size_t round = 0; round < 24; round++) {
        for (size_t i = 0; i < size; i++) {
            bytes[i] = round < sizeof fills ? fills[round]
                                            : (unsigned char)unit_random(&seed);
        }
        make_garbage_count();
        take();
        assert_in_range(snapshot->vhosts[0].timeout_us, 0, AKA_DURATION_MAX);
        assert_in_range(snapshot->history.workers.announce_ppm, 0, AKA_PPM);
        assert_in_range(snapshot->history.workers.in_state[AKA_WORKER_IDLE], 0,
                        snapshot->history.workers.occupied);
        assert_all_printable();
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(groups_are_added_up_and_old_pressure_is_dropped),
        TEST(history_has_only_points_from_its_own_span),
        TEST(charts_fit_the_time_that_the_server_has_run),
        TEST(gateways_are_added_up_until_they_fall_silent),
        TEST(what_goes_direct_is_listed_once_and_the_rest_counted),
        TEST(a_flood_gets_a_rule_unless_its_route_is_unfit_for_one),
        TEST(each_cause_has_its_own_warning_and_a_start_has_none),
        TEST(vhosts_in_use_get_printable_unique_names),
        TEST(the_sentence_follows_the_pressure),
        TEST(a_queue_is_a_shortage_only_with_no_worker_free),
        TEST(a_severe_shortage_outlasts_a_passing_one),
        TEST(a_long_mild_shortage_does_not_take_the_blame),
        TEST(newcomers_to_an_emptied_pool_keep_the_cause),
        TEST(advice_lasts_for_a_day_or_until_the_settings_change),
        TEST(the_last_ten_incidents_are_kept),
        TEST(more_workers_are_advised_only_if_they_help_and_fit),
        TEST(the_shim_tells_of_requests_that_it_cannot_read),
        TEST(the_sentence_follows_the_settings),
        TEST(each_format_has_its_own_units),
        TEST(every_request_but_a_connections_first_is_a_reuse),
        TEST(a_host_without_state_says_so),
        TEST(garbage_gives_bounded_printable_reports),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
