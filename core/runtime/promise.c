/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/promise.h"

#include "aka/policy/client.h"
#include "state/vhost.h"

#define SHRINK_FROM 0.5
#define SHRINK_UNTIL 0.75

uint32_t aka_promise_room_ppm(double fill)
{
    return (uint32_t)aka_clamp((int64_t)((SHRINK_UNTIL - fill) * AKA_PPM
                                         / (SHRINK_UNTIL - SHRINK_FROM)),
                               0, AKA_PPM);
}

/* A balancer reads no header, and answers 502 if we close before it does. */
static bool may_be_balancer(const struct aka_promise_case *which)
{
    enum aka_client client =
        aka_classify(which->settings, which->traits, which->peer);

    return client == AKA_CLIENT_PROXY || client == AKA_CLIENT_ADDRESS;
}

aka_us aka_promise_us(const struct aka_state *state,
                      const struct aka_promise_case *which)
{
    aka_us least_us = which->least_us;
    aka_us most_us = aka_settings_max_us(which->settings, least_us);
    aka_us timeout_us =
        aka_vhost_pause_timeout_us(state, which->vhost, least_us, most_us);

    aka_vhost_note_room(state, which->vhost, which->room_ppm);
    if (timeout_us < most_us
        && (aka_is_left_longer(which->number) || may_be_balancer(which))) {
        timeout_us = most_us;
    }
    return aka_pause_promise_us(timeout_us, least_us, which->room_ppm);
}
