/* SPDX-License-Identifier: Apache-2.0 */
/* Which responses say Connection: close. */
#include "unit.h"

#include <string.h>

#include "policy/announce.h"

#define WORKERS 16U

#define PROTECTED_LIMIT 14U

static struct unit_server server;
static struct aka_pressure *pressure;
static struct aka_worker workers[WORKERS];
static struct aka_connection connections[WORKERS];

static int start(void **state)
{
    (void)state;
    unit_start(&server, WORKERS, AKA_SETTING_POLICY, "auto");
    pressure = &server.group.head->pressure;
    memset(workers, 0, sizeof workers);
    return 0;
}

static void connect_from(unsigned which, uint8_t host)
{
    unit_open(&connections[which], &server, -1, host, UNIT_AT(0));
    aka_worker_take(&workers[which], &server.group, AKA_WORKER_SERVING);
    aka_connection_bind(&connections[which], &workers[which]);
}

static bool closes_in(enum aka_place place, unsigned which, unsigned traits,
                      aka_us at_ms)
{
    if (!workers[which].record) {
        connect_from(which, (uint8_t)which);
    }
    return unit_answer(&connections[which], traits, place, UNIT_AT(at_ms))
           == AKA_PLAN_ANNOUNCE;
}

static bool closes(unsigned which, unsigned traits, aka_us at_ms)
{
    return closes_in(AKA_PLACE_WORKER, which, traits, at_ms);
}

static void connect_never_idle(unsigned which)
{
    connect_from(which, (uint8_t)which);
    connections[which].responses = AKA_NONSTOP_WAITS;
    connections[which].answered_us = UNIT_AT(0);
}

static void protected_connections_cannot_fill_the_group(void **state)
{
    (void)state;
    for (unsigned i = 0; i < PROTECTED_LIMIT; i++) {
        assert_false(closes(i, AKA_TRAIT_PROXIED, 0));
    }
    assert_true(closes(PROTECTED_LIMIT, UNIT_SCRIPT, 0));
    assert_false(closes(0, UNIT_SCRIPT, 100));
    assert_int_equal(server.state.vhosts->counters[AKA_COUNT_CLOSED_ANNOUNCED],
                     1);

    aka_worker_release(&workers[0]);
    assert_false(closes(PROTECTED_LIMIT, UNIT_SCRIPT, 100));
}

static void a_form_counts_as_protected_until_the_next_request(void **state)
{
    (void)state;
    closes(0, UNIT_BROWSER & ~AKA_TRAIT_SAFE_METHOD, 0);
    assert_int_not_equal(workers[0].record->quota, AKA_QUOTA_NONE);
    closes(0, UNIT_BROWSER, 100);
    assert_int_equal(workers[0].record->quota, AKA_QUOTA_NONE);
}

static void pressure_reaches_all_but_authenticated_connections(void **state)
{
    (void)state;
    pressure->announce_ppm = AKA_PPM;
    assert_true(closes(0, UNIT_BROWSER, 0));
    assert_true(closes(1, AKA_TRAIT_PROXIED, 0));
    assert_false(closes(2, AKA_TRAIT_STOCK, 0));
}

static void a_close_is_not_worth_it_after_a_very_short_gap(void **state)
{
    (void)state;
    closes(0, UNIT_BROWSER, 0);
    pressure->announce_ppm = AKA_PPM;
    assert_false(closes(0, UNIT_BROWSER, 5));
    assert_true(closes(0, UNIT_BROWSER, 100));
}

static void those_that_never_idle_may_have_every_worker(void **state)
{
    (void)state;
    pressure->announce_ppm = AKA_PPM;
    for (unsigned i = 0; i < WORKERS; i++) {
        connect_never_idle(i);
        assert_false(closes(i, UNIT_SCRIPT, 0));
    }
}

static void but_each_has_only_a_turn_while_others_wait(void **state)
{
    (void)state;
    connect_never_idle(0);
    connect_never_idle(1);
    pressure->delay_us = AKA_SECOND;
    assert_false(closes(0, UNIT_SCRIPT, 100));
    assert_true(closes(0, UNIT_SCRIPT, 500));
    pressure->is_flooded = true;
    assert_false(closes(1, UNIT_SCRIPT, 1000));
}

static void only_as_many_turns_end_as_there_are_clients_who_wait(void **state)
{
    unsigned ended = 0;

    (void)state;
    pressure->delay_us = AKA_SECOND;
    pressure->waiting = 4;
    for (unsigned i = 0; i < WORKERS; i++) {
        connect_never_idle(i);
        ended += closes(i, UNIT_SCRIPT, 1000 + 25 * i);
    }
    assert_int_equal(ended, 4);
}

static void a_client_that_is_busy_with_handshakes_is_not_pausing(void **state)
{
    const struct aka_candidate candidate = {.waits = AKA_NONSTOP_WAITS,
                                            .waited_us = AKA_NONSTOP_WAITS
                                                         * (250 * AKA_MS)};
    const struct aka_load full = {.capacity = WORKERS, .occupied = WORKERS};

    (void)state;
    pressure->short_us = pressure->paused_us = UNIT_AT(0);
    pressure->idle_us = 250 * AKA_MS;
    pressure->setup_us = 5 * AKA_MS;
    aka_announce_steer(pressure, &full, AKA_TICK_US, UNIT_AT(0));
    assert_true(pressure->lacks_room);
    assert_int_equal(aka_announce_quota(pressure, &candidate),
                     AKA_QUOTA_PAUSING);

    pressure->setup_us = 150 * AKA_MS;
    aka_announce_steer(pressure, &full, AKA_TICK_US, UNIT_AT(0));
    assert_false(pressure->lacks_room);
    assert_int_equal(aka_announce_quota(pressure, &candidate), AKA_QUOTA_NONE);
}

static void a_balancer_gets_half_the_workers_however_busy(void **state)
{
    const struct aka_response response = {.settings = &server.settings,
                                          .traits = AKA_TRAIT_PROXIED,
                                          .ceiling_us = 120 * AKA_SECOND,
                                          .keeps_alive = true};

    (void)state;
    for (unsigned i = 0; i < WORKERS; i++) {
        connect_never_idle(i);
        assert_int_equal(
            aka_connection_respond(&connections[i], &response, UNIT_AT(0)),
            i < WORKERS / 2 ? AKA_PLAN_STOCK : AKA_PLAN_ANNOUNCE);
    }
}

static void a_full_event_child_closes_on_those_it_cannot_reclaim(void **state)
{
    (void)state;
    pressure->announce_ppm = AKA_PPM;
    assert_false(closes_in(AKA_PLACE_ANY, 0, UNIT_SCRIPT, 0));
    assert_true(closes_in(AKA_PLACE_FULL, 1, UNIT_SCRIPT, 0));
    assert_false(closes_in(AKA_PLACE_FULL, 2, UNIT_BROWSER, 0));
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(protected_connections_cannot_fill_the_group),
        TEST(a_form_counts_as_protected_until_the_next_request),
        TEST(pressure_reaches_all_but_authenticated_connections),
        TEST(a_close_is_not_worth_it_after_a_very_short_gap),
        TEST(those_that_never_idle_may_have_every_worker),
        TEST(but_each_has_only_a_turn_while_others_wait),
        TEST(only_as_many_turns_end_as_there_are_clients_who_wait),
        TEST(a_client_that_is_busy_with_handshakes_is_not_pausing),
        TEST(a_balancer_gets_half_the_workers_however_busy),
        TEST(a_full_event_child_closes_on_those_it_cannot_reclaim),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
