/* SPDX-License-Identifier: Apache-2.0 */
/* A range that parses holds exactly the addresses that share its prefix. */
#include "fuzz.h"

#include "aka/address.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct aka_range range;

    if (!aka_range_parse(&range, (const char *)data, size)) {
        return 0;
    }
    REQUIRE(range.prefix_bits <= 128);
    for (unsigned bit = 0; bit < 128; bit++) {
        struct aka_address other = range.base;

        other.bytes[bit / 8] ^= (uint8_t)(0x80U >> bit % 8);
        REQUIRE(aka_range_contains(&range, &other)
                == (bit >= range.prefix_bits));
    }
    return 0;
}
