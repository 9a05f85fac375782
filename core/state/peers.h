/* SPDX-License-Identifier: Apache-2.0 */
/* What each address has done lately, for judging a connection that has not
 * yet shown what it is. Addresses share a fixed number of entries, and a clash
 * only ever errs toward caution. */
#ifndef AKA_PEERS_H
#define AKA_PEERS_H

#include "aka/address.h"

#define AKA_PEER_ENTRIES 16384U

struct aka_peer {
    _Atomic uint32_t browser_tag;
    _Atomic uint32_t browser_until_s;
    _Atomic uint32_t other_until_s; /* for every address of the entry */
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

enum aka_peer_request {
    AKA_PEER_BROWSER,
    AKA_PEER_BROWSER_FORM, /* a browser's headers, on a request like POST */
    AKA_PEER_OTHER
};

uint64_t aka_peer_key(const struct aka_address *address);

void aka_peer_note_request(struct aka_peers *peers, uint64_t key,
                           enum aka_peer_request request, aka_us now_us);

/* Whether it has lately sent a browser's request, and no other kind. */
bool aka_peer_is_browser(const struct aka_peers *peers, uint64_t key,
                         aka_us now_us);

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
