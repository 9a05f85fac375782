# SPDX-License-Identifier: Apache-2.0
"""The lists of routes and addresses, on every MPM."""

import json
import os
import signal

import pytest

from live.operator.tools import (
    SHOW_CLIENTS,
    STATUS_MODULES,
    akactl,
    get,
    report,
    text_of,
)
from support.client import CHROME, request_bytes
from support.process import wait_for
from support.setups import Setup

GATEWAY = Setup("prefork", gateway=True)
EVERY_MPM = [GATEWAY, Setup("prefork"), Setup("worker"), Setup("event", tls=True)]


def top(server):
    return json.loads(akactl("top", "--json", server.pid).stdout)["top"]


def counts(server, kind):
    rows = top(server)[kind]
    return {row["name"]: (row["running"], row["requests"]) for row in rows}


def start_upload(server, headers=CHROME, **options):
    """A request that holds its worker, as its large body never comes."""
    client = server.connect(**options)
    headers = {**headers, "Content-Length": "9000000", "Expect": "100-continue"}
    client.send(b"POST" + request_bytes("/echo?user=secret", headers)[3:])
    return client


@pytest.mark.parametrize("setup", EVERY_MPM)
def test_it_answers_when_no_worker_is_free(serve, setup):
    server = serve(setup, workers=1)
    # Stock event drops a kept connection whenever it finds its only thread busy.
    for value in "12":
        client = server.connect(source="127.0.1.5")
        client.request(f"/index.html?a={value}")
        client.close()
    start_upload(server, source="127.0.0.6")
    routes = {
        "POST localhost/echo?user=": (1, 1),
        "GET localhost/index.html?a=": (0, 2),
    }
    wait_for(lambda: counts(server, "routes") == routes, "the requests")
    assert counts(server, "addresses") == {"127.0.0.6": (1, 1), "127.0.1.5": (0, 2)}
    text = akactl("top", server.pid).stdout
    assert text.index("/echo?user=\n") < text.index("/index.html?a=\n")


@pytest.mark.parametrize("setup", [GATEWAY, Setup("event")])
def test_behind_a_proxy_it_shows_the_client(serve, setup):
    server = serve(setup, modules=["remoteip"], config="RemoteIPHeader X-Forwarded-For")
    start_upload(server, {"X-Forwarded-For": "198.51.100.7"})
    server.visit({"X-Forwarded-For": "2001:db8:1:2::9"})
    addresses = {"198.51.100.7": (1, 1), "2001:db8:1:2::/64": (0, 1)}
    wait_for(lambda: counts(server, "addresses") == addresses, "the clients")


def test_a_download_that_holds_no_thread_is_not_running(serve):
    server = serve(Setup("event"), config="EnableSendfile On")
    server.publish("film", bytes(30_000_000))
    client = server.connect()
    client.send(request_bytes("/film"))
    client.read_head()
    routes = {"GET localhost/film": (0, 1)}
    wait_for(lambda: counts(server, "routes") == routes, "the thread to be free")


def test_a_killed_childs_request_is_not_left_running(serve):
    server = serve(Setup("prefork"), workers=1, logs=["exit signal"])
    start_upload(server)
    wait_for(lambda: top(server)["routes"], "the upload")
    os.kill(server.children()[0], signal.SIGKILL)
    wait_for(lambda: not top(server)["routes"], "the sweep", 8)


def test_a_path_stays_text_and_is_cut(serve):
    server = serve(
        Setup("worker"),
        modules=["status", *STATUS_MODULES],
        config=f"{SHOW_CLIENTS}\n<Location /s>\nSetHandler server-status\n</Location>",
        logs=["AH10244"],
    )
    path = b"/<script>\"'\\%s%n\xc2\x9b2J?<b>=secret&secret"
    for host, target in ((b"h", path), (b"i", b"/" + b"long" * 50)):
        client = server.connect()
        client.send(b"GET " + target + b" HTTP/1.1\r\nHost: " + host + b"\r\n\r\n")
        assert client.read_response().status in (400, 404)
    shown = "GET h/<script>\"'\\%s%n***J?<b>="
    names = {shown, ("GET i/" + "long" * 50)[:127]}
    wait_for(lambda: set(counts(server, "routes")) == names, "the requests")
    assert shown in text_of("top", server)
    assert "/&#60;script&#62;&#34;&#39;" in report(server)
    assert "script" not in report(server, "prometheus") + get(server.url("/s?auto"))


def test_the_shim_says_that_it_has_none(serve):
    server = serve(Setup("prefork", "shim"), workers=2)
    server.visit()
    assert "The shim lists no routes" in text_of("top", server)


def test_requests_that_wait_share_a_row_with_those_that_run(serve):
    server = serve(GATEWAY, workers=1)
    start_upload(server)
    wait_for(lambda: top(server)["routes"], "the upload")
    server.connect().send(
        b"POST /echo?user=other HTTP/1.0\r\nHost: LocalHost:8080\r\n\r\n"
    )

    def rows():
        return [(x["name"], x["running"], x["waiting"]) for x in top(server)["routes"]]

    wait_for(lambda: rows() == [("POST localhost/echo?user=", 1, 1)], "one row")
