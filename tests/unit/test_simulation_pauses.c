/* SPDX-License-Identifier: Apache-2.0 */
/* Readers whose connections a gateway keeps for what it has promised. The loop
 * is closed: a pause is seen only if the promise has outlasted it. */
#include "unit.h"

#include <string.h>

#include "aka/heap.h"
#include "aka/policy/client.h"
#include "aka/runtime/connection.h"
#include "aka/runtime/promise.h"

#define LEAST_US UNIT_CEILING_US
#define MOST_US (120 * AKA_SECOND)
#define MINUTE (60 * AKA_SECOND)
#define READERS_MAX 4000U

/* The chance that a page is a reader's last. Another reader then comes. */
#define LEAVING 0.2

struct reader {
    struct aka_heap_node deadline;
    struct aka_connection connection;
    bool is_connected;
    bool has_left;
    bool is_pausing;
    aka_us click_us;
    aka_us promised_until_us;
};

static struct {
    struct aka_heap_node *deadlines;
    struct reader readers[READERS_MAX];
    uint64_t seed;
    aka_us now_us;
    unsigned traits;
    unsigned allowance;
    unsigned held;
    struct aka_pauses pauses;

    /* Of the last call of read_for(). */
    unsigned most_held;
    unsigned clicks;
    unsigned reconnects;
    aka_us shortest_us;
    aka_us longest_us;
} site;

static struct unit_server server;

static const struct aka_address peer = {{0x20, 0x01, 0x0d, 0xb8, [15] = 1}};

static void open_site(unsigned readers, unsigned allowance)
{
    unit_start(&server, 1, AKA_SETTING_MODE, "On");
    memset(&site, 0, sizeof site);
    site.now_us = UNIT_EPOCH_US;
    site.seed = 1;
    site.allowance = allowance;
    for (unsigned i = 0; i < readers; i++) {
        site.readers[i].has_left = true;
        site.readers[i].click_us = site.now_us + i * MINUTE / readers;
        aka_timer_set(&site.deadlines, &site.readers[i].deadline,
                      site.readers[i].click_us);
    }
}

static aka_us promise_us(uint64_t number)
{
    return aka_promise_us(
        &server.state, &(struct aka_promise_case){
                           .settings = &server.settings,
                           .least_us = LEAST_US,
                           .traits = site.traits,
                           .peer = &peer,
                           .spare_us = aka_pauses_spare_us(
                               &site.pauses, site.held,
                               (double)site.held / site.allowance, site.now_us),
                           .number = number});
}

/* What most responses promise. The wait with this number is not left longer. */
static aka_us usual_us(void)
{
    return promise_us(1);
}

static void wake_by(struct reader *reader, aka_us due_us)
{
    aka_timer_set(&site.deadlines, &reader->deadline,
                  aka_min(reader->click_us, due_us));
}

static void load_page(struct reader *reader, double median_s, double spread)
{
    aka_us promised_us;

    site.clicks += !reader->has_left;
    site.reconnects += !reader->has_left && !reader->is_connected;
    if (!reader->is_connected) {
        aka_connection_open(&reader->connection, &server.group, -1, NULL,
                            &server.settings, 0);
        reader->is_connected = true;
        site.held++;
    }
    aka_connection_settle(&reader->connection, AKA_END_REQUEST, site.now_us);
    promised_us = promise_us((uint64_t)site.now_us);
    assert_in_range(promised_us, LEAST_US, MOST_US);
    aka_connection_respond(&reader->connection,
                           &(struct aka_response){.settings = &server.settings,
                                                  .traits = site.traits,
                                                  .ceiling_us = LEAST_US,
                                                  .keeps_alive = true,
                                                  .place = AKA_PLACE_GATEWAY},
                           site.now_us);
    aka_connection_wait(&reader->connection, site.now_us);
    reader->has_left = unit_uniform(&site.seed) < LEAVING;
    reader->click_us =
        site.now_us
        + (reader->has_left
               ? MOST_US + AKA_SECOND
               : (aka_us)(unit_lognormal(&site.seed, median_s, spread)
                          * AKA_SECOND));
    reader->promised_until_us = site.now_us + promised_us;
    wake_by(reader, site.now_us + LEAST_US);
}

static void take_turn(struct reader *reader, double median_s, double spread)
{
    bool was_pausing = reader->is_pausing;

    reader->is_pausing = false;
    if (was_pausing) {
        aka_pauses_end(&site.pauses);
    }
    if (site.now_us == reader->click_us) {
        load_page(reader, median_s, spread);
    }
    else if (!was_pausing) {
        reader->is_pausing = true;
        aka_pauses_begin(&site.pauses, site.now_us);
        wake_by(reader, reader->promised_until_us);
    }
    else {
        aka_connection_settle(&reader->connection, AKA_END_TIMEOUT,
                              site.now_us);
        reader->is_connected = false;
        site.held--;
        wake_by(reader, AKA_NEVER);
    }
}

static void read_for(aka_us duration_us, double median_s, double spread)
{
    aka_us until_us = site.now_us + duration_us;

    site.most_held = site.clicks = site.reconnects = 0;
    site.shortest_us = AKA_NEVER;
    site.longest_us = 0;
    while (site.now_us < until_us) {
        struct reader *reader = (struct reader *)site.deadlines;

        site.now_us = reader->deadline.key;
        take_turn(reader, median_s, spread);
        site.most_held = (unsigned)aka_max(site.most_held, site.held);
        site.shortest_us = aka_min(site.shortest_us, usual_us());
        site.longest_us = aka_max(site.longest_us, usual_us());
    }
}

static void assert_timeouts_within(aka_us low_s, aka_us high_s)
{
    assert_in_range(site.shortest_us / AKA_SECOND, low_s, high_s);
    assert_in_range(site.longest_us / AKA_SECOND, low_s, high_s);
}

static void it_starts_long_and_stays_so_for_long_pauses(void **state)
{
    (void)state;
    for (unsigned readers = 20; readers <= 2000; readers *= 10) {
        open_site(readers, UINT32_MAX);
        read_for(60 * MINUTE, 20, 1);
        assert_timeouts_within(100, 120);
        assert_true(site.reconnects < site.clicks / 15);
    }
}

static void it_settles_and_follows_the_pauses_both_ways(void **state)
{
    (void)state;
    for (unsigned readers = 100; readers <= 3000; readers *= 30) {
        open_site(readers, UINT32_MAX);
        for (int round = 0; round < 2; round++) {
            read_for(30 * MINUTE, 8, 0.15);
            read_for(30 * MINUTE, 8, 0.15);
            assert_timeouts_within(18, 26);
            assert_int_equal(site.reconnects, 0);

            /* No pause ends within the timeout now. */
            read_for(20 * MINUTE, 45, 0.1);
            read_for(30 * MINUTE, 45, 0.1);
            assert_timeouts_within(90, 120);
            assert_int_equal(site.reconnects, 0);
        }
    }
}

static void with_no_late_reuse_it_falls_to_keep_alive_timeout(void **state)
{
    (void)state;
    open_site(1000, UINT32_MAX);
    read_for(30 * MINUTE, 1, 0.2);
    assert_int_equal(usual_us(), LEAST_US);

    /* But a balancer would lose the request that crossed our close. */
    site.traits = AKA_TRAIT_PROXIED;
    assert_int_equal(usual_us(), MOST_US);
}

static void it_shrinks_to_fit_the_allowance_and_grows_again(void **state)
{
    (void)state;
    open_site(READERS_MAX, READERS_MAX / 3);
    /* The first promises were made before the crowd showed. While they last,
     * the gateway has to announce closes, which is not simulated. */
    read_for(10 * MINUTE, 20, 1);
    read_for(30 * MINUTE, 20, 1);
    assert_true(site.most_held < site.allowance * 3 / 4);
    assert_true(site.most_held > site.allowance / 2);
    assert_timeouts_within(8, 14);
    assert_int_equal(aka_vhost_reported_promise_us(&server.state, 0),
                     usual_us());

    site.allowance *= 20;
    read_for(15 * MINUTE, 20, 1);
    assert_true(usual_us() >= 100 * AKA_SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_starts_long_and_stays_so_for_long_pauses),
        cmocka_unit_test(it_settles_and_follows_the_pauses_both_ways),
        cmocka_unit_test(with_no_late_reuse_it_falls_to_keep_alive_timeout),
        cmocka_unit_test(it_shrinks_to_fit_the_allowance_and_grows_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
