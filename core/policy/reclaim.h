/* SPDX-License-Identifier: Apache-2.0 */
/* How many idle connections to close: one for each newcomer that waits. */
#ifndef AKA_RECLAIM_H
#define AKA_RECLAIM_H

#include "policy/pressure.h"

/* How many offers to pick now. While there is a queue, ask again every
 * AKA_LOOK_PERIOD_US. */
uint32_t aka_reclaim_need(struct aka_pressure *pressure,
                          const struct aka_load *load, aka_us now_us);

/* Notes that one more worker is on its way to the queue, or takes one back. */
void aka_reclaim_picked(struct aka_pressure *pressure, aka_us now_us);
void aka_reclaim_declined(struct aka_pressure *pressure);

#endif
