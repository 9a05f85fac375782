/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Preloaded, this leaves the listen queue and the time of the last send out of
 * TCP_INFO, as gVisor does.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int getsockopt(int fd, int level, int optname, void *optval, socklen_t *optlen)
{
    long result = syscall(SYS_getsockopt, fd, level, optname, optval, optlen);

    if (result == 0 && level == IPPROTO_TCP && optname == TCP_INFO
        && *optlen >= offsetof(struct tcp_info, tcpi_last_ack_sent)) {
        struct tcp_info *info = optval;

        info->tcpi_unacked = 0;
        info->tcpi_sacked = 0;
        info->tcpi_last_data_sent = 0;
    }
    return (int)result;
}
