/* SPDX-License-Identifier: Apache-2.0 */
/* A sharing child's held connections and their watchdog, with the test as the
 * child's one thread. */
#include "module/fakes.h"

#include <string.h>

#include "prefork/share.h"

#define COUNT 8U

#define FILE_HEAD "GET /a.png HTTP/1.1\r\n\r\n"
#define PAGE_HEAD "GET / HTTP/1.1\r\n\r\n"

static struct fake_conn fakes[COUNT];

static void hold(struct fake_conn *fake)
{
    fake_open(fake, UNIT_BROWSER, AKA_ROOM_GUEST);
    aka_idle_add(aka_held_set(), &fake->conn.core);
    aka_held_add(&fake->conn);
}

static int start(void **state)
{
    (void)state;
    for (unsigned i = 0; i < COUNT; i++) {
        hold(&fakes[i]);
    }
    return 0;
}

static int stop(void **state)
{
    (void)state;
    aka_held_enter();
    for (unsigned i = 0; i < COUNT; i++) {
        if (!fakes[i].is_released) {
            aka_held_close(&fakes[i].conn, true);
        }
        close(fakes[i].pair.client);
    }
    return (int)aka_held_count();
}

static void ask(const struct fake_conn *fake, const char *head)
{
    assert_int_equal(write(fake->pair.client, head, strlen(head)),
                     strlen(head));
    assert_true(loopback_is_readable(fake->pair.server, UNIT_PATIENCE_MS));
}

static void a_quick_request_is_the_only_one_fit_to_be_a_guest(void **state)
{
    (void)state;
    aka_quick_learn(&fake_server.group,
                    aka_quick_key_of_head(FILE_HEAD, strlen(FILE_HEAD)), true,
                    0);
    ask(&fakes[0], PAGE_HEAD);
    ask(&fakes[1], FILE_HEAD);
    aka_held_collect(0);
    assert_ptr_equal(aka_held_next(true), &fakes[1]);
    aka_held_take(&fakes[1].conn);
    assert_null(aka_held_next(true));
    assert_ptr_equal(aka_held_next(false), &fakes[0]);
}

static void a_stray_blank_line_is_no_request(void **state)
{
    (void)state;
    ask(&fakes[0], "\r\n");
    aka_held_collect(0);
    assert_null(aka_held_next(false));
    ask(&fakes[0], PAGE_HEAD);
    aka_held_collect(0);
    assert_ptr_equal(aka_held_next(false), &fakes[0]);
}

static void a_client_that_has_left_is_closed(void **state)
{
    (void)state;
    shutdown(fakes[0].pair.client, SHUT_WR);
    assert_true(loopback_is_readable(aka_held_fd(), UNIT_PATIENCE_MS));
    aka_held_collect(0);
    assert_true(fakes[0].is_released);
    assert_int_equal(aka_held_count(), COUNT - 1);
}

static void a_slow_request_makes_the_watchdog_let_all_go(void **state)
{
    uint64_t resends = fake_counted(AKA_COUNT_RESENDS);

    (void)state;
    ask(&fakes[0], PAGE_HEAD);
    aka_held_collect(0);
    ask(&fakes[1], PAGE_HEAD);
    aka_held_leave();
    for (unsigned i = 0; i < COUNT; i++) {
        assert_true(loopback_ends(fakes[i].pair.client));
    }
    aka_held_enter();
    assert_null(aka_held_next(false));
    assert_int_equal(aka_held_count(), 0);
    assert_int_equal(fake_counted(AKA_COUNT_RESENDS) - resends, 2);
}

static void but_not_the_owner_nor_one_that_is_downloading(void **state)
{
    (void)state;
    aka_held_set_owner(&fakes[0].conn);
    loopback_fill(fakes[1].pair.server);
    aka_held_leave();
    for (unsigned i = 2; i < COUNT; i++) {
        assert_true(loopback_ends(fakes[i].pair.client));
    }
    aka_held_enter();
    aka_held_set_owner(NULL);
    assert_false(fakes[0].is_released || fakes[1].is_released);
}

/* A request that was run although its connection was shut would run twice. */
static void serve_all(void)
{
    struct aka_conn *conn;

    aka_held_collect(0);
    while ((conn = aka_held_next(false))) {
        const struct fake_conn *fake = (struct fake_conn *)conn;

        aka_held_take(conn);
        loopback_read(fake->pair.server, strlen(PAGE_HEAD));
        assert_int_equal(send(fake->pair.server, "x", 1, MSG_NOSIGNAL), 1);
        loopback_read(fake->pair.client, 1);
        unit_answer(&conn->core, UNIT_BROWSER, AKA_ROOM_GUEST, aka_now_us());
        aka_idle_add(aka_held_set(), &conn->core);
        aka_held_add(conn);
    }
}

/* The child comes back at about the time that the watchdog acts. */
static void a_request_is_either_served_or_let_go(void **state)
{
    (void)state;
    fake_server.group.head->durations.slow_us = AKA_SLOW_MIN_US;
    for (int busy_ms = 70; busy_ms <= 140; busy_ms += 10) {
        uint64_t ended =
            fake_counted(AKA_COUNT_RESENDS) + fake_counted(AKA_COUNT_REQUESTS);

        for (unsigned i = 0; i < COUNT; i++) {
            ask(&fakes[i], PAGE_HEAD);
        }
        aka_held_leave();
        poll(NULL, 0, busy_ms);
        aka_held_enter();
        serve_all();
        assert_int_equal(fake_counted(AKA_COUNT_RESENDS)
                             + fake_counted(AKA_COUNT_REQUESTS),
                         ended + COUNT);
        for (unsigned i = 0; i < COUNT; i++) {
            if (fakes[i].is_released) {
                close(fakes[i].pair.client);
                hold(&fakes[i]);
            }
        }
    }
}

static int start_child(void **state)
{
    (void)state;
    fake_start_child(1, "auto");
    return aka_held_equip(NULL);
}

static int stop_child(void **state)
{
    (void)state;
    fake_stop_child();
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_quick_request_is_the_only_one_fit_to_be_a_guest),
        TEST(a_stray_blank_line_is_no_request),
        TEST(a_client_that_has_left_is_closed),
        TEST(a_slow_request_makes_the_watchdog_let_all_go),
        TEST(but_not_the_owner_nor_one_that_is_downloading),
        TEST(a_request_is_either_served_or_let_go),
    };

    return cmocka_run_group_tests(tests, start_child, stop_child);
}
