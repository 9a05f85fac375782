/* SPDX-License-Identifier: Apache-2.0 */
/* The classes of a request, their names, and the heap that ranks them. */
#include "unit.h"

#include "aka/digest.h"
#include "aka/gateway/head.h"
#include "aka/queue/class.h"
#include "aka/heap.h"

#define WORD(text) ((struct aka_str){text, strlen(text)})

static uint64_t hash(const void *bytes, size_t length,
                     const unsigned char secret[16])
{
    return aka_digest(AKA_DIGEST_START + secret[0], bytes, length);
}

static struct aka_request get(const char *target, const char *client)
{
    struct aka_request request = {
        WORD("GET"), WORD("Shop.example"), WORD(target), {{0}}};

    assert_true(aka_address_parse(&request.client, WORD(client)));
    return request;
}

/* The first level at which they differ. */
static unsigned parting(struct aka_request a, struct aka_request b,
                        aka_sighting_fn *sight)
{
    const struct aka_hasher hasher = {hash, {1}};
    struct aka_classes of_a = aka_classes_of(&a, &hasher, sight, NULL);
    struct aka_classes of_b = aka_classes_of(&b, &hasher, sight, NULL);
    unsigned level = 0;

    while (level < AKA_LEVELS && of_a.keys[level] == of_b.keys[level]) {
        level++;
    }
    return level;
}

static void requests_part_where_their_texts_do(void **state)
{
    static const struct {
        const char *target;
        const char *client;
        unsigned level;
    } others[] = {
        {"/x/b/c7.php?s=cats&page=2", "192.0.2.1", AKA_LEVEL_DIRECTORY},
        {"/a/x/c7.php?s=cats&page=2", "192.0.2.1", AKA_LEVEL_SUBDIRECTORY},
        {"/a/b/x7.php?s=cats&page=2", "192.0.2.1", AKA_LEVEL_PATH},
        {"/a/b/c7.php", "192.0.2.1", AKA_LEVEL_QUERY},
        {"/a/b/c7.php?p=cats&page=2", "192.0.2.1", AKA_LEVEL_NAME},
        {"/a/b/c7.php?s=dogs&page=2", "192.0.2.1", AKA_LEVEL_VALUE},
        {"/a/b/c7.php?s=cats&sort=2", "192.0.2.1", AKA_LEVEL_NAMES},
        {"/a/b/c7.php?s=cats&page=2", "192.0.3.1", AKA_LEVEL_NETWORK},
        {"/a/b/c7.php?s=cats&page=2", "192.0.2.2", AKA_LEVEL_ADDRESS},
        {"/a/b/c204.php?s=cats&page=last", "192.0.2.1", AKA_LEVELS},
    };

    (void)state;
    for (size_t i = 0; i < AKA_COUNT_OF(others); i++) {
        assert_int_equal(parting(get("/a/b/c7.php?s=cats&page=2", "192.0.2.1"),
                                 get(others[i].target, others[i].client), NULL),
                         others[i].level);
    }
    assert_int_equal(
        parting(get("/", "2001:db8::1"), get("/", "2001:db8::2"), NULL),
        AKA_LEVELS);
}

static bool never_seen(uint64_t key, void *context)
{
    (void)key;
    (void)context;
    return false;
}

static void new_texts_are_one_class_for_each_extension(void **state)
{
    struct aka_request page = get("/a/b.php?c=d", "192.0.2.1");

    (void)state;
    assert_int_equal(
        parting(page, get("/w/x.php?y=z", "192.0.2.2"), never_seen),
        AKA_LEVELS);
    assert_int_equal(
        parting(page, get("/w/x.css?y=z", "192.0.2.2"), never_seen),
        AKA_LEVEL_PATH);
}

static void assert_named(struct aka_request request, enum aka_level level,
                         const char *wanted)
{
    char name[64];

    aka_class_name(&request, level, 0, name, sizeof name);
    assert_string_equal(name, wanted);
}

static void a_name_has_no_value_and_no_control_character(void **state)
{
    struct aka_request request =
        get("/a/\033[m?key=secret&secret&b=secret", "192.0.2.1");

    (void)state;
    assert_named(request, AKA_LEVEL_DIRECTORY, "shop.example/a/*");
    assert_named(request, AKA_LEVEL_NAMES, "GET shop.example/a/%1B[m?key=&b=");
    assert_named(get("/?secret", "::1"), AKA_LEVEL_NAMES, "GET shop.example/?");
    assert_named(request, AKA_LEVEL_NETWORK, "192.0.2.0/24");
    assert_named(get("/", "2001:db8:1:2::3"), AKA_LEVEL_ADDRESS,
                 "2001:db8:1:2::/64");
}

static void only_a_whole_proxy_header_names_a_client(void **state)
{
    static const char v2[] = "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\2\7";
    struct aka_address peer = get("/", "10.0.0.1").client;
    struct aka_address client = peer;
    struct aka_address v4 = get("/", "192.0.2.7").client;
    struct aka_address v6 = get("/", "2001:db8::7").client;

    (void)state;
    aka_proxy_header_source(WORD("PROXY UNKNOWN\r\n"), &client);
    aka_proxy_header_source(WORD("PROXY TCP4 nobody 192.0.2.1 1 2\r\n"),
                            &client);
    aka_proxy_header_source((struct aka_str){v2, sizeof v2 - 2}, &client);
    assert_true(aka_address_equals(&client, &peer));
    aka_proxy_header_source((struct aka_str){v2, sizeof v2 - 1}, &client);
    assert_true(aka_address_equals(&client, &v4));
    aka_proxy_header_source(WORD("PROXY TCP6 2001:db8::7 ::1 1 2\r\n"),
                            &client);
    assert_true(aka_address_equals(&client, &v6));
}

static void a_heap_keeps_its_least_on_top(void **state)
{
    static struct aka_heap_node nodes[200];
    static bool is_in[AKA_COUNT_OF(nodes)];
    struct aka_heap_node *heap = NULL;
    uint64_t seed = 1;

    (void)state;
    for (uint64_t step = 0; step < 20000; step++) {
        size_t i = heap && step % 3 == 0
                       ? (size_t)(heap - nodes)
                       : unit_random(&seed) % AKA_COUNT_OF(nodes);

        if (is_in[i]) {
            aka_heap_remove(&heap, &nodes[i]);
        }
        else {
            nodes[i].key = (int64_t)(unit_random(&seed) % 50);
            nodes[i].tie = step;
            aka_heap_add(&heap, &nodes[i]);
        }
        is_in[i] = !is_in[i];
        for (size_t other = 0; other < AKA_COUNT_OF(nodes); other++) {
            assert_false(is_in[other]
                         && (!heap || aka_heap_precedes(&nodes[other], heap)));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_part_where_their_texts_do),
        cmocka_unit_test(new_texts_are_one_class_for_each_extension),
        cmocka_unit_test(a_name_has_no_value_and_no_control_character),
        cmocka_unit_test(only_a_whole_proxy_header_names_a_client),
        cmocka_unit_test(a_heap_keeps_its_least_on_top),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
