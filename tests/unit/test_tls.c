/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "aka/tls.h"

static void tls_records_are_followed_in_any_split(void **state)
{
    /* Records of 2, 0 and 259 bytes. */
    uint8_t stream[5 + 2 + 5 + 5 + 259] = {22, 3, 1, 0,  2, 23, 23, 23, 3,
                                           3,  0, 0, 23, 3, 3,  1,  3};

    (void)state;
    for (size_t cut = 1; cut <= sizeof stream; cut++) {
        struct aka_tls tls = {0};

        aka_tls_feed(&tls, stream, cut);
        assert_int_equal(aka_tls_at_boundary(&tls),
                         cut == 7 || cut == 12 || cut == sizeof stream);
        aka_tls_feed(&tls, stream + cut, sizeof stream - cut);
        assert_true(aka_tls_at_boundary(&tls));
        aka_tls_feed(&tls, "GET", 3);
        assert_false(aka_tls_at_boundary(&tls) || aka_tls_is_absent(&tls));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tls_records_are_followed_in_any_split),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
