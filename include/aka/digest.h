/* SPDX-License-Identifier: Apache-2.0 */
/* FNV-1a, for telling configurations apart. It resists no attacker. */
#ifndef AKA_DIGEST_H
#define AKA_DIGEST_H

#include "aka/base.h"

#define AKA_DIGEST_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t aka_digest(uint64_t digest, const void *bytes,
                                  size_t length)
{
    for (size_t i = 0; i < length; i++) {
        /* The analyser takes the later bytes of a number to be uninitialised.
         * NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign) */
        digest ^= ((const unsigned char *)bytes)[i];
        digest *= UINT64_C(0x100000001b3);
    }
    return digest;
}

#endif
