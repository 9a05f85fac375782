/* SPDX-License-Identifier: Apache-2.0 */
/* Who is served next. */
#include "gateway/gateway.h"

static struct aka_link queue;

void aka_dispatch_start(void)
{
    queue = (struct aka_link)AKA_EMPTY_LIST(queue);
}

void aka_dispatch_add(struct aka_held *held, bool is_again)
{
    aka_link_before(is_again ? queue.next : &queue, &held->link);
}

void aka_dispatch_finish(struct aka_held *held)
{
    (void)held;
}

void aka_dispatch_run(void)
{
    struct aka_channel *channel;
    struct aka_held *held;

    while ((held = aka_held_first(&queue))
           && (channel = aka_channels_claim())) {
        aka_unlink(&held->link);
        if (!aka_turn_start(held, channel)) {
            aka_dispatch_add(held, true);
        }
    }
    if (held || aka_slots_are_wanted(&aka_gateways.slots, aka_gateway.seat)) {
        aka_turn_let_go();
    }
}

void aka_dispatch_abandon(void)
{
    struct aka_held *held;

    while ((held = aka_held_first(&queue))) {
        aka_unlink(&held->link);
        aka_held_close(held);
    }
}

aka_us aka_dispatch_oldest_wait_us(void)
{
    return aka_held_first(&queue)
               ? aka_loop_now_us - aka_held_first(&queue)->queued_us
               : 0;
}
