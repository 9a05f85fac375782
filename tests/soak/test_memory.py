# SPDX-License-Identifier: Apache-2.0
"""A million requests, or a million connections, leave the memory flat."""

import re
import socket
from pathlib import Path

import pytest

from support.client import CHROME, SCRIPT, request_bytes
from support.gateway import PLAIN
from support.setups import Setup

WARM_UP, MILLION = 50_000, 1_000_000
#: Half a byte each. The smallest allocation that could leak is eight.
SLACK_KB = 512

#: From <linux/in.h>. Leaves the choice of a port to connect(), where it is cheap.
IP_BIND_ADDRESS_NO_PORT = 24

BROWSER_GET, SCRIPT_GET = (request_bytes("/none", who) for who in (CHROME, SCRIPT))

# The module's code is the same on prefork and worker, and so is the shim's.
pytestmark = pytest.mark.parametrize(
    "setup", [PLAIN, Setup("prefork"), Setup("event"), Setup("worker", "shim")]
)


@pytest.fixture
def server(serve, setup):
    # With no body, a response is one segment and needs no parsing.
    return serve(setup, workers=4, modules=["alias"], config="Redirect 204 /none")


def footprint(server):
    """Private memory in KB, and open descriptors, by process."""
    found = {}
    for child in server.children() + server.gateways():
        status = Path(f"/proc/{child}/status").read_text()
        descriptors = len(list(Path(f"/proc/{child}/fd").iterdir()))
        found[child] = int(re.search(r"RssAnon:\s+(\d+)", status)[1]), descriptors
    return found


def assert_flat(server, work):
    work(WARM_UP)
    before = footprint(server)
    work(MILLION)
    after = footprint(server)
    assert after.keys() == before.keys()
    for child, (memory_kb, descriptors) in after.items():
        assert memory_kb < before[child][0] + SLACK_KB
        assert descriptors < before[child][1] + 100


def exchange(connection, request):
    connection.sendall(request)
    assert connection.recv(4096).startswith(b"HTTP/1.1 204")


def test_a_million_requests_on_one_connection(server):
    connection = server.connect().socket
    connection.settimeout(None)

    def work(count):
        for _ in range(count // 2):
            exchange(connection, BROWSER_GET)
            exchange(connection, SCRIPT_GET)

    assert_flat(server, work)
    assert server.state()["connections_total"] == 1


def test_a_million_connections(server):
    def work(count):
        for n in range(count):
            with socket.socket() as connection:
                # From one address, TIME_WAIT would use up the ports.
                connection.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
                connection.bind((f"127.1.{n % 250}.1", 0))
                connection.connect(server.endpoint)
                exchange(connection, SCRIPT_GET if n % 4 == 0 else BROWSER_GET)

    assert_flat(server, work)
    assert server.state()["connections_total"] == WARM_UP + MILLION
