/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "aka/gateway/head.h"

#define GET "GET / HTTP/1.1\r\n"
#define POST "POST / HTTP/1.1\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define TEN "0123456789"
#define V2_SIGNATURE "\r\n\r\n\0\r\nQUIT\n"

static const struct aka_head_limits limits = {.line_bytes = 40,
                                              .field_bytes = 50,
                                              .fields = 3,
                                              .body_bytes = 100,
                                              .buffer_bytes = 300};

static enum aka_head_verdict verdict_under(const struct aka_head_limits *under,
                                           const char *text)
{
    return aka_head_read(&(struct aka_head){0},
                         (struct aka_str){text, strlen(text)}, under);
}

static void assert_verdicts(const char *const *texts, size_t count,
                            enum aka_head_verdict expected)
{
    for (size_t i = 0; i < count; i++) {
        if (verdict_under(&limits, texts[i]) != expected) {
            fail_msg("not %d: %s", expected, texts[i]);
        }
    }
}

static void a_request_is_ready_at_its_last_byte_and_no_sooner(void **state)
{
    static const char *const texts[] = {
        GET "\r\n",
        "\r\n\r\n" GET "Host: a\r\n\r\n",
        "GET /\r\n",
        "GET / HTTP/1.0\nHost: a\n\n",
        "GET\t/\tHTTP/1.1\r\nHost: a\r\n\r\n",
        POST "Content-Length: 0\r\n\r\n",
        POST "content-LENGTH: \t010 \r\n\r\n" TEN,
        POST "Content-Length: 4\r\n\r\n\r\n\r\n",
        CHUNKED "0\r\n\r\n",
        CHUNKED "A;x=y\r\n" TEN "\r\n5\r\n0\r\n\r\n\r\n0\r\nSum: 1\r\n\r\n",
        POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        POST "Content-Length: 10\r\nExpect: 100-continue\r\n\r\n" TEN,
        /* This client waits for an answer. */
        "CONNECT a:443 HTTP/1.1\r\nContent-Length: 10\r\n\r\n",
        /* And nothing that follows could mend this. */
        CHUNKED "zz\r\n",
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(texts); i++) {
        struct aka_head head = {0};
        size_t length = 0;

        while (aka_head_read(&head, (struct aka_str){texts[i], length}, &limits)
               != AKA_HEAD_READY) {
            assert_true(length++ < strlen(texts[i]));
        }
        assert_int_equal(length, strlen(texts[i]));
    }
    assert_verdicts(texts, AKA_COUNT_OF(texts), AKA_HEAD_READY);
}

static void a_sound_beginning_needs_no_worker(void **state)
{
    static const char *const texts[] = {
        "",
        "GET /" TEN TEN TEN "01234",
        "\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n",
        GET "A: 1\r\nB: 2\r\nC:\r\n",
        "\r\n\r\n" GET "A: 1\r\nB: 2\r\nC:\r\n",
        GET TEN TEN TEN TEN TEN,
        POST "Content-Length: 100\r\n\r\n" TEN,
    };

    (void)state;
    assert_verdicts(texts, AKA_COUNT_OF(texts), AKA_HEAD_PARTIAL);
}

static void what_httpd_may_answer_unfinished_is_doubtful(void **state)
{
    static const char *const texts[] = {
        "GET /" TEN TEN TEN "012345",
        "\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n",
        "GET / HTTP/2.0\r\n",
        "GET  / HTTP/1.1\r\n",
        "GET /\x01 HTTP/1.1\r\n",
        "GET / HTTP/1.1\n",
        GET "A: 1\r\nB: 2\r\nC: 3\r\nD: 4\r\n",
        GET TEN TEN TEN TEN TEN "0",
        POST "Content-Length: 10\r\nExpect: 100-continue\r\n\r\n",
        GET "no colon\r\n",
        GET "Name : 1\r\n",
        GET ": 1\r\n",
        POST "Content-Length: -1\r\n",
        POST "Content-Length: a\r\n",
        POST "Content-Length:\r\n",
        POST "Content-Length: 18446744073709551617\r\n",
        POST "Content-Length: 1\r\nContent-Length: 1\r\n",
        POST "Content-Length: 101\r\n\r\n",
        CHUNKED,
    };

    (void)state;
    assert_verdicts(texts, AKA_COUNT_OF(texts), AKA_HEAD_DOUBTFUL);
}

static void limits_of_zero_allow_anything_that_fits(void **state)
{
    struct aka_head_limits lax = limits;

    (void)state;
    lax.fields = 0;
    lax.body_bytes = 0;
    assert_int_equal(verdict_under(&lax, GET "A:\r\nB:\r\nC:\r\nD:\r\n"),
                     AKA_HEAD_PARTIAL);
    assert_int_equal(verdict_under(&lax, POST "Content-Length: 260\r\n\r\n"),
                     AKA_HEAD_PARTIAL);
    assert_int_equal(verdict_under(&lax, POST "Content-Length: 261\r\n\r\n"),
                     AKA_HEAD_DOUBTFUL);
}

static void a_size_past_32_bits_does_not_wrap(void **state)
{
    static const char *const texts[] = {
        POST "Content-Length: 4294967296\r\n\r\n" TEN,
        CHUNKED "100000000\r\n\r\n0\r\n\r\n",
    };

    (void)state;
    assert_verdicts(texts, AKA_COUNT_OF(texts), AKA_HEAD_DOUBTFUL);
}

static void a_full_buffer_is_ready_whatever_it_holds(void **state)
{
    struct aka_head_limits small = limits;

    (void)state;
    small.buffer_bytes = strlen(GET);
    assert_int_equal(verdict_under(&small, GET), AKA_HEAD_READY);
}

static void assert_span(struct aka_span span, struct aka_str bytes,
                        const char *expected)
{
    assert_int_equal(span.length, strlen(expected));
    assert_memory_equal(aka_span_in(span, bytes).text, expected, span.length);
}

static void only_the_first_of_a_pipeline_is_read(void **state)
{
    static const char first[] = "\r\nPUT /a?b HTTP/1.1\r\nhOST:  x:80 \r\n\r\n";
    static const char both[] =
        "\r\nPUT /a?b HTTP/1.1\r\nhOST:  x:80 \r\n\r\n" GET "Host: y\r\n\r\n";
    const struct aka_str bytes = {both, strlen(both)};
    struct aka_head head = {0};

    (void)state;
    assert_int_equal(aka_head_read(&head, bytes, &limits), AKA_HEAD_READY);
    assert_span(head.method, bytes, "PUT");
    assert_span(head.target, bytes, "/a?b");
    assert_span(head.host, bytes, "x:80");
    assert_int_equal(head.head_bytes, strlen(first));
}

static void assert_proxy_header(struct aka_str bytes, size_t expected)
{
    for (size_t length = 0; length <= bytes.length; length++) {
        assert_int_equal(
            aka_proxy_header_length((struct aka_str){bytes.text, length}),
            length < expected ? 0 : expected);
    }
}

static void a_proxy_header_is_measured_once_it_is_whole(void **state)
{
    static const char v1[] = "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n" GET;
    static const char shortest[] = "PROXY UNKNOWN\r\n";
    static const char v2[16 + 258 + 5] = V2_SIGNATURE "\x21\x11\x01\x02";

    (void)state;
    assert_proxy_header((struct aka_str){v1, strlen(v1)},
                        strlen(v1) - strlen(GET));
    assert_proxy_header((struct aka_str){shortest, strlen(shortest)},
                        strlen(shortest));
    assert_proxy_header((struct aka_str){v2, sizeof v2}, 16 + 258);
}

static void what_is_no_proxy_header_is_not_waited_for(void **state)
{
    static const char endless[107] = "PROXY ";
    static const char huge[] = V2_SIGNATURE "\x21\x11\xff\xff";
    const struct aka_str cases[] = {
        {GET, strlen(GET)}, {endless, sizeof endless}, {huge, sizeof huge}};

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(cases); i++) {
        assert_true(aka_proxy_header_length(cases[i]) < 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_ready_at_its_last_byte_and_no_sooner),
        cmocka_unit_test(a_sound_beginning_needs_no_worker),
        cmocka_unit_test(what_httpd_may_answer_unfinished_is_doubtful),
        cmocka_unit_test(limits_of_zero_allow_anything_that_fits),
        cmocka_unit_test(a_size_past_32_bits_does_not_wrap),
        cmocka_unit_test(a_full_buffer_is_ready_whatever_it_holds),
        cmocka_unit_test(only_the_first_of_a_pipeline_is_read),
        cmocka_unit_test(a_proxy_header_is_measured_once_it_is_whole),
        cmocka_unit_test(what_is_no_proxy_header_is_not_waited_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
