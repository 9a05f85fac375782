# SPDX-License-Identifier: Apache-2.0
"""Reports tell what each worker is doing, and what the gateway does."""

import pytest

from live.operator.tools import SHIPPED_CONFIG, STATUS_MODULES, report, text_of
from support.http2 import Http2Client
from support.process import wait_for
from support.setups import Setup

GATEWAY = Setup("prefork", gateway=True)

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
    line = "1 serving, 1 idle, 2 silent, 1 in a handshake, 3 free, of 8"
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
    ("setup", "options", "status", "sharing", "words"),
    [
        (GATEWAY, {}, "on", "on", "The gateway is on"),
        (Setup("prefork"), {}, "off", "off", "AdaptiveKeepAliveShare is Off"),
        (GATEWAY, {"mode": "Observe"}, "not_auto", "off", "There would be"),
        (Setup("worker"), {}, "not_prefork", "impossible", "prefork"),
        (Setup("prefork", "shim"), {}, "not_prefork", "impossible", "the module"),
    ],
)
def test_it_says_whether_there_is_a_gateway(
    serve, setup, options, status, sharing, words
):
    server = serve(setup, workers=2, **options)
    server.visit()
    state = server.state()
    assert (state["gateway"]["status"], state["sharing"]) == (status, sharing)
    assert words in state["sharing_reason"]
    assert f"{setup.mpm} MPM" in text_of("status", server)


def test_held_connections_take_no_worker(serve):
    server = serve(GATEWAY, workers=2)
    for _ in range(8):
        server.visit()
    wait_for(lambda: server.state()["connections_held"] == 8, "the gateway's report")
    text = text_of("status", server)
    assert "Held connections 8 " in text
    assert "Workers 0 0 serving, 2 free, of 2" in text
    assert "Peak connections 8 " in text


def test_it_says_what_goes_direct_and_why(serve):
    config = f"""
        {SHIPPED_CONFIG}
        <VirtualHost *:${{TLS_PORT}}>
            ServerName staff.example
            SSLEngine on
            SSLCertificateFile cert.pem
            SSLCertificateKeyFile key.pem
            SSLCACertificateFile cert.pem
            SSLVerifyClient require
        </VirtualHost>
    """
    server = serve(
        Setup("prefork", tls=True, gateway=True),
        modules=STATUS_MODULES,
        config=config,
        logs=["AH01909"],
    )
    server.visit()
    wait_for(lambda: server.state()["connections_direct"] == 1, "the gateway's report")
    (entry,) = server.state()["gateway"]["direct_reasons"]
    assert "certificate" in entry["reason"]
    for text in (text_of("status", server), report(server)):
        assert f"{entry['server']} go direct, because {entry['reason']}" in text
