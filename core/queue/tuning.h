/* SPDX-License-Identifier: Apache-2.0 */
/* Every number that the queue's decisions rest on. */
#ifndef AKA_QUEUE_TUNING_H
#define AKA_QUEUE_TUNING_H

#include "aka/memory/limits.h"

/* A request is first measured at this age. One that ends sooner has used too
 * little of anything to be worth limiting. */
#define BRIEF_US (10 * AKA_MS)

/* A wait this short goes unnoticed. */
#define QUICK_US (10 * BRIEF_US)

/* Requests that get nowhere for this long may be waiting for one that waits for
 * them. It is well under the 5 s that WordPress gives a call to itself. */
#define PATIENCE_US (10 * QUICK_US)

/* A request that takes this long is not expected to end. */
#define ENDLESS_US (10 * PATIENCE_US)

/* A host, path, value or address has a class of its own once it has been seen
 * this many times. A page with two files makes its reader known. */
#define SIGHTINGS 3

/* A request counts toward its classes for this long after its end. */
#define TRACE_US (4 * AKA_SECOND)

/* A request that waits counts for one part in this many. Otherwise visitors who
 * have fallen behind would look like a flood, and fall further behind. */
#define WAITING_PART 8

/* One part in this many of the work goes to the oldest requests, so that none
 * starves. */
#define OLDEST_PART 4

/* The reserve is one worker in this many, from 1 to 4. */
#define RESERVE_PART 8

/* So many routes of one application that hang at once point to something that
 * they share, and that its other routes may share too. */
#define OUTAGE_ROUTES 3

/* As many requests as a browser makes at once over HTTP/1. */
#define BROWSER_REQUESTS 6

/* One request for each CPU would leave it idle whenever that one waits. */
#define RUNNABLE_PER_CPU 2

/* The kernel shares the CPUs by thread. With this many requests for each busy
 * thread of another program, httpd still gets nine tenths of them. */
#define RUNNABLE_PER_NEIGHBOUR 9

/* The weight of the old average in a route's costs. A route that has recovered
 * is believed after about ten requests. */
#define ALPHA 0.75

/* The same for a share of its requests, which a few in a row must not tip. */
#define SHARE_ALPHA 0.9375

/* Growth below this is the noise of any request, and not worth a fork. */
#define SMALL_KB (4 * AKA_MB_IN_KB)

/* What a request may turn out to take until it has been seen: half of PHP's
 * default memory_limit. */
#define DOUBT_KB (64 * AKA_MB_IN_KB)

/* Routes that hold no memory may go over the budget by one part in this many,
 * so that a flood which fills it does not stop the rest of the site. */
#define SLACK 10

#endif
