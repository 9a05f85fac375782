/* SPDX-License-Identifier: Apache-2.0 */
/* A worker whose connection is past its timeout offers to close it for a
 * newcomer. One that watches the listeners picks the offer, and wakes it. */
#ifndef AKA_OFFER_H
#define AKA_OFFER_H

#include "aka/state/worker.h"

/* The bits of a record's `offer`. */
enum aka_offer_flag {
    AKA_OFFER_MADE = 1 << 0,
    AKA_OFFER_PICKED = 1 << 1,
    AKA_OFFER_ASLEEP = 1 << 2,
    AKA_OFFER_WOKEN = 1 << 3,
    AKA_OFFER_APPOINTED = 1 << 4 /* to watch, which it has not tried yet */
};

typedef void aka_wake_fn(int32_t thread);

/* Makes or renews an offer. One that has been picked stays picked. */
void aka_offer_make(const struct aka_worker *worker, aka_us idle_since_us);

/* Returns the flags that it had. */
unsigned aka_offer_withdraw(const struct aka_worker *worker);

bool aka_offer_is_picked(const struct aka_worker *worker);

/* Whether a record has an offer that nobody has picked. */
bool aka_offer_is_open(const struct aka_record *record);

/* Between these two, `thread` is woken when it has to look at its offer, and
 * only once. The second returns whether anyone has set out to wake it. */
void aka_offer_sleep(const struct aka_worker *worker, int32_t thread);
bool aka_offer_awake(const struct aka_worker *worker);

/* Sets `flags` on an offer if it is open, and wakes its worker if need be. */
bool aka_offer_call(struct aka_record *record, unsigned flags,
                    aka_wake_fn *wake);

/* Picks the connection that has been idle longest. False if there is none. */
bool aka_offer_pick(const struct aka_group *group, aka_wake_fn *wake);

#endif
