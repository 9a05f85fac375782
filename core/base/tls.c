/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/tls.h"

/* A record's header: its type, two bytes of version and two of length. */
#define HEADER_BYTES 5U
#define LENGTH_OFFSET 3U
#define TYPE_FIRST 20U
#define TYPE_HANDSHAKE 22U
#define TYPE_LAST 24U

void aka_tls_feed(struct aka_tls *tls, const void *bytes, size_t length)
{
    const uint8_t *next = bytes;

    while (length > 0 && !tls->lost) {
        size_t used = 1;

        if (tls->header_seen == HEADER_BYTES) {
            used = length < tls->body_left ? length : tls->body_left;
            tls->body_left = (uint16_t)(tls->body_left - used);
        }
        else {
            if (tls->header_seen == 0) {
                tls->begun = tls->begun || *next == TYPE_HANDSHAKE;
                tls->has_keys = tls->has_keys || *next != TYPE_HANDSHAKE;
                tls->lost =
                    !tls->begun || *next < TYPE_FIRST || *next > TYPE_LAST;
            }
            if (tls->header_seen >= LENGTH_OFFSET) {
                tls->body_left = (uint16_t)(tls->body_left << 8 | *next);
            }
            tls->header_seen++;
        }
        if (tls->header_seen == HEADER_BYTES && tls->body_left == 0) {
            tls->header_seen = 0;
        }
        next += used;
        length -= used;
    }
}

bool aka_tls_at_boundary(const struct aka_tls *tls)
{
    return tls->header_seen == 0 && !tls->lost;
}
