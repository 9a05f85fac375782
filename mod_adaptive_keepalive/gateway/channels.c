/* SPDX-License-Identifier: Apache-2.0 */
/* A gateway's channels to the children. */
#include "gateway/gateway.h"

#include <errno.h>
#include <unistd.h>

/* Of one child, before the others have their turn. */
#define FRAMES_MAX 8

/* A channel outlives its place in `by_slot` until its last frame is read. */
struct aka_channel {
    struct aka_source source;
    int fd;
    int footprint; /* by which its child is measured, or -1 */
    uint32_t slot;
    struct aka_held *held;
    bool is_mute;
    bool has_unread;
};

static const struct aka_slots *const slots = &aka_gateways.slots;

static struct aka_source door_source;
static int door;
static struct aka_channel **by_slot;
static uint64_t *usable; /* the slots whose channel has no connection */
static uint32_t count;

static void set_usable(const struct aka_channel *channel, bool is_usable)
{
    uint64_t *word = &usable[channel->slot / AKA_SLOT_WORD_BITS];

    if (by_slot[channel->slot] == channel) {
        *word = is_usable ? *word | aka_slot_bit(channel->slot)
                          : *word & ~aka_slot_bit(channel->slot);
    }
}

void aka_channel_close(struct aka_channel *channel)
{
    set_usable(channel, false);
    if (by_slot[channel->slot] == channel) {
        by_slot[channel->slot] = NULL;
        aka_dispatch_remove_child(channel->slot);
    }
    count--;
    aka_loop_unwatch(channel->fd);
    aka_close(&channel->fd);
    aka_close(&channel->footprint);
    aka_loop_free(&channel->source);
}

/* A tenant's code may have kept its channel, to get at the next request. */
void aka_channel_attach(struct aka_channel *channel, struct aka_held *held)
{
    channel->held = held;
    set_usable(channel, !held);
    if (!held
        && (aka_gateways.forks_per_request
            || by_slot[channel->slot] != channel)) {
        aka_channel_close(channel);
    }
}

static void break_off(struct aka_channel *channel)
{
    struct aka_held *held = channel->held;

    aka_channel_close(channel);
    if (held) {
        aka_turn_break(held, channel->has_unread);
    }
}

/* A tunnel shuts its socket down for writing, and goes on reading. */
static void on_end_of_frames(struct aka_channel *channel, uint32_t events)
{
    if (!channel->held || !channel->held->tls || channel->has_unread
        || (events & EPOLLHUP)) {
        break_off(channel);
        return;
    }
    channel->is_mute = true;
    aka_loop_rewatch(&channel->source, channel->fd, EPOLLOUT | EPOLLET);
}

/* Returns whether there may be more of this exchange. */
static bool take_frame(struct aka_channel *channel, uint32_t events)
{
    struct aka_message message;
    struct aka_frame frame;
    struct aka_word data;
    int error = aka_channel_receive(channel->fd, &message);

    /* The child has closed it with frames unread. Its own may still follow. */
    if (error == ECONNRESET) {
        channel->has_unread = true;
        return true;
    }
    if (error == EAGAIN) {
        return false;
    }
    if (error == 0 && message.bytes.length == 0) {
        aka_close(&message.descriptor);
        on_end_of_frames(channel, events);
        return false;
    }
    if (error != 0 || !channel->held
        || !aka_frame_parse(message.bytes, message.descriptor >= 0, &frame,
                            &data)) {
        aka_close(&message.descriptor);
        break_off(channel);
        return false;
    }
    if (!aka_turn_take(channel->held, &frame, data, message.descriptor)) {
        break_off(channel);
        return false;
    }
    return frame.type != AKA_FRAME_END && frame.type != AKA_FRAME_WAIT;
}

static void on_channel(struct aka_source *source, uint32_t events)
{
    struct aka_channel *channel = (struct aka_channel *)source;
    struct aka_held *held = channel->held;

    if (channel->is_mute && (events & EPOLLHUP)) {
        break_off(channel);
    }
    for (int i = 0;
         i < FRAMES_MAX && !channel->is_mute && take_frame(channel, events);
         i++) {
    }
    if (held) {
        aka_held_advance(held);
    }
}

static void join(uint32_t slot, int fd)
{
    struct aka_channel *channel = ap_malloc(sizeof *channel);
    struct aka_message first;

    *channel = (struct aka_channel){
        .source.on_event = on_channel, .fd = fd, .slot = slot};
    if (!aka_loop_watch(&channel->source, fd, EPOLLIN)) {
        close(fd);
        free(channel);
        return;
    }
    aka_channel_receive(fd, &first);
    channel->footprint = first.descriptor;
    if (by_slot[slot] && !by_slot[slot]->held) {
        aka_channel_close(by_slot[slot]);
    }
    by_slot[slot] = channel;
    count++;
    set_usable(channel, true);
    aka_dispatch_add_child(slot);
}

static void on_door(struct aka_source *source, uint32_t events)
{
    struct aka_message message;
    struct aka_frame frame;
    struct aka_word data;

    (void)source;
    (void)events;
    while (aka_channel_receive(door, &message) != EAGAIN) {
        if (aka_frame_parse(message.bytes, message.descriptor >= 0, &frame,
                            &data)
            && frame.type == AKA_FRAME_JOIN && frame.join.slot < slots->count) {
            join(frame.join.slot, message.descriptor);
            continue;
        }
        aka_close(&message.descriptor);
        if (message.bytes.length == 0) {
            return;
        }
    }
}

bool aka_channels_start(int inner_end)
{
    door = inner_end;
    door_source.on_event = on_door;
    by_slot = apr_pcalloc(aka_gateway.pool,
                          slots->count * sizeof(struct aka_channel *));
    usable = apr_pcalloc(aka_gateway.pool,
                         aka_slot_words(slots->count) * sizeof *usable);
    return aka_loop_watch(&door_source, door, EPOLLIN | EPOLLET);
}

/* The parent has this end too, so a child would wait at the door for ever. */
void aka_channels_stop(void)
{
    shutdown(door, SHUT_RDWR);
    on_door(&door_source, 0);
}

uint32_t aka_channels_count(void)
{
    return count;
}

struct aka_channel *aka_channels_find(void)
{
    uint32_t slot = aka_slots_find(slots, usable);

    return slot == AKA_NO_SLOT ? NULL : by_slot[slot];
}

int aka_channels_footprint(uint32_t slot)
{
    return by_slot[slot] ? by_slot[slot]->footprint : -1;
}

uint32_t aka_channel_slot(const struct aka_channel *channel)
{
    return channel->slot;
}

bool aka_channel_is_mute(const struct aka_channel *channel)
{
    return channel->is_mute;
}

int aka_channel_say(struct aka_channel *channel, const struct aka_frame *frame,
                    const struct iovec *parts, size_t parts_count,
                    int descriptor)
{
    return aka_channel_send(channel->fd, frame, parts, parts_count, descriptor);
}

static bool is_idle(uint32_t slot)
{
    return usable[slot / AKA_SLOT_WORD_BITS] & aka_slot_bit(slot);
}

bool aka_channels_tell(uint32_t slot, enum aka_frame_type type)
{
    if (!is_idle(slot) || !aka_slots_take(slots, slot)) {
        return false;
    }
    if (aka_channel_say(by_slot[slot], &(struct aka_frame){.type = type}, NULL,
                        0, -1)
        != 0) {
        aka_channel_close(by_slot[slot]);
    }
    return true;
}

/* The parent ends a spare child by a byte on its bucket's pod, once a second at
 * most, and only where there are several. */
void aka_channels_check(void)
{
    static uint32_t round;
    uint32_t bucket = round++ % aka_gateways.buckets;

    for (uint32_t slot = aka_slots_free_count(slots) > 1 ? slots->count : 0;
         slot-- > 0;) {
        if (slot % aka_gateways.buckets == bucket
            && aka_channels_tell(slot, AKA_FRAME_CHECK)) {
            return;
        }
    }
}

void aka_channels_dismiss(uint32_t keep)
{
    uint32_t busy = aka_gateway.in_state[AKA_HELD_SERVING];

    for (uint32_t slot = slots->count; count > keep + busy && slot-- > 0;) {
        if (is_idle(slot)) {
            aka_channel_close(by_slot[slot]);
        }
    }
}
