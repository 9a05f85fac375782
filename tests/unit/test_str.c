/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "aka/str.h"

static void only_a_letter_may_differ_in_case(void **state)
{
    static const char lower[] = "az09-_:/ @[.\r\nkeep-alive:";

    (void)state;
    for (size_t at = 0; at < strlen(lower); at++) {
        for (int byte = 0; byte <= UINT8_MAX; byte++) {
            char text[sizeof lower];

            memcpy(text, lower, sizeof lower);
            text[at] = (char)byte;
            assert_int_equal(
                aka_str_is((struct aka_str){text, strlen(lower)}, lower),
                aka_lower(text[at]) == lower[at]);
        }
    }
}

static void an_integer_ends_at_what_is_no_digit_of_its_base(void **state)
{
    static const struct {
        const char *text;
        unsigned base;
        size_t digits;
        uint64_t number;
    } cases[] = {{"12a", 10, 2, 12},
                 {"12aF;", 16, 4, 0x12af},
                 {"fffffffffffffff", 16, 15, UINT64_MAX >> 4},
                 {"-1", 10, 0, 0},
                 {"", 10, 0, 0}};
    struct aka_str too_long = aka_str_trimmed("1000000000000000");
    uint64_t number;

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        struct aka_str str = aka_str_trimmed(cases[i].text);

        assert_int_equal(aka_str_take_integer(&str, cases[i].base, &number),
                         cases[i].digits);
        assert_int_equal(number, cases[i].number);
        assert_ptr_equal(str.text, cases[i].text + cases[i].digits);
    }
    assert_int_equal(aka_str_take_integer(&too_long, 10, &number), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_letter_may_differ_in_case),
        cmocka_unit_test(an_integer_ends_at_what_is_no_digit_of_its_base),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
