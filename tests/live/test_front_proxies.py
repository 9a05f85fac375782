# SPDX-License-Identifier: Apache-2.0
"""nginx and Varnish in front of a pool that is short."""

import time

import pytest

from support import access_log, front_proxies
from support.client import CHROME, Client
from support.parallel import in_parallel
from support.pressure import pressure
from support.setups import Setup

WORKERS = 8
PAUSES_MS = [0, 700, 50, 1200, 200, 500, 100, 400]

# With a cookie, Varnish passes each request on.
USER = {**CHROME, "User-Agent": CHROME["User-Agent"] + " proxied", "Cookie": "id=1"}
CONFIG = f"""
{access_log.CONFIG}
CustomLog classes.log "%{{aka-class}}n" "expr=-n req('Cookie')"
"""

POOLING = [
    (front_proxies.NGINX_KEEPALIVE, "none", "proxy"),
    (front_proxies.NGINX_NO_HEADERS, "none", "other"),
    (front_proxies.NGINX_LIKE_A_BROWSER, None, "address"),
    (front_proxies.VARNISH, "none", "proxy"),
    (front_proxies.VARNISH_PROBING, "none", "proxy"),
]
EVERY = [(front_proxies.NGINX, "none", "other"), *POOLING]


def classes(server):
    return (server.dir / "classes.log").read_text().split()


def browse(front):
    """A new connection each time: a proxy may hide a failure by hanging up."""
    for step, pause_ms in enumerate(PAUSES_MS, 1):
        time.sleep(pause_ms / 1000)
        with Client(front) as user:
            if step % 2:
                response, expected = user.request(headers=USER), b"hello\n"
            else:
                response, expected = user.request("/echo", USER, body=b"form"), b"form"
        assert (response.status, response.body) == (200, expected)


@pytest.mark.parametrize(("proxy", "protect", "expected"), EVERY, ids=str)
def test_it_is_never_closed_on(serve, proxy, protect, expected):
    server = serve(Setup("prefork"), threads=16, protect=protect, config=CONFIG)
    with proxy.before(server) as front, pressure(server):
        browse(front)
    server.stop()

    assert set(classes(server)) == {expected}
    # Varnish tries again in silence, so only httpd's log would show a close.
    entries = [e for e in access_log.read(server) if e.agent == USER["User-Agent"]]
    _, lost = access_log.pauses_by_fate(entries, PAUSES_MS)
    assert lost == []


@pytest.mark.parametrize(
    ("proxy", "protect", "expected"), [POOLING[0], POOLING[-1]], ids=str
)
def test_its_idle_connections_do_not_fill_the_pool(serve, proxy, protect, expected):
    """On a stock server the rest would wait out KeepAliveTimeout, and time out."""
    users = 3 * WORKERS
    server = serve(
        Setup("prefork"),
        workers=WORKERS,
        protect=protect,
        modules=["php"],
        config=f"{CONFIG}\nAddHandler application/x-httpd-php .php",
    )
    server.publish("slow.php", "<?php usleep(500000);")

    def arrive(front):
        # Requests that overlap make the proxy open a connection for each.
        with Client(front) as user:
            assert user.request("/slow.php", USER).status == 200
        browse(front)

    with proxy.before(server) as front:
        in_parallel(arrive, [front] * users)
        server.visit()
        assert server.state()["closed_announced_total"] > 0
    server.stop()
    assert classes(server) == [expected] * users * (1 + len(PAUSES_MS))
