/* The limit that the event MPM puts on each child's connections. */
#ifndef AKA_EVENT_LIMIT_H
#define AKA_EVENT_LIMIT_H

#include "aka/base.h"

/* How many connections a child should shed to go on accepting. `factor` is
 * the whole part of AsyncRequestWorkerFactor. */
uint32_t aka_event_excess(uint32_t connections, uint32_t threads,
                          uint32_t busy_threads, uint32_t factor);

/* Whether such a child could take newcomers off its siblings for a while. */
bool aka_event_is_ample(uint32_t connections, uint32_t threads,
                        uint32_t busy_threads, uint32_t factor);

#endif
