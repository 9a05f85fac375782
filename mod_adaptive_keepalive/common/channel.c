/* SPDX-License-Identifier: Apache-2.0 */
#include "common/channel.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "aka/memory/footprint.h"

struct aka_gateways aka_gateways;

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

void aka_gateways_wake(void)
{
    eventfd_write(aka_gateways.wakeup, 1);
}

void aka_gateways_move(enum aka_phase phase)
{
    aka_generation_move(aka_gateways.slots.head, aka_gateways.generation,
                        phase);
    aka_gateways_wake();
}

/* `demand` is a semaphore, so a read takes back only this gateway's one. */
void aka_gateway_set_demand(uint32_t index, bool has_demand)
{
    _Atomic uint32_t *shown =
        &aka_gateways.slots.head->gateways[index].has_demand;
    eventfd_t unused;

    if (AKA_LOAD(shown) == has_demand) {
        return;
    }
    AKA_STORE(shown, has_demand);
    if (has_demand) {
        eventfd_write(aka_gateways.demand, 1);
    }
    else {
        eventfd_read(aka_gateways.demand, &unused);
    }
}

aka_us aka_gateway_silence_us(uint32_t index, aka_us now_us)
{
    return aka_since(
        AKA_LOAD(&aka_gateways.slots.head->gateways[index].beat_us), now_us);
}

void aka_gateways_weigh(struct aka_usage *own, aka_us now_us)
{
    static aka_us weighed_us;
    int64_t sharing_kb;

    if (aka_since(weighed_us, now_us) >= AKA_SECOND
        && !aka_gateways.forks_per_request) {
        weighed_us = now_us;
        if (aka_footprint_read_sharing("/proc", &sharing_kb)) {
            AKA_STORE(&own->sharing_kb, (int32_t)sharing_kb);
        }
    }
}

int aka_channel_make(int ends[2])
{
    /* A message has to fit, whatever the system's default. */
    const int size = 2 * AKA_FRAME_MAX;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0,
                   ends)
        != 0) {
        return errno;
    }
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    return 0;
}

int aka_channel_send(int channel, const struct aka_frame *frame,
                     const struct iovec *parts, size_t count, int descriptor)
{
    struct iovec all[1 + AKA_CHANNEL_PARTS_MAX] = {
        {(void *)frame, sizeof *frame}};
    struct msghdr message = {.msg_iov = all, .msg_iovlen = 1 + count};
    union control control = {0};

    for (size_t i = 0; i < count; i++) {
        all[1 + i] = parts[i];
    }
    if (descriptor >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
    }
    return sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno
                                                                       : 0;
}

static int receive(int channel, size_t most, int flags,
                   struct aka_message *message)
{
    static _Alignas(max_align_t) char bytes[AKA_FRAME_MAX];
    struct iovec part = {bytes, most};
    union control control = {0};
    /* With no padding, so that the kernel cannot fit a second descriptor in. */
    struct msghdr header = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t got =
        recvmsg(channel, &header, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    *message = (struct aka_message){{bytes, got > 0 ? (size_t)got : 0}, -1};
    if (got < 0) {
        return errno;
    }
    if (header.msg_controllen > 0 && control.header.cmsg_type == SCM_RIGHTS) {
        memcpy(&message->descriptor, CMSG_DATA(&control.header), sizeof(int));
    }
    return (header.msg_flags & MSG_CTRUNC) && message->descriptor < 0 ? EMFILE
                                                                      : 0;
}

int aka_channel_receive(int channel, struct aka_message *message)
{
    return receive(channel, AKA_FRAME_MAX, 0, message);
}

int aka_channel_peek(int channel, size_t most, struct aka_message *message)
{
    return receive(channel, most, MSG_PEEK, message);
}

void aka_close(int *descriptor)
{
    if (*descriptor >= 0) {
        close(*descriptor);
    }
    *descriptor = -1;
}
