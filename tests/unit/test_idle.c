/* SPDX-License-Identifier: Apache-2.0 */
/* The set of idle connections. */
#include "unit.h"

#include <string.h>

#include "aka/runtime/idle.h"

#define COUNT 4U

static struct unit_server server;
static struct aka_idle_set set;
static struct aka_connection connections[COUNT];
static bool is_sending[COUNT];

static int start(void **state)
{
    (void)state;
    unit_start(&server, 1, AKA_SETTING_POLICY, "auto");
    set = (struct aka_idle_set){0};
    memset(connections, 0, sizeof connections);
    memset(is_sending, 0, sizeof is_sending);
    return 0;
}

static bool confirm(struct aka_connection *connection, aka_us now_us)
{
    if (is_sending[connection - connections]) {
        aka_connection_postpone(connection, now_us);
    }
    return !is_sending[connection - connections];
}

static struct aka_connection *add(unsigned which, unsigned traits,
                                  aka_us now_us)
{
    struct aka_connection *connection = &connections[which];

    unit_open(connection, &server, -1, 1, now_us);
    unit_answer(connection, traits, AKA_PLACE_ANY, now_us);
    aka_idle_add(&set, connection);
    return connection;
}

/* Lets the time pass, in which none may expire, and then picks. */
static struct aka_connection *pick_at(aka_us at_ms)
{
    assert_null(aka_idle_expire(&set, confirm, UNIT_AT(at_ms)));
    return aka_idle_pick(&set, confirm, UNIT_AT(at_ms));
}

static void an_empty_set_has_nothing_to_do(void **state)
{
    (void)state;
    aka_idle_remove(&connections[0]);
    assert_int_equal(aka_idle_next_due_us(&set), AKA_NEVER);
    assert_null(pick_at(0));
}

static void a_browser_can_be_picked_from_its_timeout_on(void **state)
{
    struct aka_connection *browser = add(0, UNIT_BROWSER, UNIT_AT(0));

    (void)state;
    assert_int_equal(aka_idle_next_due_us(&set), UNIT_AT(500));
    assert_null(pick_at(499));
    assert_ptr_equal(pick_at(500), browser);
    assert_false(aka_idle_can_reclaim(&set));
}

static void under_knee_the_timeout_ends_the_wait(void **state)
{
    (void)state;
    unit_start(&server, 1, AKA_SETTING_POLICY, "knee start=1s");
    add(0, UNIT_SCRIPT, UNIT_AT(0));
    assert_null(pick_at(999));
    assert_ptr_equal(aka_idle_expire(&set, confirm, UNIT_AT(1000)),
                     connections);
}

static void one_that_proves_busy_gets_a_whole_timeout_again(void **state)
{
    (void)state;
    add(0, UNIT_BROWSER, UNIT_AT(0));
    assert_null(aka_idle_expire(&set, confirm, UNIT_AT(500)));
    is_sending[0] = true;
    assert_null(pick_at(600));
    is_sending[0] = false;
    assert_null(pick_at(1099));
    assert_ptr_equal(pick_at(1100), connections);
}

static void the_oldest_goes_first(void **state)
{
    const aka_us ages_ms[] = {700, 2000, 800, 4000};
    const unsigned expected[] = {3, 1, 2, 0};

    (void)state;
    for (unsigned i = 0; i < AKA_COUNT_OF(ages_ms); i++) {
        add(i, UNIT_BROWSER, UNIT_AT(-ages_ms[i]));
    }
    for (size_t i = 0; i < AKA_COUNT_OF(expected); i++) {
        assert_ptr_equal(pick_at(0), &connections[expected[i]]);
    }
    assert_null(pick_at(0));
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_empty_set_has_nothing_to_do),
        TEST(a_browser_can_be_picked_from_its_timeout_on),
        TEST(under_knee_the_timeout_ends_the_wait),
        TEST(one_that_proves_busy_gets_a_whole_timeout_again),
        TEST(the_oldest_goes_first),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
