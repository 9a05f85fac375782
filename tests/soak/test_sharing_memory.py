# SPDX-License-Identifier: Apache-2.0
"""A million shared connections leave a child's memory and descriptors flat."""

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
#: Newcomers that arrive together, which saves a wake-up for each.
BATCH = 50
GET = request_bytes("/none")


def assert_flat(server, visit, warm_up, count):
    """The child is never without a connection, so httpd never clears its pool."""
    (child,) = server.children()
    sources = [f"127.2.{n}.1" for n in range(250)]
    present = []

    def work(visits):
        nonlocal present
        for n in range(0, visits, BATCH):
            # From one address, TIME_WAIT would use up the ports.
            leaving, present = present, visit(sources[n % 250 :][:BATCH])
            for connection in leaving:
                connection.close()
        return private_kb(child), len(socket_inodes(child))

    kb_before, sockets_before = work(warm_up)
    kb_after, sockets_after = work(count)
    for connection in present:
        connection.close()
    assert server.children() == [child]
    assert kb_after < kb_before + SLACK_KB
    assert sockets_after < sockets_before + 100
    # On a busy machine, a request can be so slow that the child starts afresh.
    assert server.state()["shared_total"] > 0.999 * (warm_up + count)


def test_a_million_connections(serve):
    server = serve(Setup("prefork"), **SITE)

    def ask(source):
        connection = socket.socket()
        connection.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
        connection.bind((source, 0))
        connection.connect(server.endpoint)
        connection.sendall(GET)
        return connection

    def visit(sources):
        connections = [ask(source) for source in sources]
        for connection in connections:
            assert connection.recv(4096).startswith(b"HTTP/1.1 204")
        return connections

    assert_flat(server, visit, 50_000, 1_000_000)


def test_tls_connections(serve):
    server = serve(Setup("prefork", tls=True), **SITE)

    def ask(source):
        client = server.new_client(source=source)
        assert client.request("/none").status == 204
        return client

    assert_flat(server, lambda sources: list(map(ask, sources)), 2_000, 10_000)
