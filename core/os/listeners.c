#include "aka/os/listeners.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* The connections waiting to be accepted, or -1 if `fd` is no TCP listener. */
static int64_t queue_of(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof info;

    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0
        || info.tcpi_state != TCP_LISTEN) {
        return -1;
    }
    return info.tcpi_unacked;
}

bool aka_listeners_has(const struct aka_listeners *listeners, int fd)
{
    for (unsigned i = 0; fd >= 0 && i < AKA_LISTENERS_MAX; i++) {
        if (AKA_LOAD(&listeners->entries[i]) - 1 == fd) {
            return true;
        }
    }
    return false;
}

bool aka_listeners_add(struct aka_listeners *listeners, int fd)
{
    if (queue_of(fd) < 0) {
        return false;
    }
    if (aka_listeners_has(listeners, fd)) {
        return true;
    }
    for (unsigned i = 0; i < AKA_LISTENERS_MAX; i++) {
        int entry = 0;

        if (atomic_compare_exchange_strong(&listeners->entries[i], &entry,
                                           fd + 1)
            || entry == fd + 1) {
            return true;
        }
    }
    return false;
}

struct aka_backlog aka_listeners_look(struct aka_listeners *listeners,
                                      struct pollfd *fds)
{
    struct aka_backlog backlog = {0};

    for (unsigned i = 0; i < AKA_LISTENERS_MAX; i++) {
        int entry = AKA_LOAD(&listeners->entries[i]);
        int64_t waiting;

        if (entry == 0) {
            continue;
        }
        waiting = queue_of(entry - 1);
        if (waiting < 0) {
            atomic_compare_exchange_strong(&listeners->entries[i], &entry, 0);
            continue;
        }
        if (fds) {
            fds[backlog.listeners] = (struct pollfd){entry - 1, POLLIN, 0};
        }
        backlog.listeners++;
        backlog.waiting += (uint32_t)waiting;
    }
    return backlog;
}

uint64_t aka_listeners_key(struct aka_listeners *listeners)
{
    struct pollfd fds[AKA_LISTENERS_MAX];
    uint32_t count = aka_listeners_look(listeners, fds).listeners;
    uint64_t lowest = UINT64_MAX;

    for (uint32_t i = 0; i < count; i++) {
        struct stat status;

        if (fstat(fds[i].fd, &status) == 0 && status.st_ino < lowest) {
            lowest = status.st_ino;
        }
    }
    return lowest;
}
