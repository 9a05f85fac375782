/* SPDX-License-Identifier: Apache-2.0 */
/* Taking newcomers. The last gateway is a standby, and takes them only while
 * another cannot. Those that none takes wait in the listen queue, as on stock.
 */
#include "gateway/gateway.h"

#include <errno.h>

/* Two beats missed, and then some. */
#define STALL_US (5 * AKA_BEAT_US / 2)

/* At once. Each may bring a handshake, which the others have to wait for. */
#define ACCEPTS_MAX 16

/* With fewer than one in this many of its descriptors left, a gateway is nearly
 * full. The rest are for files, and for newcomers once no gateway has room. */
#define SPARE_DESCRIPTOR_SHARE 8

struct listener {
    struct aka_source source;
    int fd;
};

static const struct aka_slots *const slots = &aka_gateways.slots;

static struct listener *listeners;
static size_t count;
static bool is_open;
static bool has_had_child;
static aka_us rest_until_us;

static bool accept_one(int listener)
{
    union aka_sockaddr peer = {0};
    socklen_t size = sizeof peer;
    int fd =
        aka_gateway_spare_descriptors() > 0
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
                           EPOLLIN | EPOLLEXCLUSIVE);
        }
        else {
            aka_loop_unwatch(listeners[i].fd);
        }
    }
    is_open = is_wanted;
}

static bool has_room(uint32_t seat)
{
    return !AKA_LOAD(&slots->head->seats[seat].is_nearly_full)
           && aka_gateway_silence_us(seat, aka_loop_now_us) <= STALL_US;
}

bool aka_accept_lacks_room(void)
{
    for (uint32_t seat = 0; seat < slots->seats; seat++) {
        if (has_room(seat)) {
            return false;
        }
    }
    return true;
}

static bool is_needed(void)
{
    for (uint32_t seat = 0; seat + 1 < slots->seats; seat++) {
        if (seat == aka_gateway.seat || !has_room(seat)) {
            return true;
        }
    }
    return false;
}

void aka_accept_review(void)
{
    _Atomic uint32_t *shown =
        &slots->head->seats[aka_gateway.seat].is_nearly_full;
    int64_t spare =
        aka_loop_now_us < rest_until_us ? 0 : aka_gateway_spare_descriptors();
    bool is_nearly_full =
        spare <= aka_gateway.descriptors_max / SPARE_DESCRIPTOR_SHARE;

    if (is_nearly_full != AKA_LOAD(shown)) {
        AKA_STORE(shown, is_nearly_full);
        aka_gateways_ring();
    }
    /* A restart before the first child has come would leave it with none. */
    has_had_child |= aka_channels_count() > 0;
    set_open(has_had_child && spare > 0
             && (is_nearly_full ? aka_accept_lacks_room() : is_needed()));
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
