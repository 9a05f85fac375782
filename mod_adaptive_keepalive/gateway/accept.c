/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/accept.h"

#include <errno.h>

#include "gateway/allowance.h"
#include "gateway/connection.h"
#include "gateway/gateway.h"

/* At once, before the others have their turn. */
#define ACCEPTS_MAX 16

/* Half of the table keeps room for this many generations like this one. */
#define RESTARTS_AHEAD 3

#define LISTENER_EVENTS (EPOLLIN | EPOLLEXCLUSIVE)

struct listener {
    struct aka_source source;
    int fd;
};

static const struct aka_slots *const slots = &aka_gateways.slots;

static struct listener *listeners;
static size_t count;
static bool is_open;
static aka_us rest_until_us;

static bool accept_one(int listener)
{
    union aka_sockaddr peer = {0};
    socklen_t size = sizeof peer;
    int fd =
        aka_allowance_spare_descriptors() > 0
            ? accept4(listener, &peer.any, &size, SOCK_CLOEXEC | SOCK_NONBLOCK)
            : (errno = EAGAIN, -1);

    if (fd >= 0) {
        aka_held_open(fd, &peer);
    }
    else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS
             || errno == ENOMEM) {
        rest_until_us = aka_loop_now_us + AKA_BEAT_US;
    }
    return fd >= 0;
}

static void on_listener(struct aka_source *source, uint32_t events)
{
    const struct listener *listener = (struct listener *)source;

    (void)events;
    for (int i = 0; i < ACCEPTS_MAX && !aka_gateway_is_draining()
                    && accept_one(listener->fd);
         i++) {
    }
    /* The kernel wakes the gateway that began to watch first. */
    if (aka_gateways.own_count > 2) {
        aka_loop_unwatch(listener->fd);
        aka_loop_watch(source, listener->fd, LISTENER_EVENTS);
    }
}

void aka_accept_start(void)
{
    count = aka_gateways.listener_count;
    listeners = apr_palloc(aka_gateway.pool, count * sizeof *listeners);
    for (size_t i = 0; i < count; i++) {
        listeners[i] = (struct listener){.source.on_event = on_listener,
                                         .fd = aka_gateways.listeners[i]};
    }
}

static void set_open(bool is_wanted)
{
    for (size_t i = 0; is_wanted != is_open && i < count; i++) {
        if (is_wanted) {
            aka_loop_watch(&listeners[i].source, listeners[i].fd,
                           LISTENER_EVENTS);
        }
        else {
            aka_loop_unwatch(listeners[i].fd);
        }
    }
    is_open = is_wanted;
}

/* A gateway that has connections outlives a restart, and keeps its place in the
 * table. So the more old ones there are, the fewer share the newcomers. */
static uint32_t count_sharing(void)
{
    int64_t places = AKA_GATEWAYS_MAX / 2;

    for (uint32_t i = aka_gateways.own_count; i < aka_gateways.count; i++) {
        places -=
            aka_gateway_silence_us(aka_gateways.all[i].index, aka_loop_now_us)
            < 2 * AKA_BEAT_US;
    }
    return (uint32_t)aka_max(places / RESTARTS_AHEAD, 1);
}

static bool is_needed(void)
{
    for (uint32_t i = 0; i + 1 < aka_gateways.own_count; i++) {
        uint32_t index = aka_gateways.all[i].index;

        if (index == aka_gateway.index) {
            return i == 0 || i < count_sharing();
        }
        if (!aka_gateway_has_room(index)) {
            return true;
        }
    }
    return false;
}

void aka_accept_review(bool has_had_child)
{
    _Atomic uint32_t *shown =
        &slots->head->gateways[aka_gateway.index].is_nearly_full;
    bool is_full = aka_loop_now_us < rest_until_us || aka_allowance_fill() >= 1;
    bool is_nearly_full = is_full || aka_allowance_is_nearly_full();

    if (is_nearly_full != AKA_LOAD(shown)) {
        AKA_STORE(shown, is_nearly_full);
        aka_gateways_wake();
    }
    set_open(has_had_child && !is_full
             && (is_nearly_full ? !aka_gateways_have_room() : is_needed()));
}

bool aka_accept_is_open(void)
{
    return is_open;
}

/* The first bucket's listeners go on to the next configuration. Those of the
 * others are made anew, and what waits in the old ones would be reset. */
void aka_accept_stop(void)
{
    bool was_open = is_open;

    set_open(false);
    for (size_t i = 0; i < count; i++) {
        while (was_open && i >= count / aka_gateways.buckets
               && accept_one(listeners[i].fd)) {
        }
        aka_close(&listeners[i].fd);
    }
    count = 0;
}
