# SPDX-License-Identifier: Apache-2.0
"""What real browsers do when a close crosses a request, and that none loses one."""

import contextlib
import functools
import itertools
import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from support.browsers import BROWSERS, browse
from support.crossing import crossing
from support.pressure import pressure
from support.process import wait_for
from support.setups import EVERY, SAMPLE, Setup

PAUSES_MS = [*range(50, 700, 50), 1000, 1500, 3000]
IMAGES = 24
CONFIG = """
AddType image/svg+xml .svg
CustomLog browser.log "%{remote}p %m %U%q %>s" "expr=-n %{QUERY_STRING}"
"""
BODIES = {"GET": "", "POST": "name=Ada"}
#: The method, the connection's past, and whether close_notify precedes the FIN.
CROSSINGS = list(itertools.product(BODIES, ("used", "ahead", "new"), (False, True)))
#: The module relies on the first two rows' "used". Chromium's lack of "new" is why
#: no connection is closed before its first request, and WebKit is protected.
RESENDS_ON = {
    "chromium": {"used", "ahead"},
    "firefox": {"used", "ahead", "new"},
    "webkit": {"used"},
}


class Fate(NamedTuple):
    #: The one on which the request was first sent.
    connection: str
    times_sent: int
    #: What the page saw.
    outcome: str


def publish_page(server, name):
    server.publish("page.html", Path(__file__).with_name(name).read_text())


def cross_every_way(serve, browser):
    """The Fate of each of CROSSINGS."""
    server = serve(Setup("prefork", "stock", tls=True), config=CONFIG, workers=32)
    publish_page(server, "crossing_page.html")
    log = server.dir / "browser.log"
    with contextlib.ExitStack() as stack:
        records, cases = [], []
        for number, (method, connection, close_notify) in enumerate(CROSSINGS):
            flag = f"connected-{number}"
            server.publish(flag, "no")
            tell_connected = functools.partial(server.publish, flag, "yes")
            record = stack.enter_context(
                crossing(
                    server.certificate,
                    server.dir / "key.pem",
                    close_notify,
                    None if connection == "new" else tell_connected,
                )
            )
            records.append(record)
            case = {"origin": record.origin, "connection": connection}
            cases.append({**case, "method": method, "body": BODIES[method]})
        server.publish("cases.json", json.dumps(cases))
        url, origins = server.url("/page.html", tls=True), [r.origin for r in records]
        with browse(browser, url, server.certificate, origins):
            found = wait_for(
                lambda: re.search(r"outcomes=(\S+) ", log.read_text()), "the page", 300
            )
    fates = {}
    outcomes = found[1].split(",")
    for case, outcome, record in zip(CROSSINGS, outcomes, records, strict=True):
        first, *again = record.arrivals
        sent = {(each.method, each.body.decode()) for each in record.arrivals}
        assert sent == {(case[0], BODIES[case[0]])}
        fates[case] = Fate(first.connection, 1 + len(again), outcome)
    return fates


@pytest.mark.parametrize("browser", BROWSERS)
def test_which_requests_that_cross_a_close_are_sent_again(serve, browser):
    expected = {}
    for case in CROSSINGS:
        method, offered, _ = case
        # WebKitGTK opens a connection for each POST.
        taken = "new" if (browser, method) == ("webkit", "POST") else offered
        resent = taken in RESENDS_ON[browser]
        expected[case] = Fate(taken, *((2, "answered") if resent else (1, "lost")))
    fates = cross_every_way(serve, browser)
    if browser == "firefox":
        # On a busy machine it sometimes gives this one up, as Chromium always does.
        for case in itertools.product(["POST"], ["new"], (False, True)):
            assert fates.pop(case) in {expected.pop(case), Fate("new", 1, "lost")}
    assert fates == expected


@pytest.mark.parametrize(
    ("browser", "setup"),
    [
        *itertools.product(["chromium"], EVERY),
        *itertools.product(["firefox"], SAMPLE),
        # On event, pressure() can keep newcomers waiting for seconds on a slow
        # machine, and WebKit, being told to close, is a newcomer for every image.
        *(("webkit", setup) for setup in SAMPLE if setup.mpm != "event"),
    ],
)
def test_a_page_of_many_objects_and_a_form(serve, browser, setup):
    server = serve(setup, config=CONFIG)
    publish_page(server, "browser_page.html")
    server.publish("dot.svg", '<svg xmlns="http://www.w3.org/2000/svg"/>')
    page = f"/page.html?images={IMAGES}&pauses={','.join(map(str, PAUSES_MS))}"
    url = server.url(page, tls=setup.tls)
    certificate = server.certificate if setup.tls else None
    log = server.dir / "browser.log"

    with pressure(server), browse(browser, url, certificate):
        wait_for(lambda: "failures=" in log.read_text(), "the form", 300)

    lines = [line.split(" ", 1) for line in log.read_text().splitlines()]
    ports, requests = zip(*lines, strict=True)
    assert sorted(requests) == sorted(
        [
            f"GET {page} 200",
            *(f"GET /dot.svg?{ms}-{n} 200" for ms in PAUSES_MS for n in range(IMAGES)),
            *(f"POST /echo?{ms} 200" for ms in PAUSES_MS),
            "POST /echo?failures=0 200",
        ]
    )
    assert len(set(ports)) > 6, "the browser never had to reconnect"


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("browser", BROWSERS)
def test_which_browsers_are_known_as_such(serve, browser, tls):
    # Browsers treat the rest of loopback as secure, and send it more headers.
    address = "127.0.0.1" if tls else "::ffff:7f00:1"
    config = (
        'CustomLog classes "%{aka-class}n %{Sec-Fetch-Site}i" "expr=-n %{QUERY_STRING}"'
    )
    server = serve(Setup("worker", tls=tls), address=address, config=config)
    server.publish("page.html", '<img src="/index.html?2">')
    url, log = server.url("/page.html?1", tls=tls), server.dir / "classes"
    with browse(browser, url, server.certificate if tls else None):
        wait_for(lambda: log.read_text().count("\n") >= 2, "the page", 300)
    classes, sites = zip(*map(str.split, log.read_text().splitlines()), strict=True)
    assert set(classes) == {"other" if browser == "webkit" else "browser"}
    assert tls or set(sites) == {"-"}
