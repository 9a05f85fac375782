/* SPDX-License-Identifier: Apache-2.0 */
/* What each address has done lately, for judging a connection that has not
 * yet shown what it is. Addresses share a fixed number of entries, and a clash
 * only ever errs toward caution. */
#ifndef AKA_PEERS_H
#define AKA_PEERS_H

#include "aka/address.h"

#define AKA_PEER_ENTRIES 16384U

struct aka_peer {
    _Atomic uint32_t wait_tag;
    _Atomic uint32_t wait_until_s;
    _Atomic uint32_t wait_us; /* see struct aka_peer_waits */
    _Atomic uint16_t waits;
    _Atomic uint16_t arrivals;
};

/* Shared. All zeroes knows nobody. */
struct aka_peers {
    struct aka_peer entries[AKA_PEER_ENTRIES];
};

uint64_t aka_peer_key(const struct aka_address *address);

/* What is known of an address's idle waits. It is forgotten a few seconds after
 * the last of them. The counts stop at AKA_PEER_COUNT_MAX. */
struct aka_peer_waits {
    aka_us mean_us;
    uint32_t count;
    uint32_t arrivals; /* connections that it has opened */
};

#define AKA_PEER_COUNT_MAX 255U

void aka_peer_note_arrival(struct aka_peers *peers, uint64_t key,
                           aka_us now_us);
void aka_peer_note_wait(struct aka_peers *peers, uint64_t key, aka_us waited_us,
                        aka_us now_us);
struct aka_peer_waits aka_peer_waits(const struct aka_peers *peers,
                                     uint64_t key, aka_us now_us);

#endif
