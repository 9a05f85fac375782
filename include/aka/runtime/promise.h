/* SPDX-License-Identifier: Apache-2.0 */
/* How long a connection in the gateway is kept after a response. It costs no
 * worker there, so that is at least KeepAliveTimeout, and at most
 * AdaptiveKeepAliveMax. */
#ifndef AKA_PROMISE_H
#define AKA_PROMISE_H

#include "aka/state/state.h"

struct aka_promise_case {
    const struct aka_settings *settings;
    uint32_t vhost;
    aka_us least_us; /* KeepAliveTimeout */
    unsigned traits;
    const struct aka_address *peer;
    uint32_t room_ppm; /* see aka_promise_room_ppm() */
    uint64_t number;   /* any that differs from one response to the next */
};

/* Beyond `least_us` it is in whole seconds, as a Keep-Alive header has them. */
aka_us aka_promise_us(const struct aka_state *state,
                      const struct aka_promise_case *which);

/* How much of the time beyond KeepAliveTimeout a gateway can afford, given the
 * part of its allowance that is in use. It is all up to a half, and none from
 * three quarters on. So promises that have been made leave room for newcomers.
 */
uint32_t aka_promise_room_ppm(double fill);

#endif
