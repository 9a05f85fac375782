/* SPDX-License-Identifier: Apache-2.0 */
/* Up to two workers with an offer, in different processes, also watch the
 * listeners. The second is for when the first is stopped or swapped out. */
#ifndef AKA_WATCH_H
#define AKA_WATCH_H

#include "state/offer.h"

/* A watcher renews its lease this often, and loses it half as long after. */
#define AKA_WATCH_PERIOD_US AKA_SECOND

enum aka_lease {
    AKA_LEASE_NONE,
    AKA_LEASE_KEPT,
    AKA_LEASE_RENEWED /* or taken just now */
};

/* Keeps the worker's lease, or takes one that is vacant. */
enum aka_lease aka_watch_take(const struct aka_worker *worker, aka_us now_us);

/* Returns whether it had one. */
bool aka_watch_leave(const struct aka_worker *worker);

/* Wakes a worker to take a lease, if one is vacant. */
void aka_watch_appoint(const struct aka_group *group, aka_wake_fn *wake,
                       aka_us now_us);

/* Wakes the watchers, for newcomers that no listener shows. */
void aka_watch_alert(const struct aka_group *group, aka_wake_fn *wake,
                     aka_us now_us);

#endif
