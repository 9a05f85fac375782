# SPDX-License-Identifier: Apache-2.0
"""Observe mode changes nothing, and foretells what turning it on would cost."""

import contextlib
import re
import time

import pytest

from bench.crowd import Crowd
from live.operator.tools import SHIPPED_CONFIG, STATUS_MODULES, report, text_of
from support.process import wait_for
from support.setups import Setup, pinned


def visible(response):
    varying = ("date", "etag", "last-modified")
    return [field for field in response.headers.items() if field[0] not in varying]


@pytest.mark.parametrize("host", ["module", "shim"])
def test_a_client_sees_the_stock_server(serve, host):
    stock = serve(Setup("prefork", "stock"), workers=2)
    server = serve(
        Setup("prefork", host), workers=2, mode="Observe", policy=pinned("100ms")
    )
    client = server.visit()
    server.await_rest()
    time.sleep(0.6)
    assert visible(client.request()) == visible(stock.visit().request())

    # The shim counts a request only once the server waits for the next.
    wait_for(lambda: server.state()["requests_total"] == 2, "the request to count")
    state = server.state()
    assert state["timeout_ms"] == 100
    assert state["would_reconnect_total"] == 1
    assert state["closed_early_total"] == state["closed_announced_total"] == 0
    assert 0.5 < state["idle_seconds_total"] < state["age_ms"] / 1000
    assert "100 ms would have made 50% of requests (1) reconnect" in state["reason"]


def test_a_shortage_is_reported_and_left_alone(serve):
    server = serve(Setup("prefork"), workers=2, mode="Observe")
    idlers = [server.visit() for _ in range(2)]
    server.connect().send(b"GET /index.html HTTP/1.0\r\n\r\n")

    def seen_short():
        time.sleep(0.7)
        assert not any(client.request().announces_close for client in idlers)
        return server.state()["workers_short"]

    wait_for(seen_short, "the newcomer to be noticed")
    assert "while newcomers wait" in server.state()["reason"]


def reconnects(serve, users, **settings):
    """Shares of requests: the estimate, and the truth with the same crowd."""
    servers = [
        serve(Setup("worker"), mode=mode, **settings) for mode in ("Observe", "On")
    ]
    options = {"ramp": 1, "warmup": 0, "duration": 8, "think": "uniform:900,1500"}
    with contextlib.ExitStack() as stack:
        crowds = [
            stack.enter_context(
                Crowd(s.url(), users=users, path="/index.html", **options)
            )
            for s in servers
        ]
        for crowd in crowds:
            crowd.result(60)
    observed, acted = (server.state() for server in servers)
    return (
        observed["would_reconnect_total"] / observed["requests_total"],
        (acted["connections_total"] - users) / acted["requests_total"],
    )


def test_knee_costs_what_was_estimated(serve):
    estimate, truth = reconnects(serve, 16, workers=64, policy=pinned("500ms"))
    assert truth > 0.04
    assert estimate == pytest.approx(truth, rel=0.25)


def test_auto_costs_what_was_estimated_in_a_shortage(serve):
    estimate, truth = reconnects(serve, 40, workers=24)
    assert truth > 0.04
    assert estimate == pytest.approx(truth, rel=0.4)


def test_auto_costs_nothing_with_workers_to_spare(serve):
    assert reconnects(serve, 16, workers=64) == (0, 0)


def test_the_gateway_saves_the_handshakes_that_were_foretold(serve):
    observing, acting = (
        serve(
            Setup("prefork", gateway=True),
            workers=4,
            keepalive_timeout=1,
            mode=mode,
            modules=STATUS_MODULES,
            config=SHIPPED_CONFIG,
        )
        for mode in ("Observe", "On")
    )
    kept = [acting.visit(source="127.0.0.5") for _ in range(2)]
    for client in [observing.visit(source="127.0.0.5") for _ in range(2)]:
        client.wait_closed()
    wait_for(lambda: observing.state()["expired_total"] == 2, "the timeouts")
    time.sleep(0.5)
    for source in ("127.0.0.5", "127.0.0.6", "127.0.0.5", "127.0.0.5"):
        observing.visit(source=source).close()
    for client in kept:
        client.request()

    assert observing.state()["would_save_handshakes_total"] == 2
    assert observing.state()["gateway_timeout_ms"] == 0
    assert "Would save 2 " in text_of("status", observing)
    wait_for(lambda: acting.state()["handshakes_saved_total"] == 2, "the count")
    assert acting.state()["gateway_timeout_ms"] == 120_000
    assert re.search("Kept for 2 min .* Handshakes saved 2 ", text_of("status", acting))
    assert re.search('class="saved" d="M.*>kept for 2 min<', report(acting), re.S)
