/* SPDX-License-Identifier: Apache-2.0 */
#include "byte_count.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* libc's struct tcp_info stops short of these counts. */
#include <linux/tcp.h>

struct aka_byte_count aka_byte_count_of(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;

    (void)getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return (struct aka_byte_count){.in = info.tcpi_bytes_received,
                                   .out = info.tcpi_bytes_acked};
}
