/* SPDX-License-Identifier: Apache-2.0 */
/* A header's traits come from its own bytes, which are not terminated, and
 * not from the case of its name. The input is NAME:VALUE. */
#include "fuzz.h"

#include <ctype.h>

#include "aka/policy/client.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *line = (const char *)data;
    const char *colon = memchr(line, ':', size);
    size_t length = colon ? (size_t)(colon - line) : 0;
    char *upper = length > 0 ? malloc(length) : NULL;
    unsigned traits;

    if (upper == NULL) {
        return 0;
    }
    for (size_t i = 0; i < length; i++) {
        upper[i] = (char)toupper(data[i]);
    }
    traits =
        aka_header_traits(line, length, colon + 1, size - length - 1, NULL);
    REQUIRE(traits
            == aka_header_traits(upper, length, colon + 1, size - length - 1,
                                 NULL));
    REQUIRE(!(traits & (AKA_TRAIT_SAFE_METHOD | AKA_TRAIT_OPAQUE)));
    free(upper);
    return 0;
}
