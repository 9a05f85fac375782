# SPDX-License-Identifier: Apache-2.0
"""Reports tell what each worker is doing, and what sharing does."""

import pytest

from live.operator.tools import SHIPPED_CONFIG, STATUS_MODULES, report, text_of
from support.http2 import Http2Client
from support.process import wait_for
from support.setups import Setup

SLOW_CGI = """#!/bin/sh
until [ -e go ]; do sleep 0.2; done
printf 'Content-Type: text/plain\\r\\n\\r\\n'
"""


@pytest.mark.parametrize("mpm", ["prefork", "worker"])
def test_only_a_worker_with_a_request_is_serving(serve, mpm):
    server = serve(Setup(mpm, tls=True), workers=8)
    server.visit()
    server.connect().handshake()
    server.connect().handshake()
    server.connect().send(b"GET / HTTP/1.1\r\n")
    halfway = server.connect()
    halfway.socket.sendall(halfway.advance_handshake())
    line = "1 serving, 1 idle, 2 silent, 1 in a handshake, 3 free of 8"
    wait_for(lambda: line in text_of("status", server), line)


def test_http2_is_idle_once_the_script_of_a_cancelled_request_has_ended(serve):
    server = serve(
        Setup("worker", tls=True),
        modules=["http2", "cgi"],
        config="Protocols h2\nOptions ExecCGI\nAddHandler cgi-script .cgi",
    )
    server.publish("slow.cgi", SLOW_CGI, 0o755)
    client = Http2Client(server)
    client.get("/index.html")
    wait_for(lambda: server.state()["workers_idle_http2"] == 1, "the first to end")
    client.ask("/slow.cgi")
    wait_for(lambda: server.state()["workers_serving"] == 1, "the script")
    client.cancel()
    server.publish("go", "")
    wait_for(lambda: server.state()["workers_idle_http2"] == 1, "the script to end")


@pytest.mark.parametrize(
    ("setup", "options", "sharing", "words"),
    [
        (Setup("prefork", gateway=True), {}, "on", "while none is free"),
        (Setup("prefork"), {"share": "Off"}, "off", "AdaptiveKeepAliveShare is Off"),
        (Setup("prefork", gateway=True), {"mode": "Observe"}, "off", "would share"),
        (Setup("worker"), {}, "impossible", "prefork"),
        (Setup("prefork", "shim"), {}, "impossible", "only the module"),
    ],
)
def test_it_says_whether_children_share(serve, setup, options, sharing, words):
    server = serve(setup, workers=2, **options)
    server.visit()
    state = server.state()
    assert state["sharing"] == sharing
    assert words in state["sharing_reason"]


def test_held_connections_are_shown(serve):
    server = serve(
        Setup("prefork"), workers=2, modules=STATUS_MODULES, config=SHIPPED_CONFIG
    )
    for _ in range(8):
        server.visit()
    wait_for(lambda: server.state()["activity"] == "sharing", "children to share")
    assert server.state()["connections_held"] > 0
    for text in (text_of("status", server), report(server)):
        assert all(label in text for label in ("Held", "Waited", "Resent"))


def test_observe_mode_says_what_could_be_shared(serve):
    server = serve(Setup("prefork"), workers=4, mode="Observe", protect="127.0.0.3")
    server.visit()
    server.visit(source="127.0.0.3")
    assert "Could share 1 50% of connections" in text_of("status", server)
