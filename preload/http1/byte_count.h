/* SPDX-License-Identifier: Apache-2.0 */
/* The bytes that have crossed a connection. A server can move some past the
 * shim, through stdio, a duplicate or a child, but not past the kernel. */
#ifndef AKA_BYTE_COUNT_H
#define AKA_BYTE_COUNT_H

#include "aka/base.h"

struct aka_byte_count {
    uint64_t in;
    uint64_t out;
};

/* The kernel's count of what was received and what was acknowledged, where a
 * FIN is one byte. All zeroes if it will not tell. */
struct aka_byte_count aka_byte_count_of(int fd);

#endif
