/* SPDX-License-Identifier: Apache-2.0 */
/* Asks the kernel as ss(8) does. */
#include "aka/os/backlog.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

/* The lower half of a listener is its file's inode, or its port. */
#define UNIX_LISTENER (UINT64_C(1) << 32)
#define TCP_LISTENER (UINT64_C(2) << 32)

/* What a reply says of the listener with that number, or -1. */
typedef int64_t read_fn(const struct nlmsghdr *reply, uint32_t number);

uint64_t aka_listener_at_path(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? UNIX_LISTENER | (uint32_t)status.st_ino
                                    : 0;
}

uint64_t aka_listener_at_port(uint16_t port)
{
    return TCP_LISTENER | port;
}

static int64_t read_unix(const struct nlmsghdr *reply, uint32_t inode)
{
    size_t offset = NLMSG_SPACE(sizeof(struct unix_diag_msg));
    const struct rtattr *attribute =
        (const void *)((const char *)reply + offset);
    int length = (int)reply->nlmsg_len - (int)offset;
    struct unix_diag_vfs file = {0};
    struct unix_diag_rqlen lengths = {0};

    for (; RTA_OK(attribute, length); attribute = RTA_NEXT(attribute, length)) {
        if (attribute->rta_type == UNIX_DIAG_VFS) {
            memcpy(&file, RTA_DATA(attribute), sizeof file);
        }
        else if (attribute->rta_type == UNIX_DIAG_RQLEN) {
            memcpy(&lengths, RTA_DATA(attribute), sizeof lengths);
        }
    }
    return file.udiag_vfs_ino == inode ? (int64_t)lengths.udiag_rqueue : -1;
}

static int64_t read_tcp(const struct nlmsghdr *reply, uint32_t port)
{
    const struct inet_diag_msg *socket = NLMSG_DATA(reply);

    return ntohs(socket->id.idiag_sport) == port ? (int64_t)socket->idiag_rqueue
                                                 : -1;
}

/* The longest backlog of those that match, or -1 and perhaps errno. */
static int64_t read_replies(int fd, read_fn *read_reply, uint32_t number)
{
    union {
        struct nlmsghdr first;
        char bytes[8192];
    } buffer;
    int64_t longest = -1;
    ssize_t length;

    while ((length = recv(fd, &buffer, sizeof buffer, MSG_DONTWAIT)) > 0) {
        for (const struct nlmsghdr *reply = &buffer.first;
             NLMSG_OK(reply, length); reply = NLMSG_NEXT(reply, length)) {
            if (reply->nlmsg_type != SOCK_DIAG_BY_FAMILY) {
                return longest;
            }
            longest = aka_max(longest, read_reply(reply, number));
        }
    }
    return longest;
}

/* After one refusal it asks no more, as SELinux would log each. */
static int64_t ask(void *body, size_t size, read_fn *read_reply,
                   uint32_t number)
{
    static bool is_denied;
    struct nlmsghdr header = {.nlmsg_len = (uint32_t)NLMSG_LENGTH(size),
                              .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                              .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    struct iovec parts[] = {{&header, sizeof header}, {body, size}};
    int64_t backlog = -1;
    int fd;

    if (is_denied) {
        return -1;
    }
    fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd >= 0
        && sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0)
               > 0) {
        backlog = read_replies(fd, read_reply, number);
    }
    else {
        is_denied = errno == EACCES || errno == EPERM;
    }
    if (fd >= 0) {
        close(fd);
    }
    return backlog;
}

static int64_t ask_tcp(uint8_t family, uint16_t port)
{
    struct inet_diag_req_v2 request = {.sdiag_family = family,
                                       .sdiag_protocol = IPPROTO_TCP,
                                       .idiag_states = 1U << TCP_LISTEN,
                                       .id.idiag_sport = htons(port)};

    return ask(&request, sizeof request, read_tcp, port);
}

int aka_backlog_of(uint64_t listener)
{
    uint32_t number = (uint32_t)listener;
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_states = 1U << TCP_LISTEN,
                                    .udiag_show =
                                        UDIAG_SHOW_VFS | UDIAG_SHOW_RQLEN};
    int64_t backlog;

    if (listener - number == UNIX_LISTENER) {
        backlog = ask(&request, sizeof request, read_unix, number);
    }
    else {
        backlog = aka_max(ask_tcp(AF_INET, (uint16_t)number),
                          ask_tcp(AF_INET6, (uint16_t)number));
    }
    return (int)aka_min(backlog, INT32_MAX);
}
