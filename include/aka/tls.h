/* SPDX-License-Identifier: Apache-2.0 */
/* Follows the record headers of a TLS stream. Half a record is the start of
 * a request that the TLS library holds and nobody else can see. */
#ifndef AKA_TLS_H
#define AKA_TLS_H

#include "aka/base.h"

/* All zeroes is the start of a stream. */
struct aka_tls {
    uint16_t body_left;
    uint8_t header_seen;
    bool begun;    /* the first byte was that of a handshake */
    bool has_keys; /* a later record was not: the handshake is about over */
    bool lost;     /* these bytes are not TLS records */
};

void aka_tls_feed(struct aka_tls *tls, const void *bytes, size_t length);
bool aka_tls_at_boundary(const struct aka_tls *tls);

/* Whether the stream began as something other than TLS. */
static inline bool aka_tls_is_absent(const struct aka_tls *tls)
{
    return tls->lost && !tls->begun;
}

#endif
