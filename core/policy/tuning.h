/* SPDX-License-Identifier: Apache-2.0 */
/* The tuning of reclaiming and announcing. */
#ifndef AKA_POLICY_TUNING_H
#define AKA_POLICY_TUNING_H

#include "learn/tuning.h"

/* How often the worker that has been idle longest checks the listen queue: as a
 * rule, and while workers are short. The second is too brief to be felt. */
#define AKA_CHECK_US (10 * AKA_MS)
#define AKA_CHECK_SHORT_US (2 * AKA_MS)

/* How long the queue must stand while there are free workers for all of it.
 * Those are only waiting for a CPU or the accept mutex, as another would. */
#define AKA_FREE_PATIENCE_US AKA_SECOND

/* Ranks stop here, so that every reclaimable worker checks once a second. */
#define AKA_RANK_MAX 99U

/* How long a group counts as short after a newcomer had to wait. It spans the
 * lulls between the bursts of one crowd. */
#define AKA_SHORT_US (5 * AKA_SECOND)

/* For this long after a shortage, browsers get no Keep-Alive header. Most
 * visitors read for less, so the next shortage finds none that relies on one.
 */
#define AKA_RECENT_US (60 * AKA_SECOND)

/* "A few" is one in this many of a group's workers. A queue of that length
 * costs less than the reconnects that would shorten it. That many workers are
 * also kept free of protected connections. */
#define AKA_FEW_DIVISOR 8

/* How fast the share of announced closes moves, per second, while the queue is
 * off by a few. It is slow, since a page takes seconds to feel a change. */
#define AKA_ANNOUNCE_GAIN 0.1

/* Some connections must stay open, or no idle wait could be measured. */
#define AKA_ANNOUNCE_MAX_PPM 970000

/* The weight of the past in the means of set-up times and of idle waits, which
 * vary widely from one client to the next. */
#define AKA_COST_ALPHA 0.98

/* A client with this many brief waits sends requests nonstop. One connection of
 * a browser has fewer in almost any page. */
#define AKA_NONSTOP_WAITS 32U

/* While a client shakes hands on many connections at once, its others wait for
 * up to this many times as long as one of those takes. */
#define AKA_BUSY_SETUPS 3

/* How long a client in a burst keeps its worker while others wait long. In a
 * flood the queue is slow to pass, so it has time for any page. */
#define AKA_SLICE_US (400 * AKA_MS)
#define AKA_FLOOD_SLICE_US (2 * AKA_SECOND)

/* A KeepAliveTimeout above this is taken to be set for a balancer, which keeps
 * its connections between bursts. If they filled the pool, its health checks
 * would fail. */
#define AKA_BALANCER_CEILING_US (60 * AKA_SECOND)

#endif
