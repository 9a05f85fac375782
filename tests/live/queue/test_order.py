# SPDX-License-Identifier: Apache-2.0
"""The next request is the one that has least in common with those that wait.

The only worker is kept at a gate while a flood arrives, and then a visitor. So
the journal shows the queue's order, whatever the machine's speed.
"""

import ipaddress
import socket
import struct

import pytest

from support.work import assert_answered

FLOOD = 30
PROXY = "127.8.0.1"
CRAWLER = "203.0.113.7"
VISITOR = "198.51.100.9"
FORWARDED = f"RemoteIPHeader X-Forwarded-For\nRemoteIPTrustedProxy {PROXY}\n"


def place_of_visitor(site, flood, visitor, **blocker):
    """How many of the flood start before a visitor who comes after all of it."""
    clients = [site.send("/block", gate="store", **blocker)]
    site.await_started("/block", 1)
    clients += [site.send(tag="flood", ms=40, **flood) for _ in range(FLOOD)]
    site.await_queued(FLOOD)
    clients.append(site.send(tag="visitor", **visitor))
    site.await_queued(FLOOD + 1)
    site.open_gates()
    assert_answered(clients)
    starts = [entry.tag for entry in site.journal() if entry.what == "start"]
    return starts[: starts.index("visitor")].count("flood")


def assert_passes(place):
    """The flood's first few were seen before it had classes of its own."""
    assert place < FLOOD / 2


@pytest.mark.parametrize(
    ("flood", "visitor"),
    [
        ("/?s=*", "/"),
        ("/search/*/", "/about/"),
        ("/shop/?colour=*&size=*", "/shop/"),
        ("/wiki/Special:Search/*", "/wiki/Cats"),
        ("/index.php?title=Special:Diff&id=*", "/index.php?title=Cats"),
        ("/?wc-ajax=add_to_cart", "/?wc-ajax=checkout"),
    ],
)
def test_a_visitor_passes_a_flood_on_a_route_like_theirs(start, flood, visitor):
    site = start(workers=1)
    assert_passes(place_of_visitor(site, {"path": flood}, {"path": visitor}))


def test_equals_go_in_order_of_arrival(start):
    site = start(workers=1)
    same = {"path": "/page", "source": "127.7.0.1"}
    assert place_of_visitor(site, same, same) == FLOOD


def test_an_address_that_asks_for_much_goes_behind_others_on_its_route(start):
    site = start(workers=1)
    crawler = {"path": "/", "source": "127.7.0.1"}
    assert_passes(place_of_visitor(site, crawler, {"path": "/"}))


def test_a_reader_passes_scrapers_that_each_come_once(start):
    site = start(workers=1)
    reader = {"path": "/article", "source": "127.9.0.252"}
    for _ in range(3):
        site.get(**reader)
    assert_passes(place_of_visitor(site, {"path": "/article"}, reader))


def forwarded(client, source=PROXY):
    return {"path": "/", "source": source, "headers": {"X-Forwarded-For": client}}


@pytest.mark.parametrize("chain", ["{}", f"10.1.1.1, {{}}, {PROXY}"])
def test_the_client_is_the_one_that_a_trusted_proxy_names(start, chain):
    config = FORWARDED.replace("Trusted", "Internal")
    site = start(workers=1, modules=["remoteip"], config=config)
    flood, visitor = (forwarded(chain.format(ip)) for ip in (CRAWLER, VISITOR))
    assert_passes(place_of_visitor(site, flood, visitor))


@pytest.mark.parametrize(
    ("source", "claim"), [("127.7.0.1", VISITOR), (PROXY, "10.1.1.1"), (PROXY, "me")]
)
def test_a_claim_that_mod_remoteip_ignores_gains_nothing(start, source, claim):
    site = start(workers=1, modules=["remoteip"], config=FORWARDED)
    flood = {"path": "/", "source": source}
    assert place_of_visitor(site, flood, forwarded(claim, source)) == FLOOD


def proxy_v1(client):
    return f"PROXY TCP4 {client} 192.0.2.1 4000 80\r\n".encode()


def proxy_v2(client):
    addresses = ipaddress.ip_address(client).packed + socket.inet_aton("192.0.2.1")
    return b"\r\n\r\n\0\r\nQUIT\n\x21\x11" + struct.pack("!H8sHH", 12, addresses, 1, 80)


@pytest.mark.parametrize("header", [proxy_v1, proxy_v2])
def test_the_client_is_the_one_in_the_proxy_protocols_header(start, header):
    config = "RemoteIPProxyProtocol On\nRemoteIPProxyProtocolExceptions 127.0.0.1\n"
    site = start(workers=1, modules=["remoteip"], config=config)
    flood, visitor = (
        {"path": "/", "source": PROXY, "preface": header(ip)}
        for ip in (CRAWLER, VISITOR)
    )
    assert_passes(place_of_visitor(site, flood, visitor, preface=header("192.0.2.9")))


def test_posts_whose_clients_have_left_run_last_but_run(start):
    site = start(workers=1)
    blocker = site.send("/block", gate="store")
    site.await_started("/block", 1)
    for client in site.burst(FLOOD, "/save", body=b"x", tag="left"):
        client.close()
    site.await_queued(FLOOD)
    waiting = site.send("/save", body=b"x", tag="waiting")
    site.await_queued(FLOOD + 1)
    site.open_gates()
    assert_answered([blocker, waiting])
    site.await_started("left", FLOOD)
    starts = [entry.tag for entry in site.journal() if entry.what == "start"]
    assert starts.index("waiting") <= 2
