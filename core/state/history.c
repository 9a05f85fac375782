/* SPDX-License-Identifier: Apache-2.0 */
#include "state/history.h"

#include "state/layout.h"

void aka_history_record(const struct aka_state *state, aka_us now_us)
{
    uint32_t step = (uint32_t)(now_us / AKA_HISTORY_STEP_US);
    uint32_t index = step % AKA_HISTORY_POINTS;
    struct aka_history_point *point = &state->header->history[index];
    struct aka_census census;

    if (AKA_LOAD(&point->step) == step) {
        return;
    }
    for (uint32_t i = 0; i < state->shape.vhosts; i++) {
        if (AKA_LOAD(&state->vhosts[i].in_use) && aka_vhost_is_used(state, i)) {
            AKA_STORE(&state->learned[i].history_timeout_ms[index],
                      (uint32_t)(aka_vhost_reported_us(state, i) / AKA_MS));
        }
    }
    census = aka_census_of_server(state, now_us);
    AKA_STORE(&point->occupied, aka_census_occupied(&census));
    AKA_STORE(&point->serving, census.counts[AKA_WORKER_SERVING]);
    AKA_STORE(&point->idle, census.counts[AKA_WORKER_IDLE]);
    AKA_STORE(&point->silent, census.counts[AKA_WORKER_SILENT]);
    atomic_store(&point->step, step);
}
