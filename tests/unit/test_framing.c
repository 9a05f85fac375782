/* SPDX-License-Identifier: Apache-2.0 */
/* The verdict on whole conversations, however their bytes are split. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "aka/policy/client.h"
#include "preload/http1/framing.h"

#define BUSY AKA_FRAMING_BUSY
#define IDLE AKA_FRAMING_IDLE
#define LOST AKA_FRAMING_LOST

/* A turn starts with '>' if the server reads it, and '<' if it writes it. A
 * tilde stands for LONG_BYTES letters. */
#define LONG_BYTES 5000U
#define TURNS_MAX 6U

#define GET "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define HEAD "HEAD / HTTP/1.1\r\n\r\n"
#define POST "POST / HTTP/1.1\r\n"
#define STATUS_OK "HTTP/1.1 200 OK\r\n"
#define OK_HEAD STATUS_OK "Content-Length: 2\r\n\r\n"
#define OK OK_HEAD "ok"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"

struct conversation {
    const char *name;
    enum aka_framing_state verdict;
    const char *turns[TURNS_MAX];
};

static const struct conversation conversations[] = {
    {"new connection", BUSY, {NULL}},
    {"unanswered", BUSY, {">" GET}},
    {"answered", IDLE, {">" GET, "<" OK}},
    {"half answered", BUSY, {">" GET, "<" OK_HEAD "o"}},
    {"next request begun", BUSY, {">" GET, "<" OK, ">G"}},
    {"stray empty line", IDLE, {">" GET "\r\n", "<" OK}},
    {"half a stray line", BUSY, {">" GET "\r", "<" OK}},
    {"empty body", IDLE, {">" GET, "<" STATUS_OK "content-LENGTH:0 \r\n\r\n"}},
    {"no reason phrase", IDLE, {">" GET, "<HTTP/1.1 204\r\n\r\n"}},
    {"HEAD", IDLE, {">" HEAD, "<" OK_HEAD}},
    {"HEAD, chunked", IDLE, {">" HEAD, "<" STATUS_OK CHUNKED}},
    {"304", IDLE, {">" GET, "<HTTP/1.1 304 x\r\nContent-Length: 9\r\n\r\n"}},
    {"103 alone", BUSY, {">" GET, "<" OK, ">" GET, "<HTTP/1.1 103 x\r\n\r\n"}},
    {"HEAD after 100", IDLE, {">" HEAD, "<" CONTINUE OK_HEAD}},
    {"upload after 100",
     IDLE,
     {">" POST "Content-Length: 3\r\n\r\n", "<" CONTINUE, ">abc", "<" OK}},
    {"answered mid-upload",
     BUSY,
     {">" POST "Content-Length: 3\r\n\r\nab", "<" OK}},
    {"upload ends after its answer",
     IDLE,
     {">" POST "Content-Length: 3\r\n\r\nab", "<" OK, ">c"}},
    {"body like a request",
     IDLE,
     {">" POST "Content-Length: 19\r\n\r\n" HEAD, "<" OK}},
    {"same length twice",
     IDLE,
     {">" POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\na", "<" OK}},
    {"chunked upload",
     IDLE,
     {">" POST CHUNKED "A;x=y\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n", "<" OK}},
    {"chunked response",
     IDLE,
     {">" GET, "<" STATUS_OK CHUNKED "5\r\n0\r\n\r\n\r\n0\r\n\r\n"}},
    {"between chunks", BUSY, {">" GET, "<" STATUS_OK CHUNKED "1\r\na\r\n"}},
    {"in trailers", BUSY, {">" GET, "<" STATUS_OK CHUNKED "0\r\nA: b\r\n"}},
    {"pipeline", IDLE, {">" GET HEAD GET, "<" OK OK_HEAD OK}},
    {"pipeline, one to go", BUSY, {">" GET HEAD GET, "<" OK OK_HEAD}},
    {"pipeline, half a request", BUSY, {">" GET "GET / HT", "<" OK}},
    {"ended by a close", BUSY, {">" GET, "<" STATUS_OK "\r\n" OK}},
    {"announced close",
     BUSY,
     {">" HEAD, "<" STATUS_OK "Connection: x, Close\r\n\r\n"}},
    {"HTTP/1.0", BUSY, {">" HEAD, "<HTTP/1.0 200 OK\r\n\r\n"}},
    {"HTTP/1.0, kept",
     IDLE,
     {">" HEAD, "<HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\n\r\n"}},
    {"long lines",
     IDLE,
     {">POST /~ HTTP/1.1\r\nCookie: ~\r\n" CHUNKED "1;~\r\na\r\n0\r\n~\r\n\r\n",
      "<HTTP/1.1 200 ~\r\nSet-Cookie: ~\r\nContent-Length: 5000\r\n\r\n~"}},
    {"upgrade on offer",
     IDLE,
     {">HEAD / HTTP/1.1\r\nUpgrade-Insecure-Requests: 1\r\n\r\n",
      "<" STATUS_OK "Upgrade: h2\r\n\r\n"}},

    {"TLS", LOST, {">\x16"}},
    {"HTTP/2", LOST, {">PRI * HTTP/2.0\r\n"}},
    {"HTTP/0.9", LOST, {">GET /\r\n"}},
    {"Upgrade", LOST, {">GET / HTTP/1.1\r\nUpgrade: a\r\n\r\n", "<" OK}},
    {"101", LOST, {">" GET, "<HTTP/1.1 101 x\r\n\r\n"}},
    {"CONNECT", LOST, {">CONNECT a:1 HTTP/1.1\r\n\r\n", "<" OK}},
    {"lost for good", LOST, {">\x16", ">" GET, "<" OK}},
    {"unasked response", LOST, {">" GET, "<" OK OK}},
    {"body too long", LOST, {">" GET, "<" OK "!"}},
    {"body after HEAD", LOST, {">" HEAD, "<" OK}},
    {"bad status", LOST, {">" GET, "<HTTP/1.1 2000 x\r\n"}},
    {"bare line feed", LOST, {">GET / HTTP/1.1\n"}},
    {"folded header", LOST, {">" POST "A: b\r\n c: d\r\n"}},
    {"no colon", LOST, {">" POST "A\r\n"}},
    {"space before colon", LOST, {">" POST "Content-Length : 1\r\n"}},
    {"signed length", LOST, {">" POST "Content-Length: +1\r\n"}},
    {"list of lengths", LOST, {">" POST "Content-Length: 1, 1\r\n"}},
    {"huge length",
     LOST,
     {">" POST "Content-Length: 18446744073709551617\r\n"}},
    {"two lengths",
     LOST,
     {">" POST "Content-Length: 1\r\nContent-Length: 2\r\n"}},
    {"length, then chunked", LOST, {">" POST "Content-Length: 1\r\n" CHUNKED}},
    {"chunked, then length",
     LOST,
     {">" POST "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n"}},
    {"other coding", LOST, {">" POST "Transfer-Encoding: gzip\r\n"}},
    {"chunked in HTTP/1.0", LOST, {">POST / HTTP/1.0\r\n" CHUNKED}},
    {"bad chunk size", LOST, {">" POST CHUNKED "1x\r\n"}},
    {"chunk too long", LOST, {">" POST CHUNKED "1\r\nab\r\n"}},
    {"long Connection", LOST, {">" POST "Connection: ~\r\n"}},
};

static size_t expand(char *bytes, const char *text)
{
    size_t length = 0;

    for (; *text != '\0'; text++) {
        size_t count = *text == '~' ? LONG_BYTES : 1;

        memset(bytes + length, *text == '~' ? 'x' : *text, count);
        length += count;
    }
    return length;
}

/* Seed 0 leaves turns whole, 1 takes them byte by byte, and the rest split
 * them at random, into pieces of very different sizes. */
static size_t piece_size(uint64_t seed, uint64_t *random)
{
    if (seed <= 1) {
        return seed == 0 ? SIZE_MAX : 1;
    }
    *random = *random * UINT64_C(6364136223846793005) + 1;
    return 1 + (size_t)(*random >> 33) % ((size_t)2 << seed % 12);
}

static void play(struct aka_framing *framing, const char *turn, uint64_t seed)
{
    static char bytes[6 * LONG_BYTES];
    size_t length = expand(bytes, turn + 1);
    uint64_t random = seed;

    for (size_t done = 0, size = 0; done < length; done += size) {
        size = piece_size(seed, &random);
        size = size < length - done ? size : length - done;
        (*turn == '>' ? aka_framing_read
                      : aka_framing_wrote)(framing, bytes + done, size);
    }
}

static struct aka_framing after(const char *const *turns, uint64_t seed)
{
    struct aka_framing framing = {0};

    for (; *turns != NULL; turns++) {
        play(&framing, *turns, seed);
    }
    return framing;
}

static void any_split_gives_the_right_verdict(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < AKA_COUNT_OF(conversations); i++) {
        const struct conversation *expected = &conversations[i];
        struct aka_framing whole = after(expected->turns, 0);

        for (unsigned seed = 0; seed < 500; seed++) {
            struct aka_framing split = after(expected->turns, seed);

            if (aka_framing_state(&split) != expected->verdict) {
                fail_msg("%s, seed %u: verdict %d", expected->name, seed,
                         aka_framing_state(&split));
            }
            assert_int_equal(aka_framing_traits(&split),
                             aka_framing_traits(&whole));
            assert_int_equal(split.responses, whole.responses);
        }
    }
}

static void no_byte_inside_an_exchange_is_idle(void **unused)
{
    const char request[] = POST CHUNKED "1\r\na\r\n0\r\nA: b\r\n\r\n";
    const char response[] = CONTINUE STATUS_OK CHUNKED "1\r\na\r\n0\r\n\r\n";
    struct aka_framing framing =
        after((const char *[]){">" GET, "<" OK, NULL}, 0);

    (void)unused;
    for (const char *next = request; *next != '\0'; next++) {
        aka_framing_read(&framing, next, 1);
        assert_int_equal(aka_framing_state(&framing), BUSY);
    }
    for (const char *next = response; *next != '\0'; next++) {
        assert_int_equal(aka_framing_state(&framing), BUSY);
        aka_framing_wrote(&framing, next, 1);
    }
    assert_int_equal(aka_framing_state(&framing), IDLE);
    assert_int_equal(framing.responses, 2);
}

static enum aka_framing_state after_unseen(const char *response,
                                           uint64_t length)
{
    struct aka_framing framing =
        after((const char *[]){">" GET, response, NULL}, 0);

    aka_framing_wrote_unseen(&framing, length);
    return aka_framing_state(&framing);
}

static void only_body_bytes_may_go_unseen(void **unused)
{
    (void)unused;
    assert_int_equal(after_unseen("<" OK_HEAD, 1), BUSY);
    assert_int_equal(after_unseen("<" OK_HEAD, 2), IDLE);
    assert_int_equal(after_unseen("<" OK_HEAD, 3), LOST);
    assert_int_equal(after_unseen("<" OK, 0), IDLE);
    assert_int_equal(after_unseen("<" STATUS_OK, 1), LOST);
    assert_int_equal(after_unseen("<" STATUS_OK CHUNKED "f\r\n", 15), BUSY);
    assert_int_equal(after_unseen("<" STATUS_OK CHUNKED "f\r\n", 17), LOST);
    assert_int_equal(after_unseen("<" STATUS_OK
                                  "Content-Length: 5000000000\r\n\r\n",
                                  UINT64_C(5000000000)),
                     IDLE);
}

static enum aka_framing_state after_pipeline(unsigned depth)
{
    struct aka_framing framing = {0};

    for (unsigned i = 0; i < depth; i++) {
        play(&framing, i % 3 == 0 ? ">" HEAD : ">" GET, 0);
    }
    for (unsigned i = 0; i < depth; i++) {
        play(&framing, i % 3 == 0 ? "<" OK_HEAD : "<" OK, 0);
    }
    return aka_framing_state(&framing);
}

static void too_deep_a_pipeline_is_lost(void **unused)
{
    (void)unused;
    assert_int_equal(after_pipeline(64), IDLE);
    assert_int_equal(after_pipeline(65), LOST);
}

static void a_challenge_in_a_response_lasts(void **unused)
{
    const char *turns[] = {
        ">" HEAD, "<HTTP/1.1 401 x\r\nWWW-Authenticate: Negotiate ~\r\n\r\n",
        ">" GET, "<" OK, NULL};
    struct aka_framing framing = after(turns, 0);

    (void)unused;
    assert_int_equal(aka_framing_state(&framing), IDLE);
    assert_int_equal(aka_framing_traits(&framing),
                     AKA_TRAIT_SAFE_METHOD | AKA_TRAIT_STOCK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_gives_the_right_verdict),
        cmocka_unit_test(no_byte_inside_an_exchange_is_idle),
        cmocka_unit_test(only_body_bytes_may_go_unseen),
        cmocka_unit_test(too_deep_a_pipeline_is_lost),
        cmocka_unit_test(a_challenge_in_a_response_lasts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
