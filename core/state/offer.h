/* SPDX-License-Identifier: Apache-2.0 */
/* What an idle worker would do for a newcomer, and how it is asked to.
 *
 * Up to two workers with an offer, in different processes, also watch the
 * listeners. When newcomers wait there, a watcher picks offers and wakes their
 * workers. The second is for when the first is stopped or swapped out. */
#ifndef AKA_OFFER_H
#define AKA_OFFER_H

#include "aka/state/worker.h"

/* A watcher renews its post this often, and loses it half as long after. */
#define AKA_WATCH_PERIOD_US AKA_SECOND

enum aka_offer {
    AKA_OFFER_NONE,
    AKA_OFFER_CLOSE, /* an idle connection, which frees the worker */
    AKA_OFFER_ROOM   /* an event child, which accepts without being asked */
};

struct aka_offer_terms {
    enum aka_offer kind;
    aka_us expires_us;
    uint32_t vhost;       /* to close: the connection's */
    aka_us idle_since_us; /* the same */
};

/* Makes or renews an offer. One that has been picked stays picked. */
void aka_offer_make(const struct aka_worker *worker,
                    const struct aka_offer_terms *terms);

/* Returns the offer that there was, picked or not, and whether the worker had
 * been called to a post that it will not take now. */
enum aka_offer aka_offer_withdraw(const struct aka_worker *worker,
                                  bool *was_appointed);

/* The worker's offer if it has been picked, or else AKA_OFFER_NONE. */
enum aka_offer aka_offer_picked(const struct aka_worker *worker);

/* Marks a pick as dealt with, just before the offer is withdrawn. */
void aka_offer_accept(const struct aka_worker *worker);

/* A record's offer if it still stands, or else AKA_OFFER_NONE. */
enum aka_offer aka_offer_of(const struct aka_group *group,
                            const struct aka_record *record, aka_us now_us);

/* Between these two, `thread` is woken when it has to look at its offer, and
 * only once. The second returns whether anyone has set out to wake it. */
void aka_offer_sleep(const struct aka_worker *worker, int32_t thread);
bool aka_offer_awake(const struct aka_worker *worker);

typedef void aka_wake_fn(int32_t thread);

/* Picks the offer that costs least, and wakes its worker. False if there is
 * none. `is_overdue`: the last one picked has had time to answer. */
bool aka_offer_pick(const struct aka_group *group, bool is_overdue,
                    aka_wake_fn *wake, aka_us now_us);

enum aka_post {
    AKA_POST_NONE,
    AKA_POST_KEPT,
    AKA_POST_RENEWED /* or taken just now */
};

/* Keeps the worker's post as a watcher, or takes one that is vacant. */
enum aka_post aka_watch_take(const struct aka_worker *worker, aka_us now_us);

/* Returns whether it had one. */
bool aka_watch_leave(const struct aka_worker *worker);

/* Wakes a worker to take a post, if one is vacant. */
void aka_watch_appoint(const struct aka_group *group, aka_wake_fn *wake,
                       aka_us now_us);

/* Wakes the watchers, for demand that no listener shows. */
void aka_watch_alert(const struct aka_group *group, aka_wake_fn *wake,
                     aka_us now_us);

#endif
