/* SPDX-License-Identifier: Apache-2.0 */
/* The memory budget's decisions, alone and in a simulated pool. */
#include "unit.h"

#include "policy/memory.h"

#define MB AKA_MB_IN_KB
#define STEP_US (10 * AKA_MS)
#define TICK_US (100 * AKA_MS)
#define POOL 150
#define SEEDS 10

static struct aka_child_cost cost_of(int64_t size_kb)
{
    struct aka_child_cost cost = {0};

    for (unsigned i = 0; i < AKA_PRIOR_SAMPLES; i++) {
        aka_child_cost_learn(&cost, size_kb, 100 * AKA_MS, false,
                             UNIT_EPOCH_US);
    }
    return cost;
}

static uint32_t fit_of(const struct aka_child_cost *cost,
                       const struct aka_memory_use *use, int64_t budget_kb)
{
    struct aka_fit fit = {0};

    aka_fit_update(&fit, cost, use, budget_kb, UNIT_EPOCH_US);
    return fit.children;
}

static void a_few_cheap_requests_do_not_lift_the_prior(void **state)
{
    const struct aka_memory_use none = {0};
    struct aka_child_cost cost = {0};

    (void)state;
    for (unsigned i = 0; i < AKA_PRIOR_SAMPLES; i++) {
        assert_int_equal(fit_of(&cost, &none, 700 * MB), 10);
        aka_child_cost_learn(&cost, 2 * MB, AKA_MS, false, UNIT_EPOCH_US);
    }
    assert_int_equal(fit_of(&cost, &none, 700 * MB), 322);
}

static void one_dear_request_overrides_the_prior(void **state)
{
    const struct aka_memory_use none = {0};
    struct aka_child_cost cost = {0};

    (void)state;
    aka_child_cost_learn(&cost, 200 * MB, AKA_MS, false, UNIT_EPOCH_US);
    assert_int_equal(fit_of(&cost, &none, 700 * MB), 3);
}

static void health_checks_erase_the_cost_only_in_a_shortage(void **state)
{
    struct aka_child_cost quiet = cost_of(60 * MB);
    struct aka_child_cost pressed = cost_of(60 * MB);

    (void)state;
    for (aka_us second = 1; second <= 60; second++) {
        aka_us now_us = UNIT_EPOCH_US + second * AKA_SECOND;

        aka_child_cost_learn(&quiet, MB, 200, false, now_us);
        aka_child_cost_learn(&pressed, MB, 200, true, now_us);
    }
    assert_in_range(aka_child_cost_kb(&quiet), 58 * MB, 60 * MB);
    assert_in_range(aka_child_cost_kb(&pressed), MB, 2 * MB);
}

static void every_child_counts_by_its_role(void **state)
{
    const struct aka_child_cost cost = cost_of(10 * MB);
    struct aka_memory_use use = {0};
    struct aka_fit fit = {.children = 100};

    (void)state;
    aka_memory_use_add(&use, &cost, AKA_MEMORY_WORKING, MB);
    assert_int_equal(fit_of(&cost, &use, 1000 * MB), 92);
    aka_memory_use_add(&use, &cost, AKA_MEMORY_LEAVING, 200 * MB);
    assert_int_equal(fit_of(&cost, &use, 1000 * MB), 72);
    aka_fit_update(&fit, &cost, &use, 1000 * MB, UNIT_EPOCH_US);
    assert_int_equal(fit.children, 100);
    aka_memory_use_add(&use, &cost, AKA_MEMORY_HELD_BACK, 50 * MB);
    assert_int_equal(fit_of(&cost, &use, 1000 * MB), 67);
    aka_memory_use_add(&use, &cost, AKA_MEMORY_WORKING, 99 * MB);
    assert_int_equal(fit_of(&cost, &use, 1000 * MB), 19);
    assert_int_equal(aka_memory_use_kb(&use), 350 * MB);
}

static void one_odd_reading_moves_nothing(void **state)
{
    static const int64_t budgets_mb[] = {1000, 100, 1000, 5000, 1000, 950};
    const struct aka_child_cost cost = cost_of(10 * MB);
    const struct aka_memory_use none = {0};
    struct aka_fit fit = {0};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(budgets_mb); i++) {
        aka_fit_update(&fit, &cost, &none, budgets_mb[i] * MB,
                       UNIT_EPOCH_US + (aka_us)i * TICK_US);
        assert_int_equal(fit.children, 92);
    }
}

static void auto_keeps_a_reserve_but_never_takes_all(void **state)
{
    (void)state;
    assert_int_equal(aka_memory_auto_kb(512 * MB, 400 * MB, 100 * MB),
                     436 * MB);
    assert_int_equal(aka_memory_auto_kb(512 * MB, 0, 500 * MB), 436 * MB);
    assert_int_equal(aka_memory_auto_kb(512 * MB, 30 * MB, 10 * MB), 20 * MB);
    assert_int_equal(aka_memory_auto_kb(512 * MB, -90 * MB, 10 * MB), 0);
    assert_int_equal(aka_memory_auto_kb(65536 * MB, 4000 * MB, 0), 2848 * MB);
}

static void fat_is_far_above_the_cost_or_above_a_fair_part(void **state)
{
    const struct aka_child_cost cost = cost_of(30 * MB);
    struct aka_memory_use use = {0};

    (void)state;
    for (int i = 0; i < 3; i++) {
        aka_memory_use_add(&use, &cost, AKA_MEMORY_WORKING, 40 * MB);
    }
    assert_false(aka_memory_is_fat(&cost, &use, 200 * MB, 40 * MB, MB));
    assert_true(aka_memory_is_fat(&cost, &use, 200 * MB, 70 * MB, MB));
    assert_true(aka_memory_is_fat(&cost, &use, 100 * MB, 40 * MB, MB));
    assert_false(aka_memory_is_fat(&cost, &use, 100 * MB, 30 * MB, MB));
    assert_false(aka_memory_is_fat(&cost, &use, 100 * MB, 40 * MB, 35 * MB));
}

static void a_stall_raises_the_least_pool_for_a_while(void **state)
{
    struct aka_stall stall = {0};
    aka_us now_us = UNIT_EPOCH_US;

    (void)state;
    aka_stall_note_finished(&stall, now_us - AKA_SECOND);
    assert_false(aka_stall_check(&stall, 5, 9 * AKA_SECOND, AKA_STALL_OVERDRAWS,
                                 now_us));
    now_us += AKA_SECOND;
    assert_false(
        aka_stall_check(&stall, 5, AKA_SECOND, AKA_STALL_OVERDRAWS, now_us));
    assert_false(
        aka_stall_check(&stall, 5, 9 * AKA_SECOND, AKA_STALL_HARMS, now_us));
    assert_int_equal(aka_stall_least(&stall, now_us), AKA_LEAST_CHILDREN);
    assert_true(aka_stall_check(&stall, 5, 2 * AKA_SECOND, AKA_STALL_OVERDRAWS,
                                now_us));
    assert_int_equal(aka_stall_least(&stall, now_us), 6);
    now_us += AKA_SECOND / 2;
    assert_false(aka_stall_check(&stall, 6, 2 * AKA_SECOND, AKA_STALL_OVERDRAWS,
                                 now_us));
    assert_true(
        aka_stall_check(&stall, 6, 2 * AKA_SECOND, AKA_STALL_FITS, now_us));
    assert_int_equal(aka_stall_least(&stall, now_us + 9 * AKA_SECOND), 7);
    assert_int_equal(aka_stall_least(&stall, now_us + 10 * AKA_SECOND),
                     AKA_LEAST_CHILDREN);
    assert_true(aka_stall_check(&stall, 7, 20 * AKA_SECOND, AKA_STALL_HARMS,
                                now_us + 20 * AKA_SECOND));
}

/* Every child that is admitted always has a request. */
struct pool {
    struct {
        struct aka_child_cost cost;
        struct aka_fit fit;
    } shared;
    struct child {
        int64_t size_kb; /* 0 if it is not at work */
        aka_us began_us;
        aka_us ends_us;
    } children[POOL];
    uint32_t working;
    uint64_t seed;
    aka_us now_us;
};

struct traffic {
    double median_mb;
    double sigma;
    double huge_share; /* of requests, which take 200 MB and 400 ms */
};

struct outcome {
    double working;   /* on average */
    double time_over; /* as a share, above 1.1 times the budget */
    unsigned retired;
};

static void begin_request(struct pool *pool, struct child *child,
                          struct traffic traffic)
{
    bool is_huge = unit_uniform(&pool->seed) < traffic.huge_share;
    double size_mb =
        unit_lognormal(&pool->seed, traffic.median_mb, traffic.sigma);
    double time_ms = unit_lognormal(&pool->seed, is_huge ? 400 : 80, 0.3);

    child->size_kb = is_huge ? 200 * MB : (int64_t)(size_mb * (double)MB);
    child->began_us = pool->now_us;
    child->ends_us = pool->now_us + (aka_us)time_ms * AKA_MS;
}

/* Returns whether it retired. */
static bool step_child(struct pool *pool, struct child *child,
                       struct traffic traffic)
{
    uint32_t limit =
        (uint32_t)aka_max(pool->shared.fit.children, AKA_LEAST_CHILDREN);
    bool was_working = child->size_kb > 0;

    if (was_working && child->ends_us > pool->now_us) {
        return false;
    }
    if (was_working) {
        aka_child_cost_learn(&pool->shared.cost, child->size_kb,
                             pool->now_us - child->began_us, true,
                             pool->now_us);
        child->size_kb = 0;
        pool->working--;
    }
    if (pool->working >= limit) {
        return was_working;
    }
    begin_request(pool, child, traffic);
    pool->working++;
    return false;
}

static struct outcome run(struct pool *pool, struct traffic traffic,
                          int64_t budget_kb, aka_us seconds)
{
    aka_us steps = seconds * AKA_SECOND / STEP_US;
    struct outcome outcome = {0};

    for (aka_us step = 0; step < steps; step++, pool->now_us += STEP_US) {
        struct aka_memory_use use = {0};

        for (struct child *c = pool->children; c < pool->children + POOL; c++) {
            outcome.retired += step_child(pool, c, traffic);
            if (c->size_kb > 0) {
                aka_memory_use_add(&use, &pool->shared.cost, AKA_MEMORY_WORKING,
                                   c->size_kb);
            }
        }
        if (pool->now_us % TICK_US == 0) {
            aka_child_cost_check(&pool->shared.cost, 4096 * MB);
            aka_fit_update(&pool->shared.fit, &pool->shared.cost, &use,
                           budget_kb, pool->now_us);
        }
        outcome.working += use.working;
        outcome.time_over += aka_memory_use_kb(&use) * 10 > budget_kb * 11;
    }
    outcome.working /= (double)steps;
    outcome.time_over /= (double)steps;
    return outcome;
}

static const struct traffic small = {16, 0.02, 0};
static const struct traffic large = {60, 0.02, 0};

static void a_surge_at_the_start_fits_and_settles(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct pool pool = {.seed = seed, .now_us = UNIT_EPOCH_US};
        struct outcome outcome = run(&pool, large, 700 * MB, 60);

        assert_true(outcome.time_over == 0);
        assert_true(outcome.working > 9.9);
        assert_int_equal(outcome.retired, 0);
    }
}

static void it_follows_pages_that_grow_and_shrink(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct pool pool = {.seed = seed, .now_us = UNIT_EPOCH_US};
        double before = run(&pool, small, 700 * MB, 30).working;

        run(&pool, large, 700 * MB, 2);
        assert_true(run(&pool, large, 700 * MB, 20).time_over == 0);
        run(&pool, small, 700 * MB, 12);
        assert_true(run(&pool, small, 700 * MB, 3).working > 0.95 * before);
    }
}

static void varied_pages_neither_overrun_nor_churn(void **state)
{
    const struct traffic varied = {16, 0.6, 0};

    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct pool pool = {.seed = seed, .now_us = UNIT_EPOCH_US};
        struct outcome outcome;

        run(&pool, varied, 700 * MB, 5);
        outcome = run(&pool, varied, 700 * MB, 120);
        assert_true(outcome.working > 24);
        assert_true(outcome.time_over < 0.005);
        assert_in_range(outcome.retired, 0, 3);
    }
}

/* Sizing the pool for the largest request would leave three children. */
static void a_rare_huge_request_does_not_set_the_cost(void **state)
{
    const struct traffic rare = {10, 0.1, 0.01};

    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct pool pool = {.seed = seed, .now_us = UNIT_EPOCH_US};
        struct outcome outcome;

        run(&pool, rare, 700 * MB, 10);
        outcome = run(&pool, rare, 700 * MB, 120);
        assert_true(outcome.working > 12);
        assert_true(outcome.time_over < 0.03);
        assert_in_range(outcome.retired, 0, 90);
    }
}

static void it_recovers_from_nonsense(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= UINT64_C(10) * SEEDS; seed++) {
        struct pool pool = {.seed = seed, .now_us = UNIT_EPOCH_US};
        unsigned char *bytes = (unsigned char *)&pool.shared;

        for (size_t i = 0; i < sizeof pool.shared; i++) {
            bytes[i] = (unsigned char)unit_random(&pool.seed);
        }
        run(&pool, large, 700 * MB, 10);
        assert_in_range(run(&pool, large, 700 * MB, 1).working, 9, 11);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_cheap_requests_do_not_lift_the_prior),
        cmocka_unit_test(one_dear_request_overrides_the_prior),
        cmocka_unit_test(health_checks_erase_the_cost_only_in_a_shortage),
        cmocka_unit_test(every_child_counts_by_its_role),
        cmocka_unit_test(one_odd_reading_moves_nothing),
        cmocka_unit_test(auto_keeps_a_reserve_but_never_takes_all),
        cmocka_unit_test(fat_is_far_above_the_cost_or_above_a_fair_part),
        cmocka_unit_test(a_stall_raises_the_least_pool_for_a_while),
        cmocka_unit_test(a_surge_at_the_start_fits_and_settles),
        cmocka_unit_test(it_follows_pages_that_grow_and_shrink),
        cmocka_unit_test(varied_pages_neither_overrun_nor_churn),
        cmocka_unit_test(a_rare_huge_request_does_not_set_the_cost),
        cmocka_unit_test(it_recovers_from_nonsense),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
