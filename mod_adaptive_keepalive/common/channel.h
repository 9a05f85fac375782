/* SPDX-License-Identifier: Apache-2.0 */
/* The ways between one configuration's gateways and its children.
 *
 * Each gateway has a door: a pair of sockets that the parent makes, and that
 * has no name. Only that gateway keeps the inner end. A child makes a channel
 * and passes one end through the door, so nobody but a gateway can ever write
 * to a child, and nobody else can speak for a client. */
#ifndef AKA_COMMON_CHANNEL_H
#define AKA_COMMON_CHANNEL_H

#include <sys/uio.h>

#include "aka/gateway/frame.h"
#include "aka/gateway/slots.h"

/* A gateway shows a sign of life at least this often. */
#define AKA_BEAT_US (500 * AKA_MS)

/* The parent fills this in, and its forks inherit it. */
struct aka_gateways {
    bool are_on;
    struct aka_slots slots;
    struct aka_usage *usages; /* for each slot, and then each seat */
    uint64_t seed;            /* of the queue's hashes */
    int doors[AKA_SEATS_MAX]; /* their outer ends */
    int bell;                 /* an eventfd that wakes every gateway */
    int demand;           /* one that is readable while requests are queued */
    const int *listeners; /* of every bucket */
    size_t listener_count;
    uint32_t workers; /* MaxRequestWorkers */
    uint32_t buckets;
    bool forks_per_request; /* as mpm_itk does, to run a tenant's code */
};

extern struct aka_gateways aka_gateways;

/* Safe in a signal handler. */
void aka_gateways_ring(void);

/* How long ago the gateway in `seat` last showed a sign of life. */
aka_us aka_gateway_silence_us(uint32_t seat, aka_us now_us);

/* Notes what this process shares with others, once a second at most. `index` is
 * its own in `usages`. */
void aka_gateways_weigh(uint32_t index, aka_us now_us);

/* Returns 0 or an errno value, as the next two do. */
int aka_channel_make(int ends[2]);

#define AKA_CHANNEL_PARTS_MAX 4

/* Never blocks. `descriptor` is -1 for none. */
int aka_channel_send(int channel, const struct aka_frame *frame,
                     const struct iovec *parts, size_t count, int descriptor);

struct aka_message {
    struct aka_word bytes; /* valid until the next is received; none at EOF */
    int descriptor;        /* or -1 */
};

/* Never blocks. With EMFILE the bytes have come, but their descriptor is lost.
 */
int aka_channel_receive(int channel, struct aka_message *message);

/* Closes it, unless it is -1, which it then becomes. */
void aka_close(int *descriptor);

#endif
