/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "aka/gateway/deadlines.h"

#define COUNT 40

static void the_first_is_the_earliest_after_any_changes(void **state)
{
    struct aka_deadline all[COUNT] = {0};
    struct aka_deadline *heap[COUNT + 1];
    struct aka_deadlines deadlines = {.heap = heap};
    aka_us due_us[COUNT];
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < COUNT; i++) {
        due_us[i] = AKA_NEVER;
    }
    for (int step = 0; step < 100000; step++) {
        struct aka_deadline *first = aka_deadline_first(&deadlines);
        /* In turns it fills up, and is emptied from the front. */
        bool is_emptying = step / (4 * COUNT) % 2;
        size_t which = is_emptying && first ? (size_t)(first - all)
                                            : unit_random(&seed) % COUNT;
        aka_us earliest_us = AKA_NEVER;
        uint32_t count = 0;

        due_us[which] = is_emptying || unit_random(&seed) % 8 == 0
                            ? AKA_NEVER
                            : (aka_us)(unit_random(&seed) % 100);
        aka_deadline_set(&deadlines, &all[which], due_us[which]);
        for (int i = 0; i < COUNT; i++) {
            earliest_us = aka_min(earliest_us, due_us[i]);
            count += due_us[i] != AKA_NEVER;
        }
        first = aka_deadline_first(&deadlines);
        assert_int_equal(first ? due_us[first - all] : AKA_NEVER, earliest_us);
        assert_int_equal(deadlines.count, count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_is_the_earliest_after_any_changes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
