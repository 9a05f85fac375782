/* SPDX-License-Identifier: Apache-2.0 */
/* The tuning of reclaiming and announcing. */
#ifndef AKA_POLICY_TUNING_H
#define AKA_POLICY_TUNING_H

#include "learn/tuning.h"

/* How often the worker that has been idle longest checks the listen queue: as a
 * rule, and while workers are short. The second is too brief to be felt. */
#define AKA_CHECK_US (10 * AKA_MS)
#define AKA_CHECK_SHORT_US (2 * AKA_MS)

/* Ranks stop here, so that every reclaimable worker checks once a second. */
#define AKA_RANK_MAX 99U

/* How long a group counts as short after a newcomer had to wait. It spans the
 * lulls between the bursts of one crowd. */
#define AKA_SHORT_US (5 * AKA_SECOND)

/* For so long after a shortage, browsers are promised no timeout. It outlasts
 * most visitors' reading, so the next shortage finds none relying on one. */
#define AKA_WARY_US (60 * AKA_SECOND)

/* One in so many of a group's workers is a few. A queue of that length costs
 * less than the reconnects that would shorten it, and so many are kept free of
 * protected connections. */
#define AKA_FEW_DIVISOR 8

/* How fast the share of announced closes moves, per second, while the queue is
 * off by a few. It is slow, since a page takes seconds to feel a change. */
#define AKA_ANNOUNCE_GAIN 0.1

/* With every response closing, no client could show how it waits. */
#define AKA_ANNOUNCE_MAX_PPM 970000

/* The weight of the past in the means of set-up times and of idle waits, which
 * vary widely from one client to the next. */
#define AKA_COST_ALPHA 0.98

/* So many brief waits show a client that never pauses. One connection of a
 * browser has fewer in almost any page. */
#define AKA_RESTLESS_WAITS 32U

/* While a client shakes hands on many connections at once, its others wait for
 * up to this many times as long as one of those takes. */
#define AKA_BUSY_SETUPS 3

/* How long a client in a burst keeps its worker while others wait long. In a
 * flood the queue is slow to pass, so it has time for any page. */
#define AKA_TURN_US (400 * AKA_MS)
#define AKA_FLOOD_TURN_US (2 * AKA_SECOND)

/* So long a KeepAliveTimeout is set for a balancer, whose connections outlive
 * its bursts. Were they to fill the pool, its health checks would fail. */
#define AKA_BALANCER_CEILING_US (60 * AKA_SECOND)

#endif
