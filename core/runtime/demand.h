/* SPDX-License-Identifier: Apache-2.0 */
/* What the core itself does with demand. */
#ifndef AKA_POLICY_DEMAND_H
#define AKA_POLICY_DEMAND_H

#include "aka/runtime/demand.h"
#include "policy/pressure.h"
#include "state/offer.h"

/* While newcomers wait, a watcher looks this often. */
#define AKA_LOOK_PERIOD_US AKA_MS

struct aka_load aka_load_of(const struct aka_group *group, uint32_t backlog,
                            aka_us now_us);

/* A watcher's look: picks an offer for each newcomer that needs one. Returns
 * whether any is waiting. */
bool aka_demand_meet(const struct aka_group *group, uint32_t backlog,
                     aka_wake_fn *wake, aka_us now_us);

#endif
