#include "aka/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <string.h>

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

/* Returns the length of the address in bits, or 0 if it is none. */
static unsigned parse_address(struct aka_address *address, const char *text,
                              size_t length)
{
    char copy[INET6_ADDRSTRLEN];
    struct in_addr v4;

    /* Listen and <VirtualHost> teach people to bracket IPv6 addresses. */
    if (length > 2 && text[0] == '[' && text[length - 1] == ']') {
        text++;
        length -= 2;
    }
    if (length >= sizeof copy) {
        return 0;
    }
    memcpy(copy, text, length);
    copy[length] = '\0';
    if (inet_pton(AF_INET, copy, &v4) == 1) {
        map_v4(address, &v4);
        return ADDRESS_BITS - V4_PREFIX_BITS;
    }
    return inet_pton(AF_INET6, copy, address->bytes) == 1 ? ADDRESS_BITS : 0;
}

bool aka_range_parse(struct aka_range *range, const char *text, size_t length)
{
    const char *slash = memchr(text, '/', length);
    size_t address_length = slash ? (size_t)(slash - text) : length;
    unsigned width = parse_address(&range->base, text, address_length);
    unsigned bits = slash ? 0 : width;

    if (width == 0 || address_length + 1 == length) {
        return false;
    }
    for (size_t i = address_length + 1; i < length; i++) {
        if (text[i] < '0' || text[i] > '9') {
            return false;
        }
        bits = bits * 10 + (unsigned)(text[i] - '0');
        if (bits > width) {
            return false;
        }
    }
    range->prefix_bits = (uint8_t)(ADDRESS_BITS - width + bits);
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
