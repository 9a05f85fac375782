/* SPDX-License-Identifier: Apache-2.0 */
/* Which responses say Connection: close. */
#include "unit.h"

#include <string.h>

#include "state/offer.h"

#define WORKERS 16U

/* Of those, with a stock timeout of five seconds. */
#define PROTECTED_LIMIT 14U

#define BUSY_HOST 200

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

static void note_brief_waits(unsigned which, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        aka_peer_note_wait(&server.state.header->peers,
                           connections[which].peer_key, 0, UNIT_AT(0));
    }
}

static void connect_never_idle(unsigned which)
{
    connect_from(which, BUSY_HOST);
    note_brief_waits(which, 500);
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

static void nor_take_the_last_worker_unless_another_is_on_offer(void **state)
{
    (void)state;
    for (unsigned i = 1; i < WORKERS; i++) {
        assert_false(closes(i, i % 2 ? AKA_TRAIT_STOCK : UNIT_BROWSER, 0));
    }
    assert_true(closes(0, UNIT_SCRIPT, 0));
    aka_offer_make(&workers[2],
                   &(struct aka_offer_terms){.kind = AKA_OFFER_CLOSE,
                                             .expires_us = UNIT_AT(1000)});
    assert_false(closes(0, UNIT_SCRIPT, 100));
}

static void a_form_counts_as_protected_until_the_next_request(void **state)
{
    (void)state;
    closes(0, UNIT_BROWSER & ~AKA_TRAIT_SAFE_METHOD, 0);
    assert_true(workers[0].record->is_protected);
    closes(0, UNIT_BROWSER, 100);
    assert_false(workers[0].record->is_protected);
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

static void nor_in_a_burst_which_still_has_to_keep_the_limit(void **state)
{
    (void)state;
    pressure->announce_ppm = AKA_PPM;
    for (unsigned i = 0; i <= PROTECTED_LIMIT; i++) {
        connect_from(i, BUSY_HOST);
        note_brief_waits(i, 4);
        assert_int_equal(closes(i, UNIT_SCRIPT, 0), i == PROTECTED_LIMIT);
    }
}

static void one_that_keeps_coming_back_is_kept_to_see_its_pace(void **state)
{
    unsigned closed = 0;

    (void)state;
    pressure->announce_ppm = AKA_PPM;
    do {
        connect_from(0, BUSY_HOST);
    } while (closes(0, UNIT_SCRIPT, 0) && ++closed < 1000);
    assert_in_range(closed, 10, 30);
}

static bool closes_on_a_slow_client(unsigned arrivals, aka_us setup_ms,
                                    aka_us wait_ms)
{
    for (unsigned i = 0; i < arrivals; i++) {
        connect_from(0, BUSY_HOST);
        aka_peer_note_wait(&server.state.header->peers, connections[0].peer_key,
                           wait_ms * AKA_MS, UNIT_AT(0));
    }
    aka_connection_set_up(&connections[0], UNIT_AT(setup_ms));
    return closes(0, UNIT_SCRIPT, setup_ms);
}

static void and_stays_if_its_waits_are_as_long_as_a_handshake(void **state)
{
    (void)state;
    pressure->announce_ppm = AKA_PPM;
    assert_true(closes_on_a_slow_client(5, 100, 100));
    assert_false(closes_on_a_slow_client(25, 100, 100));
}

/* A client that is short of CPU, and busy with its other handshakes. */
static void or_as_a_few_however_slow_those_are(void **state)
{
    (void)state;
    pressure->announce_ppm = AKA_PPM;
    assert_false(closes_on_a_slow_client(25, 400, 1000));
    assert_true(closes_on_a_slow_client(25, 100, 1000));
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

static void but_one_is_rotated_for_each_newcomer_who_waits_long(void **state)
{
    const struct aka_load load = {
        .capacity = WORKERS, .occupied = WORKERS, .waiting = 2};
    unsigned rotated = 0;

    (void)state;
    for (unsigned i = 0; i < WORKERS; i++) {
        connect_never_idle(i);
    }
    aka_pressure_update(pressure, &load, AKA_CAUTIOUS_US, AKA_TICK_US,
                        UNIT_AT(0));
    aka_pressure_update(pressure, &load, AKA_CAUTIOUS_US, AKA_TICK_US,
                        UNIT_AT(100));
    assert_false(closes(0, UNIT_SCRIPT, 100));
    aka_pressure_update(pressure, &load, AKA_CAUTIOUS_US, AKA_TICK_US,
                        UNIT_AT(400));
    for (unsigned i = 1; i < WORKERS; i++) {
        rotated += closes(i, UNIT_SCRIPT, 400);
    }
    assert_int_equal(rotated, 2);
}

static void and_only_after_it_has_had_a_turn(void **state)
{
    (void)state;
    connect_never_idle(0);
    pressure->rotations = 1;
    assert_false(closes(0, UNIT_SCRIPT, 10));
    assert_true(closes(0, UNIT_SCRIPT, 60));
}

static void a_balancer_is_kept_off_the_last_worker_however_busy(void **state)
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
            i + 1 < WORKERS ? AKA_PLAN_STOCK : AKA_PLAN_ANNOUNCE);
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
        TEST(nor_take_the_last_worker_unless_another_is_on_offer),
        TEST(a_form_counts_as_protected_until_the_next_request),
        TEST(pressure_reaches_all_but_authenticated_connections),
        TEST(a_close_is_not_worth_it_after_a_very_short_gap),
        TEST(nor_in_a_burst_which_still_has_to_keep_the_limit),
        TEST(one_that_keeps_coming_back_is_kept_to_see_its_pace),
        TEST(and_stays_if_its_waits_are_as_long_as_a_handshake),
        TEST(or_as_a_few_however_slow_those_are),
        TEST(those_that_never_idle_may_have_every_worker),
        TEST(but_one_is_rotated_for_each_newcomer_who_waits_long),
        TEST(and_only_after_it_has_had_a_turn),
        TEST(a_balancer_is_kept_off_the_last_worker_however_busy),
        TEST(a_full_event_child_closes_on_those_it_cannot_reclaim),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
