# SPDX-License-Identifier: Apache-2.0
"""The default policy in servers other than httpd."""

import time
from pathlib import Path

import pytest

from support.client import CHROME, PROXIED, SAFARI, SCRIPT
from support.parallel import in_parallel
from support.process import wait_for
from support.servers import EVENT_DRIVEN, POOLED

WORKERS = 4
#: Past the longest timeout that the policy would use here.
RIPE_S = 1.5


def visit(client, headers=CHROME, **options):
    assert client.request(headers=headers, **options).status == 200
    return client


def cpu_s(server):
    """On all threads of all processes."""
    tasks = [
        task
        for pid in (server.pid, *server.children())
        for task in Path(f"/proc/{pid}/task").iterdir()
    ]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


@pytest.mark.parametrize("name", POOLED)
def test_browsers_make_way_only_when_a_newcomer_waits(start, connect, name):
    server = start(name, workers=WORKERS, keepalive_timeout=60)
    browsers = [visit(connect(server)) for _ in range(WORKERS)]
    time.sleep(RIPE_S)
    spent_s = cpu_s(server)
    time.sleep(1)
    assert cpu_s(server) - spent_s < 0.2, "it spins"
    assert all(browser.is_open() for browser in browsers)

    # A stock server would outlast the newcomer's patience.
    visit(connect(server))
    # WEBrick frees the worker first, and closes its connection after.
    wait_for(lambda: not all(browser.is_open() for browser in browsers), "a close")
    assert any(browser.is_open() for browser in browsers)

    newcomers = [connect(server) for _ in range(2 * WORKERS)]
    in_parallel(visit, newcomers)
    assert server.state()["closed_early_total"] >= 2 * WORKERS + 1


@pytest.mark.parametrize("name", ["starman", "cpp-httplib"])
def test_protected_clients_keep_their_workers(start, connect, name):
    server = start(
        name, workers=7, keepalive_timeout=60, env={"AKA_PROTECT": "127.0.0.9"}
    )
    afar = {"source": "127.0.0.2"}
    protected = [
        visit(connect(server, **afar), SCRIPT),
        visit(connect(server, **afar), SAFARI),
        visit(connect(server, **afar), PROXIED),
        visit(connect(server), {**CHROME, "Authorization": "Negotiate " + "A" * 4000}),
        visit(connect(server, **afar), path="/upload", body=b"abc"),
        visit(connect(server, source="127.0.0.9")),
    ]
    time.sleep(RIPE_S)
    for _ in range(3):
        visit(connect(server, **afar))
    for client in protected:
        visit(client)
    state = server.state()
    assert (state["protected_total"], state["left_alone_total"]) == (5, 1)
    assert state["closed_early_total"] == 2


def test_a_thread_for_each_connection_needs_no_closing(start, connect):
    server = start("python", keepalive_timeout=60)
    browsers = [visit(connect(server)) for _ in range(20)]
    time.sleep(RIPE_S)
    for browser in browsers:
        visit(browser)
    assert server.state()["gaps_total"] >= len(browsers) - 1


@pytest.mark.parametrize("name", EVENT_DRIVEN)
def test_an_event_loop_is_left_as_it_is(start, connect, name):
    server = start(name, keepalive_timeout=60, env={"AKA_POLICY": "knee start=50ms"})
    browsers = [visit(connect(server)) for _ in range(3)]
    time.sleep(0.5)
    for browser in browsers:
        visit(browser)
    state = server.state()
    assert (state["activity"], state["left_alone_total"]) == ("inactive", 3)
    assert "event loop" in state["reason"]
