/* SPDX-License-Identifier: Apache-2.0 */
/* The calls that send a connection's bytes. */
#include "real.h"
#include "shim.h"

static ssize_t sent(int fd, const void *bytes, ssize_t result)
{
    aka_conn_wrote(fd, bytes, result);
    return result;
}

static ssize_t sent_parts(int fd, const struct iovec *parts, ssize_t result)
{
    if (result <= 0 || !aka_shim_needs_every_call()) {
        return result;
    }
    for (size_t left = (size_t)result; left > 0; parts++) {
        size_t size = parts->iov_len < left ? parts->iov_len : left;

        aka_conn_wrote(fd, parts->iov_base, (ssize_t)size);
        left -= size;
    }
    return result;
}

AKA_EXPORT ssize_t write(int fd, const void *bytes, size_t size)
{
    return sent(fd, bytes, REAL(write)(fd, bytes, size));
}

/* httpd sends every response this way, so for it this is a plain jump. */
AKA_EXPORT ssize_t writev(int fd, const struct iovec *parts, int count)
{
    if (!aka_shim_needs_every_call()) {
        return REAL(writev)(fd, parts, count);
    }
    return sent_parts(fd, parts, REAL(writev)(fd, parts, count));
}

AKA_EXPORT ssize_t send(int fd, const void *bytes, size_t size, int flags)
{
    return sent(fd, bytes, REAL(send)(fd, bytes, size, flags));
}

AKA_EXPORT ssize_t sendto(int fd, const void *bytes, size_t size, int flags,
                          __CONST_SOCKADDR_ARG peer, socklen_t peer_size)
{
    return sent(fd, bytes,
                REAL(sendto)(fd, bytes, size, flags, peer, peer_size));
}

AKA_EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    ssize_t result = REAL(sendmsg)(fd, message, flags);

    return result > 0 ? sent_parts(fd, message->msg_iov, result) : result;
}

AKA_EXPORT ssize_t sendfile(int to, int from, void *offset, size_t size)
{
    return sent(to, NULL, REAL(sendfile)(to, from, offset, size));
}

AKA_EXPORT ssize_t sendfile64(int to, int from, void *offset, size_t size)
{
    return sent(to, NULL, REAL(sendfile64)(to, from, offset, size));
}
