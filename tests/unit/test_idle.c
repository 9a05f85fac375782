/* SPDX-License-Identifier: Apache-2.0 */
/* The set of idle connections. */
#include "unit.h"

#include <string.h>

#include "aka/idle.h"

/* So few that every reclaimable one is compared. */
#define COUNT 32U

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
    unit_answer(connection, traits, AKA_ROOM_ENOUGH, now_us);
    aka_connection_limit(connection, now_us + UNIT_CEILING_US);
    aka_idle_add(&set, connection);
    return connection;
}

static struct aka_connection *add_silent(unsigned which, uint8_t host)
{
    unit_open(&connections[which], &server, -1, host, UNIT_AT(0));
    aka_connection_wait(&connections[which], UNIT_AT(0));
    aka_idle_add(&set, &connections[which]);
    return &connections[which];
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
    aka_idle_remove(&set, &connections[0]);
    assert_int_equal(aka_idle_count(&set), 0);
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
    assert_false(aka_idle_is_member(browser));
}

static void a_protected_client_lasts_until_its_limit(void **state)
{
    struct aka_connection *script = add(0, UNIT_SCRIPT, UNIT_AT(0));

    (void)state;
    assert_null(pick_at(4999));
    assert_ptr_equal(aka_idle_expire(&set, confirm, UNIT_AT(5000)), script);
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

static void the_least_likely_goes_first_and_then_the_oldest(void **state)
{
    const aka_us ages_ms[] = {700, 2000, 800, 4000};
    const unsigned expected[] = {2, 0, 3, 1};

    (void)state;
    server.state.learned->waits.yields[aka_bin_of(2000 * AKA_MS)] = 700;
    server.state.learned->waits.yields[aka_bin_of(4000 * AKA_MS)] = 300;
    for (unsigned i = 0; i < AKA_COUNT_OF(ages_ms); i++) {
        add(i, UNIT_BROWSER, UNIT_AT(-ages_ms[i]));
    }
    for (size_t i = 0; i < AKA_COUNT_OF(expected); i++) {
        assert_ptr_equal(pick_at(0), &connections[expected[i]]);
    }
    assert_null(pick_at(0));
}

static void a_silent_one_goes_only_with_evidence_of_a_browser(void **state)
{
    struct aka_connection *neighbour = add_silent(0, 1);

    (void)state;
    add_silent(1, 2);
    assert_null(pick_at(500));
    aka_idle_remove(&set, add(2, UNIT_BROWSER, UNIT_AT(600)));
    assert_ptr_equal(pick_at(1500), neighbour);
    assert_null(pick_at(60000));
}

static void a_script_at_its_address_takes_that_evidence_back(void **state)
{
    struct aka_connection *silent = add_silent(0, 1);

    (void)state;
    aka_idle_remove(&set, add(1, UNIT_BROWSER, UNIT_AT(0)));
    assert_null(aka_idle_expire(&set, confirm, UNIT_AT(500)));
    assert_ptr_equal(aka_idle_best(&set, UNIT_AT(500)), silent);
    aka_idle_remove(&set, add(1, UNIT_SCRIPT, UNIT_AT(600)));
    assert_null(pick_at(700));
}

/* What the set should amount to, with no list and no order. */
static struct model {
    bool is_member;
    bool is_reclaimable;
    aka_us due_us;
    aka_us until_us;
    aka_us idle_since_us;
    aka_us asked_us;
} models[COUNT];

static bool is_waiting(const struct model *model)
{
    return model->is_member && model->asked_us == AKA_NEVER;
}

static void model_idle(struct model *model, aka_us now_us)
{
    model->is_reclaimable = false;
    model->idle_since_us = now_us;
    model->due_us = now_us + AKA_CAUTIOUS_US;
}

static void add_to_both(unsigned which, bool is_browser, aka_us now_us)
{
    aka_idle_remove(&set, &connections[which]);
    add(which, is_browser ? UNIT_BROWSER : UNIT_SCRIPT, now_us);
    models[which] = (struct model){.is_member = true,
                                   .until_us = now_us + UNIT_CEILING_US,
                                   .asked_us = AKA_NEVER};
    model_idle(&models[which], now_us);
    if (!is_browser) {
        models[which].due_us = AKA_NEVER;
    }
}

static void expire_in_both(aka_us now_us)
{
    const struct aka_connection *ended;

    while ((ended = aka_idle_expire(&set, confirm, now_us))) {
        struct model *model = &models[ended - connections];

        assert_true(is_waiting(model) && model->until_us <= now_us);
        model->is_member = false;
    }
    for (unsigned i = 0; i < COUNT; i++) {
        assert_true(!is_waiting(&models[i]) || models[i].until_us > now_us);
        if (models[i].due_us <= now_us && is_sending[i]) {
            model_idle(&models[i], now_us);
        }
        else if (models[i].due_us <= now_us) {
            models[i].is_reclaimable = true;
            models[i].due_us = AKA_NEVER;
        }
    }
}

/* Nothing has been learned, so the best is the oldest. */
static struct model *model_best(void)
{
    struct model *best = NULL;

    for (struct model *each = models; each < models + COUNT; each++) {
        if (is_waiting(each) && each->is_reclaimable
            && (!best || each->idle_since_us < best->idle_since_us)) {
            best = each;
        }
    }
    return best;
}

/* Of several that are equally old, any may go. */
static bool pick_in_both(aka_us now_us)
{
    const struct aka_connection *best = aka_idle_best(&set, now_us);
    struct model *model = best ? &models[best - connections] : NULL;

    if (!model || !model_best()) {
        assert_ptr_equal(model, model_best());
        return false;
    }
    assert_true(is_waiting(model) && model->is_reclaimable);
    assert_int_equal(model->idle_since_us, model_best()->idle_since_us);
    is_sending[best - connections] = false;
    assert_ptr_equal(aka_idle_pick(&set, confirm, now_us), best);
    model->is_member = false;
    return true;
}

static void compare(void)
{
    aka_us next_us = AKA_NEVER;
    aka_us first_asked_us = AKA_NEVER;
    uint32_t count = 0;

    for (unsigned i = 0; i < COUNT; i++) {
        const struct model *model = &models[i];
        aka_us asked_us = model->is_member ? model->asked_us : AKA_NEVER;

        assert_int_equal(aka_idle_is_member(&connections[i]), model->is_member);
        assert_int_equal(aka_idle_asked_us(&set, &connections[i]), asked_us);
        count += model->is_member;
        first_asked_us = aka_min(first_asked_us, asked_us);
        if (is_waiting(model)) {
            next_us = aka_min(next_us, aka_min(model->due_us, model->until_us));
        }
    }
    assert_int_equal(aka_idle_count(&set), count);
    assert_int_equal(aka_idle_next_due_us(&set), next_us);
    if (first_asked_us != AKA_NEVER) {
        assert_int_equal(
            aka_idle_asked_us(&set, aka_idle_first(&set, AKA_IDLE_ASKING)),
            first_asked_us);
    }
}

static void it_agrees_with_a_naive_model(void **state)
{
    aka_us now_us = UNIT_EPOCH_US;
    unsigned picks = 0;
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 30000; round++) {
        unsigned which = (unsigned)(unit_random(&seed) % COUNT);
        unsigned act = (unsigned)(unit_random(&seed) % 10);
        aka_us while_us = (aka_us)(unit_random(&seed) % 100) * AKA_MS;

        now_us += while_us;
        expire_in_both(now_us);
        if (act < 5) {
            add_to_both(which, act > 0,
                        now_us - while_us * act / 5 / AKA_MS * AKA_MS);
        }
        else if (act == 5) {
            aka_idle_remove(&set, &connections[which]);
            models[which].is_member = false;
        }
        else if (act == 6 && is_waiting(&models[which])) {
            models[which].asked_us = now_us - 20 * while_us;
            aka_idle_ask(&set, &connections[which], models[which].asked_us);
        }
        else if (act == 7) {
            is_sending[which] = !is_sending[which];
        }
        else if (act == 8) {
            picks += pick_in_both(now_us);
        }
        compare();
    }
    assert_true(picks > 1000);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_empty_set_has_nothing_to_do),
        TEST(a_browser_can_be_picked_from_its_timeout_on),
        TEST(a_protected_client_lasts_until_its_limit),
        TEST(under_knee_the_timeout_ends_the_wait),
        TEST(one_that_proves_busy_gets_a_whole_timeout_again),
        TEST(the_least_likely_goes_first_and_then_the_oldest),
        TEST(a_silent_one_goes_only_with_evidence_of_a_browser),
        TEST(a_script_at_its_address_takes_that_evidence_back),
        TEST(it_agrees_with_a_naive_model),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
