/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "aka/gateway/hello.h"

#define BYTES(text) ((struct aka_str){text, sizeof(text) - 1})

/* A version, a random number, no session, one cipher and no compression. */
#define FIXED                                                                  \
    "\3\3"                                                                     \
    "0123456789abcdef0123456789abcdef"                                         \
    "\0"                                                                       \
    "\0\2\x13\1"                                                               \
    "\1\0"
#define NAME                                                                   \
    "\0\0\0\6"                                                                 \
    "\0\4\0\0\1"                                                               \
    "a"
#define TLS_1_3                                                                \
    "\0\x2b\0\5"                                                               \
    "\4\3\3\3\4"

#define OLD_HELLO                                                              \
    "\x16\3\1\0\x2d"                                                           \
    "\1\0\0\x29" FIXED
#define NEW_HELLO                                                              \
    "\x16\3\1\0\x42"                                                           \
    "\1\0\0\x3e" FIXED "\0\x13" NAME TLS_1_3
#define SPLIT_HELLO                                                            \
    "\x16\3\1\0\2"                                                             \
    "\1\0"                                                                     \
    "\x16\3\1\0\x2b"                                                           \
    "\0\x29" FIXED

static void it_is_awaited_until_its_last_byte(void **state)
{
    const struct aka_str hellos[] = {BYTES(OLD_HELLO), BYTES(NEW_HELLO),
                                     BYTES(SPLIT_HELLO)};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(hellos); i++) {
        struct aka_str part = {hellos[i].text, 0};

        for (; part.length < hellos[i].length; part.length++) {
            assert_in_range(aka_hello_read(part).needed_bytes, part.length + 1,
                            hellos[i].length);
        }
        assert_int_equal(aka_hello_read(part).needed_bytes, 0);
    }
}

static void it_tells_what_a_client_has_left_out(void **state)
{
    struct aka_hello old = aka_hello_read(BYTES(OLD_HELLO));
    struct aka_hello new = aka_hello_read(BYTES(NEW_HELLO));

    (void)state;
    assert_true(old.lacks_server_name && old.lacks_tls_1_3);
    assert_false(new.lacks_server_name || new.lacks_tls_1_3);
}

static void what_is_no_client_hello_is_not_waited_for(void **state)
{
    const struct aka_str others[] = {
        BYTES("G"), BYTES("\x15\3\1"), BYTES("\x16\3\1\xff\xff"),
        BYTES("\x16\3\1\0\0"), BYTES("\x16\3\1\0\4\2\0\1\0")};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(others); i++) {
        assert_int_equal(aka_hello_read(others[i]).needed_bytes, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_awaited_until_its_last_byte),
        cmocka_unit_test(it_tells_what_a_client_has_left_out),
        cmocka_unit_test(what_is_no_client_hello_is_not_waited_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
