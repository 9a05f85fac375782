/* SPDX-License-Identifier: Apache-2.0 */
/* The children, of any generation, and the gateway's channel to each. It knows
 * nothing of clients. */
#ifndef AKA_GATEWAY_POOL_H
#define AKA_GATEWAY_POOL_H

#include "gateway/gateway.h"

struct aka_channel;

struct aka_pool_events {
    void (*on_join)(uint32_t slot);
    void (*on_leave)(uint32_t slot);
};

/* For whoever a channel is attached to. */
struct aka_channel_events {
    /* False for a frame that is out of place. It takes the descriptor over. */
    bool (*on_frame)(void *owner, const struct aka_frame *frame,
                     struct aka_str data, int descriptor);

    /* The child will say no more. False unless it may go on listening. */
    bool (*on_shutdown)(void *owner);

    /* The channel has closed. `was_unread` if the child left frames in it. */
    void (*on_break)(void *owner, bool was_unread);
};

void aka_pool_watch(const struct aka_pool_events *events);

/* `join_socket` is the gateway's own end of it. */
bool aka_pool_start(int join_socket);
void aka_pool_stop(void);
uint32_t aka_pool_count(void);

/* A free child, or NULL. Whoever takes its slot first has it. */
struct aka_channel *aka_pool_find(void);

/* Takes that child, if it is free. Where children take turns, it has to be the
 * one whose turn it is. */
bool aka_pool_claim(uint32_t slot);
struct aka_channel *aka_pool_at(uint32_t slot);

/* For aka_footprint_read(), or -1. */
int aka_pool_footprint(uint32_t slot);

/* Sends a bare frame to that child. False unless it is free. */
bool aka_pool_tell(uint32_t slot, enum aka_frame_type type);

/* Sends the coldest spare child to look at prefork's pod. */
void aka_pool_check(void);

/* Closes the channels of idle children, from the coldest, until `keep` are
 * left. Those are all of the newest generation that has joined. */
void aka_pool_dismiss(uint32_t keep);

/* What its child has said of itself. */
const struct aka_frame_join *
aka_channel_child(const struct aka_channel *channel);

/* Returns 0 or an errno value. */
int aka_channel_say(struct aka_channel *channel, const struct aka_frame *frame,
                    const struct iovec *parts, size_t count, int descriptor);

/* Whether its child has yet to read something that we have said. */
bool aka_channel_has_unread(const struct aka_channel *channel);

/* Takes a START back. True if its child has not read it, and so will never run
 * it. Otherwise the child either runs it, or ends with AKA_THEN_RETRY. */
bool aka_channel_cancel(struct aka_channel *channel);

void aka_channel_attach(struct aka_channel *channel,
                        const struct aka_channel_events *events, void *owner);

/* The exchange is over. That may close the channel. */
void aka_channel_detach(struct aka_channel *channel);

/* It calls no event of its owner's. */
void aka_channel_close(struct aka_channel *channel);

#endif
