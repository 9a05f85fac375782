/* SPDX-License-Identifier: Apache-2.0 */
/* Who is closed, how, and what is counted. */
#include "unit.h"

#include <string.h>

#define WORKERS 16U
#define CEILING_US (5 * AKA_SECOND)

static struct aka_settings settings;
static struct aka_state shared;
static struct aka_group group;
static struct aka_worker workers[WORKERS];
static struct aka_connection connections[WORKERS];

static void start(enum aka_setting which, const char *value)
{
    unit_state_free(&shared);
    settings = unit_settings(which, value);
    shared = unit_state(WORKERS, &settings, CEILING_US);
    group = aka_group_join(&shared, 1, WORKERS, 1, UNIT_EPOCH_US);
    for (unsigned i = 0; i < WORKERS; i++) {
        workers[i] = (struct aka_worker){0};
        aka_connection_open(&connections[i], &group, -1, NULL, &settings, 0);
        aka_connection_admit(&connections[i], UNIT_EPOCH_US);
    }
}

static enum aka_plan respond(unsigned which, unsigned traits)
{
    const struct aka_response response = {&settings,  0,    traits,
                                          CEILING_US, true, AKA_PLACE_WORKER};

    if (!workers[which].record) {
        aka_worker_take(&workers[which], &group, AKA_WORKER_SERVING);
        aka_connection_bind(&connections[which], &workers[which]);
    }
    return aka_connection_respond(&connections[which], &response,
                                  UNIT_EPOCH_US);
}

static uint64_t counted(enum aka_counter counter)
{
    return shared.vhosts->counters[counter];
}

static unsigned traits_of(const char *name, const char *value)
{
    return aka_header_traits(name, strlen(name), value, strlen(value), NULL);
}

static void headers_show_their_traits(void **state)
{
    (void)state;
    assert_int_equal(
        traits_of("User-Agent", "Mozilla/5.0 Chrome/120 Safari/537"),
        AKA_TRAIT_BROWSER_AGENT);
    assert_int_equal(traits_of("user-agent", "Gecko/20100101 Firefox/128.0"),
                     AKA_TRAIT_BROWSER_AGENT);
    assert_int_equal(traits_of("User-Agent", "Version/17 Safari/605"), 0);
    assert_int_equal(traits_of("User-Agent", "(iPhone) CriOS/120 Chrome/120"),
                     0);
    assert_int_equal(traits_of("User-Agent", "CChrome/"),
                     AKA_TRAIT_BROWSER_AGENT);
    assert_int_equal(traits_of("User-Agent", "Chrome"), 0);
    assert_int_equal(traits_of("User-Agent", "Firefox/1 PiPad"), 0);
    assert_int_equal(traits_of("Connection", "Upgrade,Keep-Alive"),
                     AKA_TRAIT_KEEP_ALIVE);
    assert_int_equal(traits_of("Connection", "not-keep-alive"), 0);
    assert_int_equal(traits_of("X-FORWARDED-FOR", ""), AKA_TRAIT_PROXIED);
    assert_int_equal(traits_of("Authorization", "NTLM TlRM"), AKA_TRAIT_STOCK);
    assert_int_equal(traits_of("WWW-Authenticate", "Basic realm=x, Negotiate"),
                     AKA_TRAIT_STOCK);
    assert_int_equal(traits_of("Authorization", "Basic bnRsbQ=="), 0);
    assert_int_equal(traits_of("Referer", "Chrome/1 keep-alive ntlm"),
                     AKA_TRAIT_PAGE);
}

static void auto_reclaims_browsers_only(void **state)
{
    (void)state;
    start(AKA_SETTING_POLICY, "auto");
    assert_int_equal(respond(0, UNIT_BROWSER), AKA_PLAN_ON_DEMAND);
    assert_int_equal(aka_connection_guaranteed_us(&connections[0]),
                     AKA_CAUTIOUS_US);
    assert_int_equal(respond(0, UNIT_BROWSER & ~AKA_TRAIT_SAFE_METHOD),
                     AKA_PLAN_STOCK);
    assert_int_equal(aka_connection_guaranteed_us(&connections[0]), CEILING_US);
    assert_int_equal(respond(0, UNIT_BROWSER), AKA_PLAN_ON_DEMAND);
    assert_int_equal(respond(1, UNIT_SCRIPT), AKA_PLAN_STOCK);
}

static void knee_spares_proxies_and_authentication_for_good(void **state)
{
    (void)state;
    start(AKA_SETTING_POLICY, "knee start=1s");
    assert_int_equal(respond(0, 0), AKA_PLAN_EXPIRE);
    assert_int_equal(respond(1, AKA_TRAIT_PROXIED), AKA_PLAN_STOCK);
    assert_int_equal(respond(2, AKA_TRAIT_STOCK), AKA_PLAN_STOCK);
    assert_int_equal(respond(1, UNIT_BROWSER), AKA_PLAN_STOCK);
    assert_int_equal(respond(2, UNIT_BROWSER), AKA_PLAN_STOCK);
    assert_int_equal(counted(AKA_COUNT_PROTECTED), 1);
    assert_int_equal(counted(AKA_COUNT_LEFT_ALONE), 1);
    assert_int_equal(counted(AKA_COUNT_CONNECTIONS), 3);
    assert_int_equal(counted(AKA_COUNT_REQUESTS), 5);
}

static void the_record_follows_the_connection(void **state)
{
    (void)state;
    start(AKA_SETTING_POLICY, "auto");
    respond(0, UNIT_BROWSER);
    assert_int_equal(workers[0].record->state, AKA_WORKER_SERVING);
    aka_connection_wait(&connections[0], UNIT_AT(0));
    assert_int_equal(workers[0].record->state, AKA_WORKER_IDLE);

    aka_connection_bind(&connections[0], NULL);
    aka_connection_bind(&connections[1], &workers[0]);
    aka_connection_wait(&connections[1], UNIT_AT(0));
    aka_connection_settle(&connections[0], AKA_END_CLIENT, UNIT_AT(1));
    assert_int_equal(workers[0].record->state, AKA_WORKER_SILENT);
    assert_int_equal(aka_connection_due_us(&connections[1]), AKA_NEVER);
    aka_connection_settle(&connections[1], AKA_END_CLIENT, UNIT_AT(1));
    assert_int_equal(workers[0].record->state, AKA_WORKER_CLOSING);
    assert_int_equal(counted(AKA_COUNT_CLOSED_EARLY), 0);
}

static void the_header_names_no_time_that_may_not_be_kept(void **state)
{
    (void)state;
    start(AKA_SETTING_POLICY, "knee start=2500ms");
    respond(0, UNIT_BROWSER);
    assert_int_equal(aka_connection_advertised_us(connections, UNIT_AT(0)),
                     2 * AKA_SECOND);

    start(AKA_SETTING_POLICY, "auto");
    respond(0, UNIT_BROWSER);
    respond(1, UNIT_SCRIPT);
    assert_int_equal(aka_connection_advertised_us(connections, UNIT_AT(0)),
                     AKA_NEVER);
    group.head->pressure.short_us = UNIT_AT(0);
    assert_int_equal(aka_connection_advertised_us(connections, UNIT_AT(0)), 0);
    assert_int_equal(aka_connection_advertised_us(connections, UNIT_AT(60000)),
                     AKA_NEVER);
    assert_int_equal(aka_connection_advertised_us(&connections[1], UNIT_AT(0)),
                     AKA_NEVER);
}

static void wait_for(unsigned which, enum aka_ending ending, aka_us from_us,
                     aka_us to_us)
{
    respond(which, UNIT_BROWSER);
    aka_connection_wait(&connections[which], UNIT_EPOCH_US + from_us);
    aka_connection_settle(&connections[which], ending, UNIT_EPOCH_US + to_us);
}

static void observe_changes_nothing_and_estimates(void **state)
{
    (void)state;
    start(AKA_SETTING_MODE, "observe");
    group.head->pressure.announce_ppm = AKA_PPM;
    wait_for(0, AKA_END_REQUEST, 0, AKA_SECOND);
    assert_int_equal(connections[0].plan, AKA_PLAN_STOCK);
    assert_int_equal(counted(AKA_COUNT_WOULD_RECONNECT), 0);

    group.head->pressure.short_us = UNIT_AT(1900);
    wait_for(0, AKA_END_REQUEST, AKA_SECOND, 2 * AKA_SECOND);
    wait_for(1, AKA_END_REQUEST, 1800 * AKA_MS, 2 * AKA_SECOND);
    assert_int_equal(counted(AKA_COUNT_WOULD_RECONNECT), 1);
    assert_int_equal(counted(AKA_COUNT_IDLE_US), 2200 * AKA_MS);
}

static void off_counts_nothing(void **state)
{
    (void)state;
    start(AKA_SETTING_MODE, "off");
    wait_for(0, AKA_END_REQUEST, 0, AKA_SECOND);
    for (unsigned counter = 0; counter < AKA_COUNTERS; counter++) {
        assert_int_equal(counted((enum aka_counter)counter), 0);
    }
}

static void a_download_postpones_the_timeout_and_the_gap(void **state)
{
    struct aka_connection *connection = &connections[0];

    (void)state;
    start(AKA_SETTING_POLICY, "auto");
    respond(0, UNIT_BROWSER);
    aka_connection_wait(connection, UNIT_EPOCH_US);
    aka_connection_postpone(connection, UNIT_EPOCH_US + AKA_SECOND);
    assert_int_equal(aka_connection_due_us(connection),
                     UNIT_EPOCH_US + 1500 * AKA_MS);
    aka_connection_settle(connection, AKA_END_REQUEST,
                          UNIT_EPOCH_US + 1100 * AKA_MS);
    assert_int_equal(shared.learned->gaps.bins[aka_bin_of(100 * AKA_MS)], 1);
}

static void a_restart_keeps_knee_unless_its_options_change(void **state)
{
    struct aka_settings changed =
        unit_settings(AKA_SETTING_POLICY, "knee start=2s");

    (void)state;
    start(AKA_SETTING_POLICY, "knee start=1s");
    respond(0, UNIT_BROWSER);
    shared.learned->knee.timeout_us = 300 * AKA_MS;
    unit_configure(&shared, &settings, CEILING_US);
    assert_int_equal(aka_vhost_reported_us(&shared, 0), 300 * AKA_MS);
    unit_configure(&shared, &changed, CEILING_US);
    assert_int_equal(aka_vhost_reported_us(&shared, 0), 2 * AKA_SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(headers_show_their_traits),
        cmocka_unit_test(auto_reclaims_browsers_only),
        cmocka_unit_test(knee_spares_proxies_and_authentication_for_good),
        cmocka_unit_test(the_record_follows_the_connection),
        cmocka_unit_test(the_header_names_no_time_that_may_not_be_kept),
        cmocka_unit_test(observe_changes_nothing_and_estimates),
        cmocka_unit_test(off_counts_nothing),
        cmocka_unit_test(a_download_postpones_the_timeout_and_the_gap),
        cmocka_unit_test(a_restart_keeps_knee_unless_its_options_change),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
