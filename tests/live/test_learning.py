# SPDX-License-Identifier: Apache-2.0
"""What a server learns from its clients' gaps, and that it keeps it."""

import contextlib
import time

import pytest

from support.client import CHROME, SCRIPT
from support.parallel import in_parallel
from support.process import wait_for
from support.setups import (
    ANY_MODULE,
    CEILING_S,
    HOSTS,
    SAMPLE,
    WAITS,
    pinned,
)

QUICK_KNEE = "knee window=20 alpha=0.5"


def load_pages(server, gap_s, headers=CHROME, path="/index.html", users=8, gaps=5):
    def load_page(_):
        with server.new_client() as client, contextlib.suppress(ConnectionError):
            client.request(path, headers)
            for _ in range(gaps):
                time.sleep(gap_s)
                client.request(path, headers)

    in_parallel(load_page, range(users))


def train(server, gap_s, learned):
    """Browse until learned(timeout_ms) holds."""

    def has_learned():
        load_pages(server, gap_s)
        return learned(server.state()["timeout_ms"])

    wait_for(has_learned, f"a timeout that suits gaps of {gap_s} s", 60)


@pytest.mark.parametrize("setup", WAITS)
def test_knee_comes_down_from_the_ceiling(serve, setup):
    server = serve(setup, policy=QUICK_KNEE)
    # The shim learns the ceiling from the first wait that it sees.
    with server.visit():
        wait_for(
            lambda: server.state()["timeout_ms"] == CEILING_S * 1000, "the ceiling"
        )

    train(server, 0.02, lambda timeout_ms: timeout_ms < 500)

    timeout_s = server.state()["timeout_ms"] / 1000
    assert 0.5 * timeout_s < server.visit().wait_closed() < 10


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_knee_climbs_from_below_every_gap(serve, setup):
    server = serve(setup, policy="knee window=10 alpha=0.5 start=50ms")
    train(server, 0.15, lambda timeout_ms: timeout_ms > 150)


@pytest.mark.parametrize("setup", SAMPLE)
def test_every_process_adds_to_the_same_counts(serve, setup):
    server = serve(setup, policy=pinned("30s"), workers=16, threads=4)
    load_pages(server, 0.05, users=4, gaps=3)
    state = server.state()
    assert state["connections_total"] == 4
    # A gap is only seen if the worker reached its wait before it ended.
    assert 3 < state["gaps_total"] <= 12


@pytest.mark.parametrize("setup", WAITS)
def test_a_gap_holds_no_handler_time(serve, backend_url, setup):
    server = serve(
        setup,
        policy="knee window=10 alpha=0.01 start=2s",
        modules=["proxy", "proxy_http"],
        config=f"ProxyPass /backend/ {backend_url}/",
    )
    load_pages(server, 0.05, path="/backend/slow?1", users=8, gaps=2)
    assert server.state()["timeout_ms"] < 1000


@pytest.mark.parametrize("setup", SAMPLE)
def test_a_client_leaving_is_not_a_gap(serve, setup):
    server = serve(setup, policy=pinned("30s"))
    for _ in range(3):
        client = server.visit()
        time.sleep(0.05)
        client.close()
    time.sleep(0.2)
    state = server.state()
    assert (state["gaps_total"], state["closed_early_total"]) == (0, 0)


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_observe_learns_too(serve, setup):
    server = serve(setup, mode="Observe", policy=QUICK_KNEE)
    train(server, 0.02, lambda timeout_ms: timeout_ms < 5000)
    assert server.state()["closed_early_total"] == 0


@pytest.mark.parametrize("setup", HOSTS)
def test_what_was_learned_survives_a_graceful_restart(serve, setup):
    server = serve(setup, policy=QUICK_KNEE)
    train(server, 0.02, lambda timeout_ms: timeout_ms < 1000)
    before, old_children = server.state(), set(server.children())

    server.graceful()
    server.await_exit(old_children)

    after = server.state()
    assert after["gaps_total"] == before["gaps_total"]
    assert after["timeout_ms"] < 1000
    assert server.visit().wait_closed() < 10


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_a_graceful_restart_applies_new_settings(serve, setup):
    server = serve(setup, policy=pinned("100ms"))
    old_children = set(server.children())

    server.config += "\nAdaptiveKeepAliveMin 600ms"
    server.graceful()
    server.await_exit(old_children)

    assert server.visit().wait_closed() >= 0.599


@pytest.mark.parametrize("setup", WAITS)
def test_auto_starts_cautious_and_follows_its_browsers(serve, setup):
    server = serve(setup)
    state = server.state()
    assert (state["policy"], state["timeout_ms"]) == ("auto", 500)
    train(server, 0.02, lambda timeout_ms: timeout_ms < 400)


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_auto_gives_distant_browsers_longer(serve, setup):
    server = serve(setup, workers=48)

    def has_learned():
        load_pages(server, 0.8, users=40, gaps=3)
        return server.state()["timeout_ms"] > 800

    wait_for(has_learned, "a timeout above the gaps", 60)


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_auto_learns_nothing_from_scripts(serve, setup):
    server = serve(setup)
    for _ in range(10):
        load_pages(server, 0.02, SCRIPT)
    assert server.state()["timeout_ms"] == 500
