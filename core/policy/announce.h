/* SPDX-License-Identifier: Apache-2.0 */
/* Which responses say Connection: close. That frees a worker and loses no
 * request, but it sends the client through the queue again. */
#ifndef AKA_ANNOUNCE_H
#define AKA_ANNOUNCE_H

#include "policy/pressure.h"

/* What is known of a connection that is about to be answered. */
struct aka_candidate {
    uint32_t waits;   /* for a request after its first */
    aka_us waited_us; /* in all of those */
    aka_us kept_us;   /* since its first response */
    aka_us setup_us;  /* from the accept to its first request */
    aka_us ceiling_us;
};

/* A protected connection is never closed without notice, so it may keep its
 * worker for the whole KeepAliveTimeout. Quotas limit how many do. */
enum aka_quota {
    AKA_QUOTA_NONE,   /* it is not counted */
    AKA_QUOTA_BURST,  /* its requests have followed each other closely */
    AKA_QUOTA_PAUSING /* it pauses between requests, or has made only one */
};

/* These feed the two costs that a close trades: the time that a worker spends
 * on a new connection before its request, and on a kept one between requests.
 */
void aka_announce_note_setup(struct aka_pressure *pressure, aka_us setup_us,
                             aka_us now_us);
void aka_announce_note_idle(struct aka_pressure *pressure, aka_us idle_us,
                            aka_us now_us);

/* Call once a tick, after aka_pressure_measure(). */
void aka_announce_steer(struct aka_pressure *pressure,
                        const struct aka_load *load, aka_us elapsed_us,
                        aka_us now_us);

/* Whether to close it for the sake of the queue, whoever its client is. */
bool aka_announce_is_due(struct aka_pressure *pressure,
                         const struct aka_candidate *candidate, aka_us now_us);

/* The quota that a protected connection counts against, and whether that allows
 * it to stay. `load` counts the connection already. */
enum aka_quota aka_announce_quota(const struct aka_pressure *pressure,
                                  const struct aka_candidate *candidate);
bool aka_announce_fits_quota(const struct aka_pressure *pressure,
                             const struct aka_load *load,
                             const struct aka_candidate *candidate);

#endif
