/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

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

/* Some kernels, such as gVisor, leave it at
 * 0. So 0 is believed only once this process has seen another value. */
aka_us aka_socket_quiet_us(int fd)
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
    aka_us age_us = aka_socket_quiet_us(fd);

    return age_us > AKA_SOCKET_CLOCK_US && age_us != AKA_NEVER ? age_us : 0;
}

/* Linux queues one more than it was asked to. */
uint32_t aka_socket_backlog_max(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info.tcpi_sacked ? info.tcpi_sacked + 1 : SOMAXCONN;
}
