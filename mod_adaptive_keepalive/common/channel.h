/* SPDX-License-Identifier: Apache-2.0 */
/* The ways between gateways and children.
 *
 * Each gateway has a join socket: a pair of sockets that the parent makes, and
 * that has no name. Only that gateway keeps the inner end. A child makes a
 * channel and passes one end through the join socket, so nobody but a gateway
 * can ever write to a child, and nobody else can speak for a client. A child
 * joins every gateway that is alive, those of earlier generations too. */
#ifndef AKA_COMMON_CHANNEL_H
#define AKA_COMMON_CHANNEL_H

#include <sys/uio.h>

#include "aka/gateway/frame.h"
#include "aka/gateway/slots.h"

/* A gateway shows a sign of life at least this often. */
#define AKA_BEAT_US (500 * AKA_MS)

/* A gateway, as its parent and the children know it. */
struct aka_gateway_address {
    uint32_t index;  /* in the shared table */
    int join_socket; /* the outer end */
};

/* The parent fills this in, and its forks inherit it. */
struct aka_gateways {
    bool are_on;
    uint32_t generation;
    struct aka_slots slots;
    void *queue;              /* the block that all queues share */
    unsigned char secret[16]; /* of the queue's hashes */

    /* This generation's come first, and the last of those is the standby. */
    struct aka_gateway_address all[AKA_GATEWAYS_MAX];
    uint32_t own_count;
    uint32_t count;

    int wakeup;           /* an eventfd that wakes every gateway */
    int demand;           /* one that is readable while requests are queued */
    int notices[2];       /* the sockets of gateway/notices.h */
    const int *listeners; /* of every bucket */
    size_t listener_count;
    uint32_t workers; /* MaxRequestWorkers */
    uint32_t buckets;
    bool forks_per_request;       /* as mpm_itk does, to run a tenant's code */
    bool has_single_use_children; /* MaxConnectionsPerChild is 1 */

    /* Above 0 if a module counts each client's requests in each child. A child
     * then stays with its connection until that has been idle this long, and
     * the children take turns, so that the module counts as it does on stock.
     */
    aka_us stay_us;
};

extern struct aka_gateways aka_gateways;

/* Of this process's own generation. */
static inline enum aka_phase aka_gateways_phase(void)
{
    return aka_generation_phase(aka_gateways.slots.head,
                                aka_gateways.generation);
}

/* Safe in a signal handler. */
void aka_gateways_wake(void);
void aka_gateways_move(enum aka_phase phase);

/* Says whether requests wait in that gateway while children idle on its direct
 * connections. Those children poll `demand`. */
void aka_gateway_set_demand(uint32_t index, bool has_demand);

/* How long ago that gateway last showed a sign of life. */
aka_us aka_gateway_silence_us(uint32_t index, aka_us now_us);

/* Notes what this process shares with others, once a second at most. */
void aka_gateways_weigh(struct aka_usage *own, aka_us now_us);

/* Returns 0 or an errno value, as the next two do. */
int aka_channel_make(int ends[2]);

#define AKA_CHANNEL_PARTS_MAX 4

/* Never blocks. `descriptor` is -1 for none. */
int aka_channel_send(int channel, const struct aka_frame *frame,
                     const struct iovec *parts, size_t count, int descriptor);

struct aka_message {
    struct aka_str bytes; /* valid until the next is received; none at EOF */
    int descriptor;       /* or -1 */
};

/* Never blocks. With EMFILE the bytes have come, but their descriptor is lost.
 */
int aka_channel_receive(int channel, struct aka_message *message);

/* Likewise, but it copies only the first bytes, and leaves the message. */
int aka_channel_peek(int channel, size_t most, struct aka_message *message);

/* Closes it, unless it is -1, which it then becomes. */
void aka_close(int *descriptor);

#endif
