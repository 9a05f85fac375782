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
    _Atomic uint32_t wait_us; /* the mean of its idle waits */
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

void aka_peer_note_wait(struct aka_peers *peers, uint64_t key, aka_us waited_us,
                        aka_us now_us);

/* How long its connections stay idle after a response. It starts out long, and
 * takes more waits than any page has to come down to milliseconds. */
aka_us aka_peer_wait_us(const struct aka_peers *peers, uint64_t key,
                        aka_us now_us);

#endif
