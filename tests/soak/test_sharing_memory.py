# SPDX-License-Identifier: Apache-2.0
"""A million shared connections leave a child's memory and descriptors flat."""

import collections
import socket

from support.client import request_bytes
from support.setups import Setup
from support.sharing import private_kb, socket_inodes

#: Half a byte for each of a million. The smallest allocation that could leak is eight.
SLACK_KB = 512
#: From <linux/in.h>. Leaves the choice of a port to connect(), where it is cheap.
IP_BIND_ADDRESS_NO_PORT = 24
# With no body, a response is one segment and needs no parsing.
SITE = {"workers": 1, "modules": ["alias"], "config": "Redirect 204 /none"}
GET = request_bytes("/none")


def assert_flat(server, visit, warm_up, count, open_at_once):
    """The child is never without a connection, so httpd never clears its pool."""
    (child,) = server.children()
    present = collections.deque()

    def work(visits):
        for n in range(visits):
            # From one address, TIME_WAIT would use up the ports.
            present.append(visit(f"127.2.{n % 250}.1"))
            if len(present) > open_at_once:
                present.popleft().close()
        return private_kb(child), len(socket_inodes(child))

    kb_before, sockets_before = work(warm_up)
    kb_after, sockets_after = work(count)
    for connection in present:
        connection.close()
    assert server.children() == [child]
    assert kb_after < kb_before + SLACK_KB
    assert sockets_after < sockets_before + 100
    assert server.state()["shared_total"] == warm_up + count - 1


def plain_visitor(server):
    def visit(source):
        connection = socket.socket()
        connection.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
        connection.bind((source, 0))
        connection.connect(server.endpoint)
        connection.sendall(GET)
        assert connection.recv(4096).startswith(b"HTTP/1.1 204")
        return connection

    return visit


def test_a_million_that_browsers_close(serve):
    server = serve(Setup("prefork"), **SITE)
    assert_flat(server, plain_visitor(server), 50_000, 1_000_000, open_at_once=20)


def test_tls_connections(serve):
    server = serve(Setup("prefork", tls=True), **SITE)

    def visit(source):
        client = server.new_client(source=source)
        assert client.request("/none").status == 204
        return client

    assert_flat(server, visit, 5_000, 30_000, open_at_once=20)
