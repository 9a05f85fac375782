/* SPDX-License-Identifier: Apache-2.0 */
/* Peer addresses, and the ranges of them that are protected. */
#ifndef AKA_ADDRESS_H
#define AKA_ADDRESS_H

#include <sys/socket.h>

#include "aka/str.h"

/* IPv4 is held as IPv4-mapped IPv6, which is also how a dual-stack listener
 * reports it. */
struct aka_address {
    uint8_t bytes[16];
};

struct aka_range {
    struct aka_address base;
    uint8_t prefix_bits;
};

/* False unless the address is IPv4 or IPv6. */
bool aka_address_from(struct aka_address *address, const struct sockaddr *sa);

/* False, with `address` unchanged, unless the text is one whole address. */
bool aka_address_parse(struct aka_address *address, struct aka_str text);

/* Reads ADDRESS, ADDRESS/BITS or ADDRESS/NETMASK from text that need not be
 * terminated. An IPv4 address may be partial: 10.1 is 10.1.0.0/16. */
bool aka_range_parse(struct aka_range *range, const char *text, size_t length);

bool aka_range_contains(const struct aka_range *range,
                        const struct aka_address *address);

/* RFC 1918, 100.64/10, link-local and fc00::/7. Loopback is not private. */
bool aka_address_is_private(const struct aka_address *address);

/* 127.0.0.1 or ::1. */
bool aka_address_is_localhost(const struct aka_address *address);

bool aka_address_equals(const struct aka_address *a,
                        const struct aka_address *b);

#endif
