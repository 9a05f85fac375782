# SPDX-License-Identifier: Apache-2.0
"""Requests that do not end leave workers free, and a healthy site gets them all."""

import pytest

from support.process import wait_for
from support.work import assert_answered

PROXY = "127.8.0.1"


def visit(site, **options):
    """A page and its files, on one connection."""
    client = site.send("/page", **options)
    assert client.read_response().status == 200
    for n in range(8):
        assert client.request(f"/index.html?{n}").status == 200


def fill(site, count, path, **options):
    """Returns when those that got in are at the gate, and the rest are queued."""
    clients = site.burst(count, path, gate="store", **options)
    # On a busy machine, the limit of the CPUs may hold some back for a while.
    site.await_started(path, 3 * site.server.workers // 4)
    wait_for(
        lambda: site.server.state()["gateway"]["queued"] + site.started(path) == count,
        "the rest to be queued",
    )
    return clients


@pytest.mark.parametrize(
    ("workers", "path", "source"),
    [
        (16, "/search", None),
        (16, "/tag/*", None),
        (16, "/?s=*", "127.7.0.1"),
        (4, "/search", None),
        (40, "/*.php", None),
    ],
)
def test_a_visitor_passes_a_flood(start, workers, path, source):
    site = start(workers=workers)
    visit(site)
    flood = fill(site, 3 * workers, path, source=source)
    assert site.started(path) < workers
    visit(site)
    assert 0.75 * workers <= site.started(path) < workers
    site.open_gates()
    assert_answered(flood)


def test_a_visitor_passes_a_flood_while_the_pool_still_grows(start):
    site = start(workers=24, on_demand=True)
    visit(site)
    site.burst(60, "/search", gate="store")
    site.await_started("/search", 3)
    visit(site)
    assert len(site.server.children()) < 24
    site.await_started("/search", 18)


@pytest.mark.parametrize("workers", [2, 3, 5, 16])
def test_a_healthy_route_gets_the_whole_pool(start, workers):
    site = start(workers=workers)
    with site.crowd(workers, "/page", {"ms": 200}):
        wait_for(lambda: site.most_at_once("/page") == workers, "every worker")


@pytest.mark.parametrize(("workers", "streams"), [(40, 38), (5, 4)])
def test_pages_start_beside_streams_that_nearly_fill_the_pool(start, workers, streams):
    site = start(workers=workers)
    for n in range(streams):
        site.send(f"/events-{'ab'[n % 2]}", tag="stream", gate="end")
    site.await_started("stream", streams)
    visit(site)
    site.get("/never/seen/before.css")


def hang_one_by_one(site, paths, **options):
    """As a site's traffic does: no faster than a hang can be noticed."""
    clients = []
    for n, path in enumerate(paths, 1):
        clients.append(site.send(path, gate="store", tag="hung", **options))
        if n == 3:
            site.await_started("hung", n)
            site.get("/pause.x", ms=2500)
    wait_for(
        lambda: (
            site.server.state()["gateway"]["queued"] + site.started("hung")
            == len(paths)
        ),
        "the rest to be queued",
    )
    return clients


def test_a_quick_script_that_gets_stuck_leaves_room(start):
    site = start()
    for _ in range(5):
        site.get("/cart", body=b"item", tag="before")
    for client in hang_one_by_one(site, 40 * ["/cart"], body=b"item"):
        client.close()
    for _ in range(20):
        site.get("/new/*", ms=20)
    site.open_gates()
    site.await_started("hung", 40)


def test_a_hung_tenant_leaves_room_for_another(start):
    site = start()
    hung = {"headers": {"Host": "hung.example"}}
    paths = [f"/{name}.php" for name in "abcdefgh"]
    for path in 5 * paths:
        site.get(path, **hung)
    visit(site)
    hang_one_by_one(site, 6 * paths, **hung)
    visit(site)
    assert site.started("hung") < 16


def test_behind_a_proxy_one_stuck_route_is_no_stuck_site(start):
    site = start()
    fill(site, 40, "/search", source=PROXY)
    visit(site, source=PROXY)
    site.get("/report", source=PROXY, ms=300)


def test_health_checks_and_the_status_answer_while_every_page_hangs(start):
    site = start()
    paths = [f"/{name}" for name in "abcdefghijklmnopqrst"]
    for path in 4 * paths:
        site.get(path)
    for _ in range(3):
        site.get("/index.html")
    hang_one_by_one(site, 2 * paths)
    site.get("/index.html")
    site.get("/status?json")
