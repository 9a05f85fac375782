/* SPDX-License-Identifier: Apache-2.0 */
/* One sample of the whole server, with every value bounded. */
#ifndef AKA_SAMPLE_H
#define AKA_SAMPLE_H

#include "aka/state/history.h"

struct aka_sample {
    struct aka_workers workers;
    struct aka_gateway_report gateway;
    struct aka_memory_report memory;
    aka_us timeout_us;     /* the main server's */
    int64_t configuration; /* changes with the main settings */
    enum aka_model model;
    enum aka_variant variant;

    /* From aka_sample_explain(). */
    enum aka_bottleneck bottleneck;
    struct aka_culprit culprit;
};

/* It writes nothing to the state. */
struct aka_sample aka_sample_take(const struct aka_state *state,
                                  const struct aka_observation *seen,
                                  aka_us now_us);

/* The least that the first in the listeners' queues has waited: the time for
 * which they have stood with nobody admitted. */
aka_us aka_history_standing_us(const struct aka_state *state, aka_us now_us);

/* cause.c: fills in the bottleneck and the culprit. */
void aka_sample_explain(struct aka_sample *sample, const struct aka_top *top);

/* shortage.c: extends one by a sample that has a queue, or starts the next and
 * returns true. */
bool aka_shortage_extend(struct aka_shortage *shortage,
                         const struct aka_sample *sample, aka_us now_us);

#endif
