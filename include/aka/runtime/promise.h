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
    aka_us spare_us; /* see aka_pauses_spare_us() */
    uint64_t number; /* any that differs from one response to the next */
};

/* Beyond `least_us` it is in whole seconds, as a Keep-Alive header has them. */
aka_us aka_promise_us(const struct aka_state *state,
                      const struct aka_promise_case *which);

/* With this part of its allowance in use, a gateway promises no more than
 * KeepAliveTimeout, so that what it has promised leaves room for newcomers. */
#define AKA_PROMISE_FILL_MAX 0.75

/* One gateway's connections that have been idle for longer than
 * KeepAliveTimeout. All zeroes is none. */
struct aka_pauses {
    uint32_t count;
    double lately_begun; /* which fades with time */
    aka_us faded_us;
};

void aka_pauses_begin(struct aka_pauses *pauses, aka_us now_us);
void aka_pauses_end(struct aka_pauses *pauses);

/* How long a pause may last on average, beyond KeepAliveTimeout, for the
 * connections to fit. All `held` of them now take `fill` of the allowance. */
aka_us aka_pauses_spare_us(struct aka_pauses *pauses, uint32_t held,
                           double fill, aka_us now_us);

#endif
