# SPDX-License-Identifier: Apache-2.0
"""No response is cut short where acknowledgements take time, unlike loopback.

Making the link needs root.
"""

import subprocess
import time

import pytest

from bench.crowd import Crowd, site
from support.client import SCRIPT, request_bytes
from support.link import DelayedLink, unavailable
from support.pressure import overfill, room_made
from support.process import find_program
from support.setups import (
    BLOCKING,
    BLOCKING_MODULE,
    EVERY,
    LARGE_BODY,
    pinned,
)

RTT_S = 0.1


@pytest.fixture
def link():
    assert not unavailable(), unavailable()
    with DelayedLink(rtt_ms=RTT_S * 1000) as link:
        yield link


@pytest.fixture
def serve_afar(link, serve):
    """Start a server at the far end. The test's sockets are at the near one."""

    def start(setup, **options):
        return serve(
            setup, address=link.server_address, prefix=link.server_prefix, **options
        )

    with link.as_client():
        yield start


@pytest.mark.parametrize("setup", EVERY)
def test_a_download_in_flight_is_not_idle(serve_afar, setup):
    # Slow start spreads this response over several round trips.
    client = serve_afar(setup, policy=pinned("250ms")).connect()
    assert client.request("/large").body == LARGE_BODY
    assert client.request().status == 200
    client.wait_closed()
    assert client.saw_close_notify == setup.tls


@pytest.mark.parametrize("setup", EVERY)
def test_a_slow_reader_that_asks_early_loses_nothing(serve_afar, setup):
    client = serve_afar(setup, policy=pinned("50ms")).connect(slow_reader=True)
    client.send(request_bytes("/large"))
    head = client.read_head()
    time.sleep(1)
    client.send(request_bytes())
    assert client.read_body(head) == LARGE_BODY
    assert client.read_response().status == 200


@pytest.mark.parametrize("setup", BLOCKING)
def test_a_download_in_flight_is_not_reclaimed(serve_afar, setup):
    server = serve_afar(setup, workers=2)
    client = server.connect(slow_reader=True)
    client.send(request_bytes("/large"))
    head = client.read_head()
    overfill(server)
    client.send(request_bytes())
    assert client.read_body(head) == LARGE_BODY


@pytest.mark.parametrize("setup", BLOCKING_MODULE)
def test_pipelining_after_an_announced_close_loses_nothing(serve_afar, setup):
    server = serve_afar(setup, workers=1)
    for path, body in [("/index.html", b"hello\n"), ("/large", LARGE_BODY)]:
        # From a request that the server finds waiting to one that arrives
        # after the last byte has left.
        for round_trips in (0, 0.2, 0.5, 1, 1.5, 3):
            with server.new_client() as client:
                client.send(request_bytes(path, SCRIPT))
                time.sleep(round_trips * RTT_S)
                client.send(request_bytes(headers=SCRIPT))
                response = client.read_response()
            assert (response.announces_close, response.body) == (True, body)


@pytest.mark.parametrize("setup", BLOCKING_MODULE)
def test_an_announced_close_does_not_wait_for_the_acknowledgement(serve_afar, setup):
    server = serve_afar(setup, workers=1)
    started = time.monotonic()
    for _ in range(10):
        server.visit(SCRIPT)
    # Three round trips each, where lingering would take two seconds.
    assert time.monotonic() - started < 10


@pytest.mark.parametrize("setup", [s for s in EVERY if not s.tls])
def test_private_addresses_are_protected_by_default(link, serve_afar, setup):
    balancer = "10.0.0.2"
    ip = find_program("ip")
    for command in (
        [*link.client_prefix, ip, "address", "add", balancer, "dev", "client"],
        [*link.server_prefix, ip, "route", "add", balancer, "dev", "server"],
    ):
        subprocess.run(command, check=True)
    server = serve_afar(setup, workers=4, protect=None)

    protected, browser = server.visit(source=balancer), server.visit()
    time.sleep(1.1)
    overfill(server)

    assert (protected.is_open(), browser.is_open()) == (True, False)


@pytest.mark.parametrize("users", [75, 320], ids=["busy", "crush"])
@pytest.mark.parametrize("setup", [s for s in BLOCKING if s.tls])
def test_a_crowd_sees_no_failure(serve_afar, setup, users):
    with site() as root:
        server = serve_afar(setup, workers=32, keepalive_timeout=5, document_root=root)
        url = server.url(tls=True)
        with Crowd(url, users=users, real_link=True, warmup=0, duration=20) as crowd:
            result = crowd.result()
    assert room_made(server) > 0
    assert result["failures"] == 0
