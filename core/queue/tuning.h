/* SPDX-License-Identifier: Apache-2.0 */
/* Every number that the queue's decisions rest on. */
#ifndef AKA_QUEUE_TUNING_H
#define AKA_QUEUE_TUNING_H

#include "aka/memory/limits.h"

/* A route or an address may hold this many workers for each that it leaves
 * free. Alone, it then has 14 of 16 or 136 of 150. Slow requests together may
 * hold twice as many. */
#define SHARE 10

/* No share is less than one in this many workers. Else a route could be kept
 * to one worker by many others that each hold little. */
#define LEAST_SHARE 4

/* A wait behind a request this short goes unnoticed. */
#define QUICK_US (100 * AKA_MS)

/* A request is first measured at this age. Before it, little memory or CPU can
 * have been used, and a measurement would cost too large a part of it. */
#define BRIEF_US (10 * AKA_MS)

/* It is measured again whenever its age has grown by one in this many. */
#define AGE_STEP 4

/* The weight of the old average in a route's costs. A route that has recovered
 * is believed after about ten requests. */
#define ALPHA 0.75

/* A route that nobody asks for loses half of its hits in this time. */
#define HALF_LIFE_US (3600 * AKA_SECOND)

/* So many routes of one extension that hang at once point to a backend that
 * they share, and that the others may share too. */
#define OUTAGE_ROUTES 3

/* An address with more requests than one browser makes goes behind the other
 * addresses on its route. */
#define BROWSER_REQUESTS 6

/* Growth below this is the noise of any request, and not worth a fork. */
#define SMALL_KB (4 * AKA_MB_IN_KB)

/* What a request may turn out to take until it has been seen: half of PHP's
 * default memory_limit. */
#define DOUBT_KB (64 * AKA_MB_IN_KB)

/* Routes that hold no memory may go over the budget by one part in this many,
 * so that a flood which fills it does not stop the rest of the site. */
#define SLACK 10

/* One request for each CPU would leave it idle whenever that one waits. */
#define RUNNABLE_PER_CPU 2

/* A route is costly if its requests want a CPU for one part in this many of
 * their time. The others mostly wait for something else. */
#define COSTLY 8

/* Requests that get nowhere for this long may be waiting for one that waits for
 * them. It is well under the 5 s that WordPress gives a call to itself. */
#define PATIENCE_US (2 * AKA_SECOND)

/* How many times longer to wait where going ahead may well do harm. */
#define RELUCTANCE 8

#endif
