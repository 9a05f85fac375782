/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/event.h"

#include "aka/os/clock.h"
#include "state/layout.h"

/* The MPM's own limit, were a few more threads to become busy. */
static int64_t limit_of(const struct aka_event_load *load)
{
    int64_t few = aka_max(load->threads / AKA_FEW_DIVISOR, 2);
    int64_t idle = (int64_t)load->threads - load->busy_threads - few;

    return load->threads + aka_max(idle, 0) * load->factor;
}

/* Well before the limit, so that the siblings do not all reach it at once. */
bool aka_event_has_room(const struct aka_event_load *load)
{
    return load->connections < limit_of(load) * 3 / 4;
}

bool aka_event_must_shed(const struct aka_group *group,
                         const struct aka_event_load *load)
{
    aka_us now_us;

    if (load->connections <= limit_of(load)) {
        return false;
    }
    now_us = aka_now_us();
    if (aka_load_of(group, 0, now_us).with_room > 0) {
        return false;
    }
    aka_pressure_note_shortage(&group->head->pressure, now_us);
    return true;
}
