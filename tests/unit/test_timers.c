/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "aka/heap.h"

#define COUNT 40

static void the_first_is_the_earliest_after_any_changes(void **state)
{
    struct aka_heap_node all[COUNT] = {0};
    struct aka_heap_node *timers = NULL;
    aka_us due_us[COUNT];
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < COUNT; i++) {
        due_us[i] = AKA_NEVER;
    }
    for (int step = 0; step < 100000; step++) {
        /* In turns it fills up, and is emptied from the front. */
        bool is_emptying = step / (4 * COUNT) % 2;
        size_t which = is_emptying && timers ? (size_t)(timers - all)
                                             : unit_random(&seed) % COUNT;
        aka_us earliest_us = AKA_NEVER;

        due_us[which] = is_emptying || unit_random(&seed) % 8 == 0
                            ? AKA_NEVER
                            : (aka_us)(unit_random(&seed) % 100);
        aka_timer_set(&timers, &all[which], due_us[which]);
        for (int i = 0; i < COUNT; i++) {
            earliest_us = aka_min(earliest_us, due_us[i]);
            assert_int_equal(timers == &all[i] || all[i].previous,
                             due_us[i] != AKA_NEVER);
        }
        assert_int_equal(timers ? due_us[timers - all] : AKA_NEVER,
                         earliest_us);
        assert_int_equal(aka_timers_due_us(timers), earliest_us);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_is_the_earliest_after_any_changes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
