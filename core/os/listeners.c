/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/listeners.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* With more queues than this at once, the kernel reports them in turn. */
#define READY_MAX 64

/* The connections waiting to be accepted, or -1 if `fd` is no TCP listener. */
static int64_t queue_of(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    int is_listening = 0;

    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
        return -1;
    }
    size = sizeof is_listening;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &size);
    return is_listening ? (int64_t)info.tcpi_unacked : -1;
}

bool aka_is_listener(int fd)
{
    return queue_of(fd) >= 0;
}

int aka_listeners_fd(const struct aka_listeners *listeners)
{
    return atomic_load(&listeners->entry) - 1;
}

void aka_listeners_forget(struct aka_listeners *listeners)
{
    atomic_store(&listeners->entry, 0);
    atomic_store(&listeners->key, 0);
}

static int open_set(struct aka_listeners *listeners)
{
    int none = 0;
    int set;

    if (aka_listeners_fd(listeners) < 0
        && (set = epoll_create1(EPOLL_CLOEXEC)) >= 0
        && !atomic_compare_exchange_strong(&listeners->entry, &none, set + 1)) {
        close(set);
    }
    return aka_listeners_fd(listeners);
}

static bool add(struct aka_listeners *listeners, int fd, epoll_data_t data)
{
    struct epoll_event event = {.events = EPOLLIN, .data = data};
    uint64_t key = atomic_load(&listeners->key);
    struct stat status;

    if (fstat(fd, &status) != 0
        || (epoll_ctl(open_set(listeners), EPOLL_CTL_ADD, fd, &event) != 0
            && errno != EEXIST)) {
        return false;
    }
    while (status.st_ino > key
           && !atomic_compare_exchange_weak(&listeners->key, &key,
                                            status.st_ino)) {
    }
    return true;
}

/* A listener's entry is its descriptor, doubled and made odd. A queue's is the
 * address of its length, which is even. */
bool aka_listeners_add(struct aka_listeners *listeners, int fd)
{
    return aka_is_listener(fd)
           && add(listeners, fd, (epoll_data_t){.u64 = 2 * (uint64_t)fd + 1});
}

bool aka_listeners_add_queue(struct aka_listeners *listeners, int fd,
                             const _Atomic uint32_t *length)
{
    epoll_data_t data = {.u64 = 0};

    data.ptr = (void *)length;
    return add(listeners, fd, data);
}

static int64_t length_of(epoll_data_t data)
{
    return data.u64 % 2 ? queue_of((int)(data.u64 / 2))
                        : AKA_LOAD((const _Atomic uint32_t *)data.ptr);
}

uint32_t aka_listeners_backlog(const struct aka_listeners *listeners)
{
    struct epoll_event events[READY_MAX];
    int set = aka_listeners_fd(listeners);
    int ready = set < 0 ? 0 : epoll_wait(set, events, READY_MAX, 0);
    uint32_t waiting = 0;

    for (int i = 0; i < ready; i++) {
        waiting +=
            (uint32_t)aka_clamp(length_of(events[i].data), 1, UINT16_MAX);
    }
    return waiting;
}
