/* SPDX-License-Identifier: Apache-2.0 */
#include "runtime/returns.h"

#include "aka/digest.h"
#include "state/layout.h"

/* A peer's entries lie in this many places, enough for one browser. */
#define WAYS 8U

/* An entry has the peer's tag above these bits, and in them the second until
 * which the gateway could have kept the connection. */
#define SECOND_BITS 32

static uint32_t tag_of(const struct aka_connection *connection)
{
    return (uint32_t)aka_digest(AKA_DIGEST_START, &connection->peer,
                                sizeof connection->peer);
}

static _Atomic uint64_t *entry_of(const struct aka_connection *connection,
                                  uint32_t tag, unsigned way)
{
    return &connection->group->state->header
                ->expired[(tag + way) % AKA_EXPIRED_ENTRIES];
}

static bool is_current(uint64_t entry, aka_us now_us)
{
    return (uint32_t)entry > now_us / AKA_SECOND;
}

void aka_returns_note_expiry(const struct aka_connection *connection,
                             aka_us now_us)
{
    uint32_t tag = tag_of(connection);
    aka_us until_us =
        connection->idle_since_us
        + aka_settings_max_us(connection->settings, connection->ceiling_us);

    for (unsigned way = 0; way < WAYS; way++) {
        _Atomic uint64_t *shared = entry_of(connection, tag, way);
        uint64_t entry = AKA_LOAD(shared);

        if (!is_current(entry, now_us)
            && atomic_compare_exchange_strong(
                shared, &entry,
                (uint64_t)tag << SECOND_BITS
                    | (uint32_t)(until_us / AKA_SECOND))) {
            return;
        }
    }
}

bool aka_returns_claim(const struct aka_connection *connection, aka_us now_us)
{
    uint32_t tag = tag_of(connection);

    for (unsigned way = 0; way < WAYS; way++) {
        _Atomic uint64_t *shared = entry_of(connection, tag, way);
        uint64_t entry = AKA_LOAD(shared);

        if (entry >> SECOND_BITS == tag && is_current(entry, now_us)
            && atomic_compare_exchange_strong(shared, &entry, 0)) {
            return true;
        }
    }
    return false;
}
