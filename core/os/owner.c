/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/owner.h"

#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

/* The port is in the same place in both families. */
static in_port_t port_of(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)(const void *)address)->sin_port;
}

/* The kernel finds a socket of either family by its IPv4-mapped addresses. */
static bool is_owner(const struct inet_diag_sockid *id)
{
    const struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_INET6, .sdiag_protocol = IPPROTO_TCP, .id = *id}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply = {0};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    if (fd < 0) {
        return true;
    }
    if (send(fd, &request, sizeof request, 0) > 0) {
        recv(fd, &reply, sizeof reply, MSG_DONTWAIT);
    }
    close(fd);
    return reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY
           || reply.body.idiag_uid == geteuid();
}

bool aka_peer_is_self(const struct sockaddr *local, const struct sockaddr *peer)
{
    /* What a connection to any of 127/8 comes from. */
    static const struct aka_address loopback = {
        {[10] = 0xff, 0xff, 127, 0, 0, 1}};
    struct inet_diag_sockid id = {
        .idiag_sport = port_of(peer),
        .idiag_dport = port_of(local),
        .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    struct aka_address from;
    struct aka_address to;

    if (!aka_address_from(&from, peer) || !aka_address_from(&to, local)
        || (memcmp(&from, &to, sizeof from) != 0
            && memcmp(&from, &loopback, sizeof from) != 0)) {
        return false;
    }
    memcpy(id.idiag_src, &from, sizeof from);
    memcpy(id.idiag_dst, &to, sizeof to);
    return is_owner(&id);
}
