/* SPDX-License-Identifier: Apache-2.0 */
/* A child of the event MPM, which stops accepting at a number of connections
 * that falls as its threads get busy. */
#ifndef AKA_RUNTIME_EVENT_H
#define AKA_RUNTIME_EVENT_H

#include "aka/state/worker.h"

struct aka_event_load {
    uint32_t connections;
    uint32_t threads;
    uint32_t busy_threads;
    uint32_t factor; /* the whole part of AsyncRequestWorkerFactor */
};

/* Whether it could take newcomers off its siblings for a while. */
bool aka_event_has_room(const struct aka_event_load *load);

/* Whether it has to shed a connection to go on accepting. While a sibling has
 * room it can just stop. */
bool aka_event_must_shed(const struct aka_group *group,
                         const struct aka_event_load *load);

#endif
