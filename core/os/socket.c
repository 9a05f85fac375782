#include "aka/os/socket.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static bool has_queued(int fd, unsigned long queue)
{
    int bytes = 0;

    return ioctl(fd, queue, &bytes) != 0 || bytes > 0;
}

bool aka_socket_has_unread(int fd)
{
    return has_queued(fd, SIOCINQ);
}

bool aka_socket_has_unacknowledged(int fd)
{
    return has_queued(fd, SIOCOUTQ);
}

aka_us aka_socket_silent_us(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof info;

    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
        return AKA_NEVER;
    }
    return info.tcpi_last_data_sent * AKA_MS;
}
