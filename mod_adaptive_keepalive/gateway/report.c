/* SPDX-License-Identifier: Apache-2.0 */
/* What a gateway tells the reports and the log. It looks at each beat, so a
 * request costs nothing here. */
#include "gateway/gateway.h"

#include <unistd.h>

#include "aka/state/history.h"

void aka_report_beat(void)
{
    const struct aka_state *state = aka_module_state();
    const struct aka_gateway_gauges gauges = {
        .held = aka_gateway.held - aka_gateway.direct,
        .direct = aka_gateway.direct,
        .queued = aka_gateway.in_state[AKA_HELD_QUEUED],
        .sending = aka_gateway.in_state[AKA_HELD_SENDING],
        .oldest_wait_us = aka_dispatch_oldest_wait_us()};

    aka_gateway_report_publish(state, getpid(), &gauges, aka_loop_now_us);
    aka_history_record(state, &(struct aka_look){0}, aka_loop_now_us);
    aka_monitor_tick(0, aka_loop_now_us);
}
