/* SPDX-License-Identifier: Apache-2.0 */
/* Several gateways' queues on one pool, in orders of events that a busy machine
 * brings about and the simulation does not. */
#include "unit.h"

#include <stdlib.h>
#include <string.h>

#include "aka/digest.h"
#include "queue/private.h"

#define GATEWAYS 4
#define WORKERS 32
#define CPUS 2

static struct {
    void *shared;
    struct aka_queue *queues[GATEWAYS];
    struct aka_ticket tickets[2 * WORKERS];
    bool is_busy[WORKERS];
    uint32_t sent;
    uint32_t started;
    uint32_t other_threads; /* that want a CPU, and are no children */
    int64_t budget_kb;
    int64_t size_kb[WORKERS];
    bool is_asleep;
    int now_ms;
    struct aka_str host;        /* of the next requests */
    void (*interruption)(void); /* of the next start, once the child has it */
} pool;

static bool find_vacancy(struct aka_vacancy *vacancy)
{
    *vacancy = (struct aka_vacancy){.children = WORKERS};
    for (uint32_t slot = WORKERS; slot-- > 0;) {
        vacancy->slot = pool.is_busy[slot] ? vacancy->slot : slot;
        vacancy->free += !pool.is_busy[slot];
    }
    return vacancy->free > 0;
}

static bool claim(uint32_t slot)
{
    bool is_free = !pool.is_busy[slot];

    pool.is_busy[slot] = true;
    return is_free;
}

static bool start(struct aka_ticket *ticket, uint32_t slot)
{
    void (*interruption)(void) = pool.interruption;

    (void)ticket;
    (void)slot;
    pool.started++;
    pool.interruption = NULL;
    if (interruption) {
        interruption();
    }
    return true;
}

static void wake(void)
{
}

static bool measure(uint32_t slot, struct aka_footprint *footprint)
{
    *footprint = (struct aka_footprint){.private_kb = pool.size_kb[slot],
                                        .wants_cpu = pool.is_busy[slot]
                                                     && !pool.is_asleep};
    return true;
}

static bool read_limits(int64_t resident_kb, struct aka_allowance *allowance)
{
    (void)resident_kb;
    allowance->budget_kb = allowance->available_kb = pool.budget_kb;
    allowance->cpus = CPUS;
    return true;
}

static bool read_load(struct aka_machine_load *load)
{
    *load = (struct aka_machine_load){pool.started + pool.other_threads, CPUS};
    return true;
}

static uint64_t hash(const void *bytes, size_t length,
                     const unsigned char secret[16])
{
    uint64_t digest = aka_digest(AKA_DIGEST_START + secret[0], bytes, length);

    return unit_random(&digest);
}

static int set_up(void **state)
{
    static const struct aka_queue_host host = {.find_vacancy = find_vacancy,
                                               .claim = claim,
                                               .start = start,
                                               .wake = wake,
                                               .measure = measure,
                                               .read_limits = read_limits,
                                               .read_load = read_load};
    size_t bytes = aka_queue_shared_bytes() + aka_slots_bytes(WORKERS);

    (void)state;
    memset(&pool, 0, sizeof pool);
    pool.budget_kb = AKA_MEMORY_MAX_KB;
    pool.shared = memset(aligned_alloc(64, bytes), 0, bytes);
    for (uint32_t i = 0; i < GATEWAYS; i++) {
        pool.queues[i] = aka_queue_create(&(struct aka_queue_options){
            .host = &host,
            .shared = pool.shared,
            .hasher.hash = hash,
            .slots = aka_slots_view(
                (char *)pool.shared + aka_queue_shared_bytes(), WORKERS),
            .gateway = i,
            .workers = WORKERS,
            .timeout_us = 60 * AKA_SECOND});
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < GATEWAYS; i++) {
        aka_queue_destroy(pool.queues[i]);
    }
    free(pool.shared);
    return 0;
}

static struct aka_ticket *ask(uint32_t gateway, uint32_t max_running)
{
    struct aka_ticket *ticket = &pool.tickets[pool.sent++];

    aka_queue_add(
        pool.queues[gateway], ticket,
        &(struct aka_arrival){.request = {.method = {"GET", 3},
                                          .host = pool.host,
                                          .target = {"/", 1}},
                              .rule = {.id = 7, .max_running = max_running},
                              .arrived_us = UNIT_AT(pool.now_ms)},
        UNIT_AT(pool.now_ms));
    aka_queue_dispatch(pool.queues[gateway], UNIT_AT(pool.now_ms));
    return ticket;
}

static uint32_t finish(struct aka_ticket *ticket)
{
    aka_queue_finish(pool.queues[0], ticket, UNIT_AT(pool.now_ms));
    pool.is_busy[ticket->slot] = false;
    return ticket->slot;
}

static void run(int ms)
{
    while (ms-- > 0) {
        pool.now_ms++;
        for (uint32_t i = 0; i < GATEWAYS; i++) {
            aka_queue_dispatch(pool.queues[i], UNIT_AT(pool.now_ms));
        }
    }
}

static void a_request_that_is_taken_back_is_seen_only_once(void **state)
{
    struct aka_arrival arrival = {
        .request = {.method = {"GET", 3}, .target = {"/new", 4}}};
    struct aka_ticket *ticket = pool.tickets;

    (void)state;
    for (int i = 0; i < SIGHTINGS; i++) {
        aka_queue_add(pool.queues[0], ticket, &arrival, UNIT_AT(0));
        aka_queue_remove(pool.queues[0], ticket);
        arrival.is_again = true;
    }
    assert_true(ticket->classes.pooled & 1U << AKA_LEVEL_PATH);
}

static void give_the_same_child_a_capped_request(void)
{
    pool.is_busy[0] = false;
    assert_int_equal(ask(1, 1)->slot, 0);
}

static void assert_the_cap_is_reached(struct aka_ticket *earlier)
{
    uint32_t started = pool.started;

    run(50);
    aka_queue_finish(pool.queues[0], earlier, UNIT_AT(pool.now_ms));
    ask(2, 1);
    run(50);
    assert_int_equal(pool.started, started);
}

/* A brief request is not published unless it seems to last. */
static void an_end_that_is_heard_late_hides_no_later_request(void **state)
{
    struct aka_ticket *brief;

    (void)state;
    for (int i = 0; i < 2 * SIGHTINGS; i++) {
        finish(ask(0, 0));
    }
    brief = ask(0, 0);
    give_the_same_child_a_capped_request();
    assert_the_cap_is_reached(brief);
}

static void a_start_that_is_noted_late_hides_no_later_request(void **state)
{
    (void)state;
    pool.interruption = give_the_same_child_a_capped_request;
    assert_the_cap_is_reached(ask(0, 0));
}

static void ask_another_gateway_much_later(void)
{
    pool.now_ms += 500;
    ask(1, 1);
}

static void a_cap_holds_while_a_gateway_waits_for_a_cpu(void **state)
{
    (void)state;
    pool.interruption = ask_another_gateway_much_later;
    ask(0, 1);
    run(50);
    assert_int_equal(pool.started, 1);
}

static void gateways_with_requests_are_no_busy_neighbours(void **state)
{
    (void)state;
    run(1000);
    for (uint32_t i = 0; i < AKA_COUNT_OF(pool.tickets); i++) {
        ask(i % GATEWAYS, 0);
    }
    pool.other_threads = GATEWAYS - 1;
    run(2000);
    assert_int_equal(pool.started, CPUS * RUNNABLE_PER_CPU);
    pool.other_threads++;
    run(2000);
    assert_int_equal(pool.started,
                     CPUS * RUNNABLE_PER_CPU + RUNNABLE_PER_NEIGHBOUR);
}

/* The route's requests grow as soon as they start, and only one of them fits.
 */
static void learn_a_large_route(void)
{
    pool.budget_kb = 150 * AKA_MB_IN_KB;
    for (int i = 0; i < 2 * SIGHTINGS; i++) {
        struct aka_ticket *ticket = ask(0, 0);

        pool.size_kb[0] = 100 * AKA_MB_IN_KB;
        run(200);
        pool.size_kb[0] = 0;
        aka_queue_finish(pool.queues[0], ticket, UNIT_AT(pool.now_ms));
        pool.is_busy[0] = false;
        run(1000);
    }
    pool.started = 0;
}

static void ask_another_gateway(void)
{
    ask(1, 0);
}

static void two_gateways_do_not_take_the_same_memory(void **state)
{
    (void)state;
    learn_a_large_route();
    pool.interruption = ask_another_gateway;
    ask(0, 0);
    run(50);
    assert_int_equal(pool.started, 1);
}

static void memory_is_kept_for_a_request_that_grows_late(void **state)
{
    (void)state;
    learn_a_large_route();
    pool.is_asleep = true;
    ask(0, 0);
    ask(0, 0);
    run(200);
    assert_int_equal(pool.started, 1);
}

static struct aka_ticket *ask_host(const char *host)
{
    pool.host = (struct aka_str){host, strlen(host)};
    return ask(0, 0);
}

static void a_host_gets_its_last_child_if_that_is_free(void **state)
{
    struct aka_ticket *busy;

    (void)state;
    busy = ask_host("blog.example");
    assert_int_equal(finish(ask_host("shop.example")), 1);
    assert_int_equal(finish(busy), 0);
    assert_int_equal(ask_host("shop.example")->slot, 1);
    assert_int_equal(ask_host("shop.example")->slot, 0);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_request_that_is_taken_back_is_seen_only_once),
        TEST(an_end_that_is_heard_late_hides_no_later_request),
        TEST(a_start_that_is_noted_late_hides_no_later_request),
        TEST(a_cap_holds_while_a_gateway_waits_for_a_cpu),
        TEST(two_gateways_do_not_take_the_same_memory),
        TEST(memory_is_kept_for_a_request_that_grows_late),
        TEST(a_host_gets_its_last_child_if_that_is_free),
        TEST(gateways_with_requests_are_no_busy_neighbours),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
