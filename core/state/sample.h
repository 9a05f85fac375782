/* SPDX-License-Identifier: Apache-2.0 */
/* One look at the whole server, with every value bounded. */
#ifndef AKA_SAMPLE_H
#define AKA_SAMPLE_H

#include "aka/state/history.h"
#include "aka/memory.h"

struct aka_sample {
    struct aka_workers workers;
    struct aka_memory_report memory;
    enum aka_bottleneck bottleneck; /* if there is one */
    int64_t configuration;          /* changes with the main settings */
};

/* It writes nothing to the state. */
struct aka_sample aka_sample_take(const struct aka_state *state,
                                  const struct aka_look *look, aka_us now_us);

#endif
