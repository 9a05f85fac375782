# SPDX-License-Identifier: Apache-2.0
"""Behind a balancer that only forwards TCP, and names the client in a PROXY line."""

import pytest

from support.client import CHROME, PROXIED, SCRIPT
from support.pressure import capacity, room_made
from support.setups import SAMPLE_BLOCKING_MODULE

pytestmark = pytest.mark.parametrize("setup", SAMPLE_BLOCKING_MODULE)

CONFIG = """
RemoteIPProxyProtocol On
Header set X-Address expr=%{REMOTE_ADDR}
CustomLog classes.log "%{usec}t %{aka-class}n"
"""


@pytest.fixture
def serve_behind(serve, setup):
    def start(protect):
        modules = ["remoteip", "headers"]
        return serve(setup, workers=8, modules=modules, config=CONFIG, protect=protect)

    return start


def visit(server, headers):
    client = server.connect()
    client.socket.sendall(b"PROXY TCP4 198.51.100.7 192.0.2.1 50000 80\r\n")
    assert client.request(headers=headers).headers["x-address"] == "198.51.100.7"


def classes(server):
    server.stop()
    lines = sorted((server.dir / "classes.log").read_text().splitlines())
    return [line.split()[1] for line in lines]


def test_with_protect_none_each_client_is_what_its_headers_say(serve_behind):
    server = serve_behind("none")
    for headers in (CHROME, SCRIPT, PROXIED):
        visit(server, headers)
    assert classes(server) == ["browser", "other", "proxy"]


def test_a_listed_balancer_is_still_protected(serve_behind):
    server = serve_behind("127.0.0.1")
    visit(server, CHROME)
    assert classes(server) in (["address"], ["proxy"])


def test_its_browsers_make_room(serve_behind):
    server = serve_behind("none")
    for _ in range(2 * capacity(server)):
        visit(server, CHROME)
    assert room_made(server) > server.state()["closed_announced_total"]
