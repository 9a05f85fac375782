/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* The kernel's clock ticks are up to this long. */
#define KERNEL_TICK_US (10 * AKA_MS)

/* Returns -1 if the kernel will not tell. */
static int queued(int fd, int queue)
{
    int bytes = 0;

    return ioctl(fd, (unsigned)queue, &bytes) == 0 ? bytes : -1;
}

bool aka_socket_has_unread(int fd)
{
    return queued(fd, FIONREAD) != 0;
}

bool aka_socket_has_unacknowledged(int fd)
{
    return queued(fd, TIOCOUTQ) != 0;
}

/* Up to half of the buffer goes to the kernel's own bookkeeping. */
size_t aka_socket_send_room(int fd)
{
    int bytes = 0;
    socklen_t size = sizeof bytes;
    int used = queued(fd, TIOCOUTQ);

    if (used < 0 || getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, &size) != 0) {
        return 0;
    }
    return (size_t)aka_max(bytes / 2 - used, 0);
}

/* Some kernels, such as gVisor, leave these times at 0. So 0 is believed only
 * once this process has seen another value. */
static aka_us time_since_us(int fd, bool of_sending)
{
    static _Atomic bool is_told[2];
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    uint32_t ms;

    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
        return AKA_NEVER;
    }
    ms = of_sending ? info.tcpi_last_data_sent : info.tcpi_last_data_recv;
    if (ms != 0) {
        AKA_STORE(&is_told[of_sending], true);
    }
    return AKA_LOAD(&is_told[of_sending]) ? ms * AKA_MS : AKA_NEVER;
}

aka_us aka_socket_heard_us(int fd)
{
    return time_since_us(fd, false);
}

/* The kernel starts the time since sending when it makes the socket. */
aka_us aka_socket_queued_us(int fd)
{
    aka_us age_us = time_since_us(fd, true);

    return age_us > 2 * KERNEL_TICK_US && age_us != AKA_NEVER ? age_us : 0;
}

void aka_socket_discount(struct aka_connection *connection, aka_us now_us)
{
    aka_us idle_us = now_us - connection->idle_since_us;
    aka_us quiet_us;

    if (connection->state != AKA_IDLE || idle_us <= 2 * KERNEL_TICK_US) {
        return;
    }
    quiet_us = time_since_us(connection->fd, true);
    if (quiet_us < idle_us - 2 * KERNEL_TICK_US) {
        aka_connection_postpone(connection, now_us - quiet_us);
    }
}

bool aka_socket_is_sending(struct aka_connection *connection, aka_us now_us)
{
    if (aka_socket_has_unacknowledged(connection->fd)) {
        aka_connection_postpone(connection, now_us);
        return true;
    }
    aka_socket_discount(connection, now_us);
    return false;
}

bool aka_socket_confirm(struct aka_connection *connection, aka_us now_us)
{
    if (aka_socket_has_unread(connection->fd)) {
        aka_connection_postpone(connection, now_us);
        return false;
    }
    return !aka_socket_is_sending(connection, now_us)
           && aka_connection_due_us(connection) <= now_us;
}
