/* SPDX-License-Identifier: Apache-2.0 */
/* The tuning of what `auto` learns. */
#ifndef AKA_LEARN_TUNING_H
#define AKA_LEARN_TUNING_H

#include "aka/base.h"

/* How often shared estimates are brought up to date, at most. It is about the
 * least delay that a visitor can notice. */
#define AKA_TICK_US (50 * AKA_MS)

/* The timeout until something is learned: longer than most gaps in a page. */
#define AKA_CAUTIOUS_US (500 * AKA_MS)

/* A wait this brief holds a worker for less than a reconnect would. It teaches
 * in proportion to its length, so no client adds over 50 samples a second. */
#define AKA_BRIEF_US (20 * AKA_MS)

/* A page's gaps add up to about so many timeouts. A connection stops teaching
 * then, so that those which poll cannot outvote those which come and go. */
#define AKA_PAGE_TIMEOUTS 3

/* In a group that is always short no wait outlasts the timeout, and nothing
 * would show that it had become too short. So one in so many is left longer. */
#define AKA_LONGER_EVERY 16U

/* By this age the bar for the foot has doubled, so that traffic with no valley
 * gets a timeout too. */
#define AKA_PATIENCE_US (4 * AKA_SECOND)

/* An update needs so many new waits, and comes once a tick at most. Old
 * ones fade over the second number, which keeps the tail's bins filled. */
#define AKA_UPDATE_WAITS 32U
#define AKA_MEMORY_WAITS 2048U

/* The weight of the past in the timeout, which smooths the steps of the bins.
 */
#define AKA_TIMEOUT_ALPHA 0.8

/* The burst is over where waiting on yields less than this share of what the
 * wait has yielded so far. That is judged over bins that span a factor of 1.3,
 * as a single one has too few samples. */
#define AKA_FOOT_SHARE 0.2
#define AKA_FOOT_BINS 3U

/* Reuses per second of waiting that are too few to hold a worker for. It gives
 * a timeout to traffic that has no burst at all. */
#define AKA_NEGLIGIBLE_YIELD 0.1

/* In the gateway, a connection is kept for so many times the age by which this
 * share of the reuses have come. */
#define AKA_PAUSE_MARGIN 2
#define AKA_PAUSE_SHARE 0.95

/* That is updated at most so many times in one timeout, since a wait takes that
 * long to show its end. Pauses are few, so they fade over fewer waits. */
#define AKA_PAUSE_UPDATES 8
#define AKA_PAUSE_MEMORY_WAITS 512U

#endif
