# SPDX-License-Identifier: Apache-2.0
"""Which timeout a connection gets, with the knee policy held at a known value."""

import statistics
import time

import pytest

from support.client import CHROME, SCRIPT
from support.parallel import in_parallel
from support.process import seconds, wait_for
from support.setups import (
    ANY_MODULE,
    GATEWAY,
    HOSTS,
    SAMPLE,
    WAITS,
    Setup,
    pinned,
)

STOCK_TIMEOUT_S = 1.5


def assert_stock(*clients):
    """For servers whose KeepAliveTimeout is STOCK_TIMEOUT_S."""
    lifetimes = in_parallel(lambda client: client.wait_closed(), clients)
    # event may expire a connection up to 100 ms early.
    assert min(lifetimes) > STOCK_TIMEOUT_S - 0.15, lifetimes


@pytest.fixture
def serve_short(serve):
    """A server that closes after 100 ms, where stock would wait far longer."""

    def start(setup, **options):
        options.setdefault("keepalive_timeout", f"{STOCK_TIMEOUT_S * 1000:.0f}ms")
        return serve(setup, policy=pinned("100ms"), **options)

    return start


@pytest.mark.parametrize("setup", SAMPLE)
def test_idle_connection_closes_on_time(serve, setup):
    timeout_ms = 130
    server = serve(setup, policy=pinned(f"{timeout_ms}ms"))

    since_request_ms, since_response_ms = [], []
    for _ in range(5):
        client = server.visit()
        since_response_ms.append(seconds(client.wait_closed) * 1000)
        since_request_ms.append(client.since_send_s() * 1000)

    # A busy machine can make a response or a close late, but never early.
    assert min(since_request_ms) >= timeout_ms - 1
    assert statistics.median(since_response_ms) < timeout_ms + 100
    assert server.state()["timeout_ms"] == timeout_ms


@pytest.mark.parametrize("setup", WAITS)
def test_each_request_restarts_the_timeout(serve, setup):
    client = serve(setup, policy=pinned("1s")).visit()
    for _ in range(6):
        time.sleep(0.2)
        assert client.request().status == 200
    assert client.wait_closed() >= 0.99


@pytest.mark.parametrize("setup", HOSTS)
def test_knee_closes_on_scripts_and_after_a_post(serve, setup):
    server = serve(setup, policy=pinned("100ms"))
    script, poster = server.visit(SCRIPT), server.connect()
    assert poster.request("/echo", body=b"form").body == b"form"
    script.wait_closed()
    poster.wait_closed()
    wait_for(lambda: server.state()["closed_early_total"] == 2, "both to be counted")


@pytest.mark.parametrize("setup", WAITS)
def test_keepalivetimeout_is_the_ceiling(serve, setup):
    server = serve(setup, policy=pinned("50s"), keepalive_timeout="300ms")
    assert server.visit().wait_closed() < 10


@pytest.mark.parametrize("setup", HOSTS)
def test_min_is_the_floor(serve_short, setup):
    server = serve_short(setup, minimum="700ms", keepalive_timeout=60)
    assert server.visit().wait_closed() >= 0.699
    assert server.state()["timeout_ms"] == 700


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_the_ceiling_wins_over_the_floor(serve_short, setup):
    server = serve_short(
        setup, minimum="50s", keepalive_timeout="300ms", logs=["AKA0021"]
    )
    assert server.visit().wait_closed() < 10


@pytest.mark.parametrize("setup", [*HOSTS, GATEWAY[0]])
def test_keepalive_off_stays_off(serve, setup):
    client = serve(setup, config="KeepAlive Off").connect()
    assert client.request().announces_close
    client.wait_closed()


@pytest.mark.parametrize("mode", ["Off", "Observe"])
@pytest.mark.parametrize("setup", WAITS)
def test_other_modes_keep_the_stock_timeout(serve_short, setup, mode):
    assert_stock(serve_short(setup, mode=mode).visit())


@pytest.mark.parametrize("setup", HOSTS)
def test_proxies_and_connection_bound_logins_keep_the_stock_timeout(serve_short, setup):
    server = serve_short(setup)
    marks = [
        {"Via": "1.1 cache"},
        {"Forwarded": "for=192.0.2.1"},
        {"x-forwarded-for": "192.0.2.1"},
        {"Authorization": "NTLM TlRMTVNTUAAB"},
        {"Authorization": "negotiate YIIB"},
    ]
    assert_stock(*(server.visit({**CHROME, **mark}) for mark in marks))


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_basic_authentication_is_not_bound_to_its_connection(serve_short, setup):
    server = serve_short(setup, keepalive_timeout=60)
    assert server.visit({**CHROME, "Authorization": "Basic dTpw"}).wait_closed() < 10


@pytest.mark.parametrize("setup", HOSTS)
def test_only_listed_addresses_are_protected(serve_short, setup):
    protect = "2001:db8::/32, 127.0.0.9 127.0.1.0/24"
    server = serve_short(setup, protect=protect, keepalive_timeout=60)
    listed = [server.visit(source=peer) for peer in ("127.0.0.9", "127.0.1.255")]
    for peer in ("127.0.0.8", "127.0.2.0"):
        server.visit(source=peer).wait_closed()
    assert all(client.is_open() for client in listed)


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_no_adaptive_keepalive_gives_the_stock_timeout(serve_short, setup):
    config = "SetEnvIf X-Exempt . no-adaptive-keepalive"
    server = serve_short(setup, modules=["setenvif"], config=config)
    assert_stock(server.visit({**CHROME, "X-Exempt": "yes"}))


def test_the_shim_leaves_event_alone(serve_short):
    assert_stock(serve_short(Setup("event", "shim")).visit())
