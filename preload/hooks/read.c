/* SPDX-License-Identifier: Apache-2.0 */
/* The calls that take a connection's bytes in. */
#undef _FORTIFY_SOURCE /* its inline versions would clash with these */

#include "real.h"
#include "shim.h"

/* With these, what is returned is not the stream's next bytes. */
#define UNFOLLOWED_FLAGS (MSG_OOB | MSG_TRUNC | MSG_ERRQUEUE)

static ssize_t received(int fd, const void *bytes, size_t size, int flags,
                        ssize_t result)
{
    if (flags & UNFOLLOWED_FLAGS) {
        aka_conn_lost(fd);
    }
    else if (size > 0 && !(flags & MSG_PEEK)) {
        aka_conn_read(fd, bytes, result);
    }
    return result;
}

static ssize_t received_parts(int fd, const struct iovec *parts, int flags,
                              ssize_t result)
{
    if (result <= 0) {
        return received(fd, NULL, 1, flags, result);
    }
    for (size_t left = (size_t)result; left > 0; parts++) {
        size_t size = parts->iov_len < left ? parts->iov_len : left;

        received(fd, parts->iov_base, size, flags, (ssize_t)size);
        left -= size;
    }
    return result;
}

AKA_EXPORT ssize_t read(int fd, void *bytes, size_t size)
{
    if (aka_conn_is_at_end(fd)) {
        return 0;
    }
    return received(fd, bytes, size, 0, REAL(read)(fd, bytes, size));
}

AKA_EXPORT ssize_t readv(int fd, const struct iovec *parts, int count)
{
    if (aka_conn_is_at_end(fd)) {
        return 0;
    }
    return received_parts(fd, parts, 0, REAL(readv)(fd, parts, count));
}

AKA_EXPORT ssize_t recv(int fd, void *bytes, size_t size, int flags)
{
    if (aka_conn_is_at_end(fd)) {
        return 0;
    }
    return received(fd, bytes, size, flags, REAL(recv)(fd, bytes, size, flags));
}

AKA_EXPORT ssize_t recvfrom(int fd, void *bytes, size_t size, int flags,
                            __SOCKADDR_ARG peer, socklen_t *peer_size)
{
    if (aka_conn_is_at_end(fd)) {
        if (peer_size) {
            *peer_size = 0;
        }
        return 0;
    }
    return received(fd, bytes, size, flags,
                    REAL(recvfrom)(fd, bytes, size, flags, peer, peer_size));
}

AKA_EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    ssize_t result;

    if (aka_conn_is_at_end(fd)) {
        message->msg_namelen = 0;
        message->msg_controllen = 0;
        message->msg_flags = 0;
        return 0;
    }
    result = REAL(recvmsg)(fd, message, flags);
    return received_parts(fd, result > 0 ? message->msg_iov : NULL, flags,
                          result);
}

/* The fortified forms. libc's own would go to the kernel past those above. */
AKA_EXPORT ssize_t __read_chk(int fd, void *bytes, size_t size, size_t room);
AKA_EXPORT ssize_t __recv_chk(int fd, void *bytes, size_t size, size_t room,
                              int flags);
AKA_EXPORT ssize_t __recvfrom_chk(int fd, void *bytes, size_t size, size_t room,
                                  int flags, __SOCKADDR_ARG peer,
                                  socklen_t *peer_size);

ssize_t __read_chk(int fd, void *bytes, size_t size, size_t room)
{
    aka_check_room(size, room);
    return read(fd, bytes, size);
}

ssize_t __recv_chk(int fd, void *bytes, size_t size, size_t room, int flags)
{
    aka_check_room(size, room);
    return recv(fd, bytes, size, flags);
}

ssize_t __recvfrom_chk(int fd, void *bytes, size_t size, size_t room, int flags,
                       __SOCKADDR_ARG peer, socklen_t *peer_size)
{
    aka_check_room(size, room);
    return recvfrom(fd, bytes, size, flags, peer, peer_size);
}
