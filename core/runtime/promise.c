/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/promise.h"

#include "aka/policy/client.h"
#include "state/vhost.h"

/* The part of its allowance that a gateway plans to use. */
#define PLANNED_FILL 0.625

/* The rate at which pauses begin is that of about the last so long. */
#define RATE_US (5 * AKA_SECOND)

static void fade(struct aka_pauses *pauses, aka_us now_us)
{
    pauses->lately_begun *=
        (double)RATE_US / (double)(RATE_US + now_us - pauses->faded_us);
    pauses->faded_us = now_us;
}

void aka_pauses_begin(struct aka_pauses *pauses, aka_us now_us)
{
    fade(pauses, now_us);
    pauses->lately_begun++;
    pauses->count++;
}

void aka_pauses_end(struct aka_pauses *pauses)
{
    pauses->count--;
}

/* Little's law: the pauses under way are their rate times their mean length.
 * The fill alone would not do, since it follows a promise only when that has
 * run out, and the timeout would swing. */
aka_us aka_pauses_spare_us(struct aka_pauses *pauses, uint32_t held,
                           double fill, aka_us now_us)
{
    double places = fill > 0 ? PLANNED_FILL * held / fill : held;
    double room_us = (places - (held - pauses->count)) * RATE_US;

    fade(pauses, now_us);
    if (fill >= AKA_PROMISE_FILL_MAX) {
        return 0;
    }
    if (pauses->lately_begun < 1
        || room_us >= pauses->lately_begun * AKA_DURATION_MAX) {
        return AKA_DURATION_MAX;
    }
    return aka_max((aka_us)(room_us / pauses->lately_begun), 0);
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
    const struct aka_auto *pauses = aka_vhost_pauses(state, which->vhost);
    aka_us timeout_us = aka_pause_timeout_us(pauses, least_us, most_us);

    aka_vhost_note_spare(state, which->vhost,
                         aka_min(which->spare_us, most_us));
    if (timeout_us < most_us
        && (aka_is_left_longer(which->number) || may_be_balancer(which))) {
        timeout_us = most_us;
    }
    return aka_pause_promise_us(pauses, timeout_us, least_us, which->spare_us);
}
