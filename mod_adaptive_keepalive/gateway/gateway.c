/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/gateway.h"

/* Two beats missed, and then some. */
#define STALL_US (5 * AKA_BEAT_US / 2)

struct aka_gateway aka_gateway;

bool aka_gateway_has_room(uint32_t index)
{
    return !AKA_LOAD(&aka_gateways.slots.head->gateways[index].is_nearly_full)
           && aka_gateway_silence_us(index, aka_loop_now_us) <= STALL_US;
}

bool aka_gateways_have_room(void)
{
    for (uint32_t i = 0; i < aka_gateways.own_count; i++) {
        if (aka_gateway_has_room(aka_gateways.all[i].index)) {
            return true;
        }
    }
    return false;
}
