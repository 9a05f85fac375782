/* SPDX-License-Identifier: Apache-2.0 */
#include "state/peers.h"

#include "learn/ewma.h"
#include "aka/digest.h"

#define WAIT_MEMORY_S 5U
#define LONGEST_WAIT_US (60 * AKA_SECOND)
#define WAIT_ALPHA 0.98

/* No decision turns on waits this short, and they come by the thousand. */
#define NEGLIGIBLE_US (5 * AKA_MS)

uint64_t aka_peer_key(const struct aka_address *address)
{
    return aka_digest(AKA_DIGEST_START, address->bytes, sizeof address->bytes);
}

static uint32_t tag_of(uint64_t key)
{
    return (uint32_t)(key >> 32);
}

static uint32_t seconds_of(aka_us now_us)
{
    return (uint32_t)(now_us / AKA_SECOND);
}

static uint32_t left_s(const _Atomic uint32_t *until_s, aka_us now_us)
{
    uint32_t left = AKA_LOAD(until_s) - seconds_of(now_us);

    return left <= WAIT_MEMORY_S + 1 ? left : 0;
}

/* Most requests change nothing, and then leave the cache line clean. */
static void extend(_Atomic uint32_t *until_s, uint32_t memory_s, aka_us now_us)
{
    if (left_s(until_s, now_us) < memory_s) {
        AKA_STORE(until_s, seconds_of(now_us) + memory_s);
    }
}

static bool has_waits(const struct aka_peer *peer, uint64_t key, aka_us now_us)
{
    return AKA_LOAD(&peer->wait_tag) == tag_of(key)
           && left_s(&peer->wait_until_s, now_us) > 0;
}

struct aka_peer_waits aka_peer_waits(const struct aka_peers *peers,
                                     uint64_t key, aka_us now_us)
{
    const struct aka_peer *peer = &peers->entries[key % AKA_PEER_ENTRIES];

    if (!has_waits(peer, key, now_us)) {
        return (struct aka_peer_waits){0};
    }
    return (struct aka_peer_waits){
        AKA_LOAD(&peer->wait_us),
        (uint32_t)aka_min(AKA_LOAD(&peer->waits), AKA_PEER_COUNT_MAX),
        (uint32_t)aka_min(AKA_LOAD(&peer->arrivals), AKA_PEER_COUNT_MAX)};
}

static struct aka_peer *entry_for_waits(struct aka_peers *peers, uint64_t key,
                                        aka_us now_us)
{
    struct aka_peer *peer = &peers->entries[key % AKA_PEER_ENTRIES];

    if (!has_waits(peer, key, now_us)) {
        AKA_STORE(&peer->waits, 0);
        AKA_STORE(&peer->arrivals, 0);
        AKA_STORE(&peer->wait_tag, tag_of(key));
        AKA_STORE(&peer->wait_until_s, seconds_of(now_us) + WAIT_MEMORY_S);
    }
    return peer;
}

void aka_peer_note_arrival(struct aka_peers *peers, uint64_t key, aka_us now_us)
{
    struct aka_peer *peer = entry_for_waits(peers, key, now_us);

    if (AKA_LOAD(&peer->arrivals) < AKA_PEER_COUNT_MAX) {
        AKA_ADD(&peer->arrivals, 1);
    }
}

/* It is a plain mean until there are enough for the EWMA. */
void aka_peer_note_wait(struct aka_peers *peers, uint64_t key, aka_us waited_us,
                        aka_us now_us)
{
    struct aka_peer *peer = entry_for_waits(peers, key, now_us);
    struct aka_peer_waits known = aka_peer_waits(peers, key, now_us);
    double alpha = known.count / (known.count + 1.0);

    extend(&peer->wait_until_s, WAIT_MEMORY_S, now_us);
    if (known.count == AKA_PEER_COUNT_MAX && known.mean_us < NEGLIGIBLE_US
        && waited_us < NEGLIGIBLE_US) {
        return;
    }
    AKA_STORE(&peer->wait_us,
              (uint32_t)aka_ewma(known.mean_us,
                                 aka_clamp(waited_us, 0, LONGEST_WAIT_US),
                                 alpha < WAIT_ALPHA ? alpha : WAIT_ALPHA));
    AKA_STORE(&peer->waits,
              (uint16_t)aka_min(known.count + 1, AKA_PEER_COUNT_MAX));
}
