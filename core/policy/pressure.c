/* SPDX-License-Identifier: Apache-2.0 */
#include "policy/pressure.h"

/* No listener's queue is longer, so a larger distance has wrapped. */
#define QUEUE_MAX (1U << 20)

uint32_t aka_pressure_ahead_of(const struct aka_pressure *pressure,
                               uint32_t position)
{
    uint32_t ahead = position - AKA_LOAD(&pressure->served);

    return ahead <= QUEUE_MAX ? ahead : 0;
}

void aka_pressure_served(struct aka_pressure *pressure, aka_us now_us)
{
    AKA_STORE(&pressure->served_us, now_us);
    if (AKA_ADD(&pressure->served, 1) + 1
        == AKA_LOAD(&pressure->timed_position)) {
        aka_us timed_us =
            aka_since(AKA_LOAD(&pressure->timed_since_us), now_us);

        AKA_STORE(&pressure->delay_us, timed_us < AKA_SHORT_US ? timed_us : 0);
    }
}

/* The delay is as long as the last one timed took, or as the one being timed
 * has taken so far. */
void aka_pressure_measure(struct aka_pressure *pressure, uint32_t waiting,
                          aka_us now_us)
{
    aka_us timed_us = aka_since(AKA_LOAD(&pressure->timed_since_us), now_us);
    aka_us delay_us = aka_clamp(AKA_LOAD(&pressure->delay_us), 0, AKA_SHORT_US);
    bool is_timing = waiting > 0 && timed_us < AKA_DURATION_MAX;

    AKA_STORE(&pressure->waiting, waiting);
    if (is_timing
        && aka_pressure_ahead_of(pressure,
                                 AKA_LOAD(&pressure->timed_position))) {
        aka_pressure_note_shortage(pressure, now_us);
        AKA_STORE(&pressure->delay_us,
                  aka_clamp(timed_us, delay_us, AKA_SHORT_US));
        return;
    }
    /* One that was served long ago tells nothing of the present. */
    if (!is_timing || timed_us > delay_us + AKA_SECOND) {
        AKA_STORE(&pressure->delay_us, 0);
    }
    AKA_STORE(&pressure->timed_since_us, waiting > 0 ? now_us : 0);
    AKA_STORE(&pressure->timed_position, AKA_LOAD(&pressure->served) + waiting);
}
