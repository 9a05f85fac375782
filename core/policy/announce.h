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

/* How a connection that may not be closed later counts toward the limits. */
enum aka_tenure {
    AKA_TENURE_NONE,
    AKA_TENURE_BURST,
    AKA_TENURE_PAUSING /* or not known */
};

/* The worker time that a request took besides being answered: on a new
 * connection, and on one that was kept. */
void aka_announce_note_setup(struct aka_pressure *pressure, aka_us setup_us,
                             aka_us now_us);
void aka_announce_note_idle(struct aka_pressure *pressure, aka_us idle_us,
                            aka_us now_us);

/* Call once a tick, after aka_pressure_measure(). */
void aka_announce_steer(struct aka_pressure *pressure,
                        const struct aka_load *load, aka_us elapsed_us,
                        aka_us now_us);

/* Whether it is to make way for those in the queue, whoever its client is. */
bool aka_announce_is_due(struct aka_pressure *pressure,
                         const struct aka_candidate *candidate, aka_us now_us);

/* For a protected connection. The second says whether it may stay, by a `load`
 * that counts it already. */
enum aka_tenure aka_announce_tenure(const struct aka_pressure *pressure,
                                    const struct aka_candidate *candidate);
bool aka_announce_has_place(const struct aka_pressure *pressure,
                            const struct aka_load *load,
                            const struct aka_candidate *candidate);

#endif
