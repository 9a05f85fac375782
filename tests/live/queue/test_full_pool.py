# SPDX-License-Identifier: Apache-2.0
"""No route and no address takes the last workers, and all are served in the end."""

import socket

import pytest

from support import setups
from support.process import wait_for
from support.work import assert_answered

PROXY = "127.8.0.1"


def visit(site, **options):
    """A page and its files, on one connection."""
    client = site.send("/page", **options)
    assert client.read_response().status == 200
    for n in range(8):
        assert client.request(f"/index.html?{n}").status == 200


def pages(site, count):
    """Paths that the queue knows as quick routes of their own."""
    paths = [f"/page-{n}" for n in range(count)]
    for path in 2 * paths:
        site.get(path)
    return paths


def fill(site, count, path, **options):
    """Returns when those that got in are at the gate, and the rest are queued."""
    clients = site.burst(count, path, gate="store", **options)
    site.await_started(path, site.server.workers // 2)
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


def test_a_flood_that_is_being_served_does_not_go_first(start):
    site = start()
    visit(site)
    flood = site.burst(64, "/search", ms=1000)
    site.await_started("/search", 20)
    visit(site)
    assert site.started("/search") < 64
    assert_answered(flood)
    assert site.most_at_once("/search") == 14


def test_a_quick_script_that_gets_stuck_leaves_room(start):
    site = start()
    for _ in range(5):
        site.get("/cart", body=b"item", tag="before")
    for client in fill(site, 40, "/cart", body=b"item"):
        client.close()
    for _ in range(20):
        site.get("/new/*", ms=20)
    site.open_gates()
    site.await_started("/cart", 40)


def test_behind_a_proxy_one_stuck_route_is_no_stuck_site(start):
    site = start()
    fill(site, 40, "/search", source=PROXY)
    visit(site, source=PROXY)
    site.get("/report", source=PROXY, ms=300)


def test_behind_a_proxy_the_site_has_nearly_all_workers(start):
    """Even if its pages count as slow, as they do once a few have hung."""
    site = start()
    for path in pages(site, 16):
        site.send(path, source=PROXY, gate="store", tag="page")
    site.await_started("page", 14)


def test_an_address_that_asks_for_much_goes_behind_others_on_its_route(start):
    site = start(workers=8)
    crawler = fill(site, 60, "/", source="127.7.0.1", ms=100)
    visitor = site.send("/", tag="visitor")
    site.await_queued(61 - site.started("/"))
    site.open_gates()
    assert_answered([visitor, *crawler])
    starts = [entry.tag for entry in site.journal() if entry.what == "start"]
    assert starts.index("visitor") < 20


def test_health_checks_and_the_status_answer_while_every_page_hangs(start):
    site = start()
    for _ in range(3):
        site.get("/index.html")
    paths = pages(site, 20)
    for n, path in enumerate(paths[:8], 1):
        site.send(path, gate="store", tag="page")
        site.await_started("page", n)
    site.get("/pause.x", ms=300)
    for path in 2 * paths:
        site.send(path, gate="store", tag="page")
    site.await_queued(48 - 15)
    site.get("/status?json")
    site.get("/index.html")


@pytest.mark.parametrize("setup", setups.GATEWAY)
def test_a_request_that_has_waited_for_timeout_gets_a_503(start, setup):
    site = start(setup, workers=1, config="Timeout 2")
    running = site.send("/stuck", gate="store")
    site.await_started("/stuck", 1)
    client = site.send("/late", body=b"order")
    response = client.read_response()
    assert (response.status, response.headers["retry-after"]) == (503, "2")
    assert response.announces_close
    assert client.wait_closed() >= 2
    site.open_gates()
    assert_answered([running])
    site.get("/next")
    assert site.started("/late") == 0
    assert "AKA0065" in site.server.error_log()


def test_only_gets_whose_client_left_long_ago_are_dropped(start):
    site = start(workers=1)
    site.send("/stuck", gate="store")
    site.await_started("/stuck", 1)
    patient = site.send("/patient")
    site.send("/beacon", body=b"seen").close()
    site.send("/left").close()
    wait_for(lambda: "AKA0065" in site.server.error_log(), "the drop")
    half_closed = site.send("/half")
    half_closed.socket.shutdown(socket.SHUT_WR)
    site.send("/ping").close()
    site.open_gates()
    assert_answered([patient, half_closed])
    site.await_started("/beacon", 1)
    site.await_started("/ping", 1)
    assert site.started("/left") == 0
