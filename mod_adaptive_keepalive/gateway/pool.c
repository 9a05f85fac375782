/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/pool.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "gateway/files.h"

/* Of one child, before the others have their turn. */
#define FRAMES_MAX 8

/* A channel outlives its place in `by_slot` until its last frame is read. */
struct aka_channel {
    struct aka_source source;
    int fd;
    int footprint; /* by which its child is measured, or -1 */
    struct aka_frame_join child;
    const struct aka_channel_events *events; /* NULL while it has no owner */
    void *owner;
    bool has_shut_down;
    bool was_left_unread;
};

static const struct aka_slots *const slots = &aka_gateways.slots;

static const struct aka_pool_events *pool_events;
static struct aka_source join_source;
static int join_socket;
static struct aka_channel **by_slot;
static uint64_t *usable; /* the slots whose channel has no owner */
static uint32_t count;
static uint32_t next_slot; /* whose turn it is, where children take turns */

static bool is_current(const struct aka_channel *channel)
{
    return by_slot[channel->child.slot] == channel;
}

static void set_usable(const struct aka_channel *channel, bool is_usable)
{
    uint32_t slot = channel->child.slot;
    uint64_t *word = &usable[slot / AKA_SLOT_WORD_BITS];

    if (is_current(channel)) {
        *word = is_usable ? *word | aka_slot_bit(slot)
                          : *word & ~aka_slot_bit(slot);
    }
}

void aka_channel_close(struct aka_channel *channel)
{
    set_usable(channel, false);
    if (is_current(channel)) {
        by_slot[channel->child.slot] = NULL;
        pool_events->on_leave(channel->child.slot);
    }
    count--;
    channel->events = NULL;
    aka_loop_unwatch(channel->fd);
    aka_close(&channel->fd);
    aka_close(&channel->footprint);
    aka_loop_free(&channel->source);
}

void aka_channel_attach(struct aka_channel *channel,
                        const struct aka_channel_events *events, void *owner)
{
    channel->events = events;
    channel->owner = owner;
    set_usable(channel, false);
    if (aka_gateways.stay_us > 0) {
        next_slot = (channel->child.slot + 1) % slots->count;
    }
}

/* A tenant's code may have kept its channel, to get at the next request. */
void aka_channel_detach(struct aka_channel *channel)
{
    if (channel->child.is_single_use || !is_current(channel)) {
        aka_channel_close(channel);
        return;
    }
    channel->events = NULL;
    set_usable(channel, true);
}

static void break_off(struct aka_channel *channel)
{
    const struct aka_channel_events *events = channel->events;

    aka_channel_close(channel);
    if (events) {
        events->on_break(channel->owner, channel->was_left_unread);
    }
}

static void on_end_of_frames(struct aka_channel *channel, uint32_t events)
{
    if (!channel->events || channel->was_left_unread || (events & EPOLLHUP)
        || !channel->events->on_shutdown(channel->owner)) {
        break_off(channel);
        return;
    }
    channel->has_shut_down = true;
    aka_loop_rewatch(&channel->source, channel->fd, EPOLLOUT | EPOLLET);
}

/* Returns whether there may be more of this exchange. */
static bool take_frame(struct aka_channel *channel, uint32_t events)
{
    struct aka_message message;
    struct aka_frame frame;
    struct aka_str data;
    int error = aka_channel_receive(channel->fd, &message);

    /* The child has closed it with frames unread. Its own may still follow. */
    if (error == ECONNRESET) {
        channel->was_left_unread = true;
        return true;
    }
    if (error == EAGAIN) {
        return false;
    }
    if (error == 0 && message.bytes.length == 0) {
        aka_file_discard(message.descriptor);
        on_end_of_frames(channel, events);
        return false;
    }
    if (error != 0 || !channel->events
        || !aka_frame_parse(message.bytes, message.descriptor >= 0, &frame,
                            &data)) {
        aka_file_discard(message.descriptor);
        channel->was_left_unread = false;
        break_off(channel);
        return false;
    }
    if (!channel->events->on_frame(channel->owner, &frame, data,
                                   message.descriptor)) {
        break_off(channel);
        return false;
    }
    return frame.type != AKA_FRAME_END && frame.type != AKA_FRAME_WAIT;
}

static void on_channel(struct aka_source *source, uint32_t events)
{
    struct aka_channel *channel = (struct aka_channel *)source;

    if (!channel->has_shut_down) {
        for (int i = 0; i < FRAMES_MAX && take_frame(channel, events); i++) {
        }
    }
    else if (events & EPOLLHUP) {
        break_off(channel);
    }
    else {
        /* There is room for more input. */
        channel->events->on_shutdown(channel->owner);
    }
}

static void join(const struct aka_frame_join *child, int fd)
{
    struct aka_channel *channel = ap_malloc(sizeof *channel);
    struct aka_channel **place = &by_slot[child->slot];
    struct aka_message first;

    *channel = (struct aka_channel){
        .source.on_event = on_channel, .fd = fd, .child = *child};
    if (!aka_loop_watch(&channel->source, fd, EPOLLIN)) {
        close(fd);
        free(channel);
        return;
    }
    aka_channel_receive(fd, &first);
    channel->footprint = first.descriptor;
    if (*place && !(*place)->events) {
        aka_channel_close(*place);
    }
    *place = channel;
    count++;
    set_usable(channel, true);
    pool_events->on_join(child->slot);
}

static void on_join_socket(struct aka_source *source, uint32_t events)
{
    struct aka_message message;
    struct aka_frame frame;
    struct aka_str data;

    (void)source;
    (void)events;
    while (aka_channel_receive(join_socket, &message) != EAGAIN) {
        if (aka_frame_parse(message.bytes, message.descriptor >= 0, &frame,
                            &data)
            && frame.type == AKA_FRAME_JOIN && frame.join.slot < slots->count) {
            join(&frame.join, message.descriptor);
            continue;
        }
        aka_close(&message.descriptor);
        if (message.bytes.length == 0) {
            return;
        }
    }
}

void aka_pool_watch(const struct aka_pool_events *events)
{
    pool_events = events;
}

bool aka_pool_start(int inner_end)
{
    join_socket = inner_end;
    join_source.on_event = on_join_socket;
    by_slot = apr_pcalloc(aka_gateway.pool,
                          slots->count * sizeof(struct aka_channel *));
    usable = apr_pcalloc(aka_gateway.pool,
                         aka_slot_words(slots->count) * sizeof *usable);
    return aka_loop_watch(&join_source, join_socket, EPOLLIN | EPOLLET);
}

/* The parent may have this end too, so a child would wait on it for ever. */
void aka_pool_stop(void)
{
    shutdown(join_socket, SHUT_RDWR);
    on_join_socket(&join_source, 0);
}

uint32_t aka_pool_count(void)
{
    return count;
}

struct aka_channel *aka_pool_find(void)
{
    uint32_t slot = aka_slots_find(slots, usable, next_slot);

    return slot == AKA_NO_SLOT ? NULL : by_slot[slot];
}

bool aka_pool_claim(uint32_t slot)
{
    uint32_t from = aka_gateways.stay_us > 0 ? next_slot : slot;

    return aka_slots_find(slots, usable, from) == slot
           && aka_slots_take(slots, slot);
}

struct aka_channel *aka_pool_at(uint32_t slot)
{
    return by_slot[slot];
}

int aka_pool_footprint(uint32_t slot)
{
    return by_slot[slot] ? by_slot[slot]->footprint : -1;
}

const struct aka_frame_join *
aka_channel_child(const struct aka_channel *channel)
{
    return &channel->child;
}

int aka_channel_say(struct aka_channel *channel, const struct aka_frame *frame,
                    const struct iovec *parts, size_t parts_count,
                    int descriptor)
{
    return aka_channel_send(channel->fd, frame, parts, parts_count, descriptor);
}

/* The kernel's memory for the messages that the child has yet to read. */
static int unread_bytes(const struct aka_channel *channel)
{
    int bytes = 0;

    ioctl(channel->fd, TIOCOUTQ, &bytes);
    return bytes;
}

bool aka_channel_has_unread(const struct aka_channel *channel)
{
    return unread_bytes(channel) > 0;
}

/* A CANCEL takes no more room than a START. So if there is more afterwards, the
 * START was still there when the CANCEL came, and the child will find both. */
bool aka_channel_cancel(struct aka_channel *channel)
{
    int before = unread_bytes(channel);

    return before > 0
           && aka_channel_say(channel,
                              &(struct aka_frame){.type = AKA_FRAME_CANCEL},
                              NULL, 0, -1)
                  == 0
           && unread_bytes(channel) > before;
}

static bool is_idle(uint32_t slot)
{
    return usable[slot / AKA_SLOT_WORD_BITS] & aka_slot_bit(slot);
}

bool aka_pool_tell(uint32_t slot, enum aka_frame_type type)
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
void aka_pool_check(void)
{
    static uint32_t round;
    uint32_t bucket = round++ % aka_gateways.buckets;

    for (uint32_t slot = aka_slots_free_count(slots) > 1 ? slots->count : 0;
         slot-- > 0;) {
        if (slot % aka_gateways.buckets == bucket
            && aka_pool_tell(slot, AKA_FRAME_CHECK)) {
            return;
        }
    }
}

void aka_pool_dismiss(uint32_t keep)
{
    uint32_t newest = 0;

    for (uint32_t slot = 0; slot < slots->count; slot++) {
        if (by_slot[slot] && by_slot[slot]->child.generation > newest) {
            newest = by_slot[slot]->child.generation;
        }
    }
    for (uint32_t slot = 0; slot < slots->count; slot++) {
        struct aka_channel *channel = by_slot[slot];

        if (!channel || !is_idle(slot)) {
            continue;
        }
        if (keep > 0 && channel->child.generation == newest) {
            keep--;
            continue;
        }
        /* No other child may count on this one from now on. */
        aka_slots_set_leaving(slots, slot, channel->child.generation);
        aka_channel_close(channel);
    }
}
