/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <string.h>

#include "aka/str.h"

#define V4_BITS 32U
#define V4_OFFSET 12U
#define V4_PREFIX_BITS (V4_OFFSET * 8)
#define ADDRESS_BITS 128U

#define V4_RANGE(a, b, bits)                                                   \
    {                                                                          \
        {{[10] = 0xff, 0xff, (a), (b)}}, V4_PREFIX_BITS + (bits)               \
    }

static const struct aka_range private_ranges[] = {
    V4_RANGE(10, 0, 8),    V4_RANGE(172, 16, 12),  V4_RANGE(192, 168, 16),
    V4_RANGE(100, 64, 10), V4_RANGE(169, 254, 16), {{{0xfe, 0x80}}, 10},
    {{{0xfc}}, 7},
};

static void map_v4(struct aka_address *address, const struct in_addr *v4)
{
    *address = (struct aka_address){{[10] = 0xff, 0xff}};
    memcpy(address->bytes + V4_OFFSET, v4, sizeof *v4);
}

bool aka_address_from(struct aka_address *address, const struct sockaddr *sa)
{
    if (sa->sa_family == AF_INET) {
        map_v4(address, &((const struct sockaddr_in *)sa)->sin_addr);
        return true;
    }
    if (sa->sa_family == AF_INET6) {
        memcpy(address->bytes, &((const struct sockaddr_in6 *)sa)->sin6_addr,
               sizeof address->bytes);
        return true;
    }
    return false;
}

/* One to four octets, as in httpd's `Require ip`: the missing ones are zero,
 * a dot may follow the last, and a leading 0 does not make one octal. Returns
 * the number of bits that were given, or 0. */
static unsigned parse_octets(struct in_addr *v4, struct aka_str text)
{
    uint32_t value = 0;
    unsigned bits = 0;

    while (text.length > 0) {
        uint64_t octet;

        if (bits == V4_BITS || aka_str_take_integer(&text, 10, &octet) == 0
            || octet > UINT8_MAX
            || (text.length > 0 && !aka_str_strip(&text, "."))) {
            return 0;
        }
        bits += 8;
        value |= (uint32_t)octet << (V4_BITS - bits);
    }
    v4->s_addr = htonl(value);
    return bits;
}

/* Sets the range that the address stands for by itself. Returns the width of
 * its family in bits, or 0 if it is no address. */
static unsigned parse_address(struct aka_range *range, struct aka_str text)
{
    struct in_addr v4;
    unsigned bits;

    /* Listen and <VirtualHost> teach people to bracket IPv6 addresses. */
    if (text.length > 2 && text.text[0] == '['
        && text.text[text.length - 1] == ']') {
        text = (struct aka_str){text.text + 1, text.length - 2};
    }
    bits = parse_octets(&v4, text);
    if (bits > 0) {
        map_v4(&range->base, &v4);
        range->prefix_bits = (uint8_t)(V4_PREFIX_BITS + bits);
        return V4_BITS;
    }
    range->prefix_bits = ADDRESS_BITS;
    return aka_address_parse(&range->base, text) ? ADDRESS_BITS : 0;
}

/* A mask with a gap, such as 0.0.0.255, is most often one written inside out,
 * and would protect peers all over the Internet. */
static bool parse_netmask(struct aka_str text, unsigned *bits)
{
    struct in_addr v4;
    uint32_t mask;

    if (parse_octets(&v4, text) != V4_BITS) {
        return false;
    }
    *bits = 0;
    for (mask = ntohl(v4.s_addr); mask >> (V4_BITS - 1); mask <<= 1) {
        ++*bits;
    }
    return mask == 0;
}

static bool parse_prefix(struct aka_str text, unsigned width, unsigned *bits)
{
    uint64_t number;

    if (memchr(text.text, '.', text.length)) {
        return width == V4_BITS && parse_netmask(text, bits);
    }
    if (aka_str_take_integer(&text, 10, &number) == 0) {
        return false;
    }
    *bits = (unsigned)number;
    return number <= width && text.length == 0;
}

bool aka_range_parse(struct aka_range *range, const char *text, size_t length)
{
    const char *slash = memchr(text, '/', length);
    struct aka_str address = {text, slash ? (size_t)(slash - text) : length};
    unsigned width = parse_address(range, address);
    unsigned bits = 0;

    if (width == 0 || !slash) {
        return width != 0;
    }
    if (!parse_prefix((struct aka_str){slash + 1, length - address.length - 1},
                      width, &bits)) {
        return false;
    }
    range->prefix_bits = (uint8_t)(ADDRESS_BITS - width + bits);
    return true;
}

bool aka_address_parse(struct aka_address *address, struct aka_str text)
{
    struct aka_address found = {{[10] = 0xff, 0xff}};
    char terminated[INET6_ADDRSTRLEN] = "";

    if (text.length >= sizeof terminated) {
        return false;
    }
    memcpy(terminated, text.text, text.length);
    if (inet_pton(AF_INET, terminated, found.bytes + 12) != 1
        && inet_pton(AF_INET6, terminated, found.bytes) != 1) {
        return false;
    }
    *address = found;
    return true;
}

bool aka_range_contains(const struct aka_range *range,
                        const struct aka_address *address)
{
    unsigned whole = range->prefix_bits / 8U;
    unsigned rest = range->prefix_bits % 8U;

    if (memcmp(range->base.bytes, address->bytes, whole) != 0) {
        return false;
    }
    return rest == 0
           || (range->base.bytes[whole] ^ address->bytes[whole]) >> (8 - rest)
                  == 0;
}

bool aka_address_is_private(const struct aka_address *address)
{
    for (size_t i = 0; i < AKA_COUNT_OF(private_ranges); i++) {
        if (aka_range_contains(&private_ranges[i], address)) {
            return true;
        }
    }
    return false;
}

bool aka_address_is_localhost(const struct aka_address *address)
{
    static const struct aka_address v4 = {{[10] = 0xff, 0xff, 127, 0, 0, 1}};
    static const struct aka_address v6 = {{[15] = 1}};

    return aka_address_equals(address, &v4) || aka_address_equals(address, &v6);
}

bool aka_address_equals(const struct aka_address *a,
                        const struct aka_address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}
