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

/* The time since data was last sent. Some kernels, such as gVisor, leave it at
 * 0. So 0 is believed only once this process has seen another value. */
static aka_us quiet_for_us(int fd)
{
    static _Atomic bool is_told;
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    uint32_t ms;

    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
        return AKA_NEVER;
    }
    ms = info.tcpi_last_data_sent;
    if (ms != 0) {
        AKA_STORE(&is_told, true);
    }
    return AKA_LOAD(&is_told) ? ms * AKA_MS : AKA_NEVER;
}

/* The kernel starts the time since sending when it makes the socket. */
aka_us aka_socket_queued_us(int fd)
{
    aka_us age_us = quiet_for_us(fd);

    return age_us > 2 * KERNEL_TICK_US && age_us != AKA_NEVER ? age_us : 0;
}

void aka_socket_discount(struct aka_connection *connection, aka_us now_us)
{
    aka_us idle_us = now_us - connection->idle_since_us;
    aka_us quiet_us;

    if (connection->state != AKA_IDLE || idle_us <= 2 * KERNEL_TICK_US) {
        return;
    }
    quiet_us = quiet_for_us(connection->fd);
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
