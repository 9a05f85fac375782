# SPDX-License-Identifier: Apache-2.0
"""An announced close is one that every client understands, and worth its cost."""

import subprocess
import time

import pytest

from support import real_clients
from support.client import SCRIPT, request_bytes
from support.process import find_program, wait_for
from support.setups import Setup

# What else has a hand in the headers: its modules, its directives, and a path.
KEEP_ALIVE = "Connection keep-alive"
AUTHORS = {
    "nothing": ([], "", "/index.html"),
    "Header set": (["headers"], f"Header set {KEEP_ALIVE}", "/index.html"),
    "Header always": (
        ["headers"],
        f"Header always set {KEEP_ALIVE}\nHeader always set Keep-Alive timeout=99",
        "/missing",
    ),
    "application": (["asis"], "AddHandler send-as-is .asis", "/page.asis"),
    "mod_http2": (["http2"], "Protocols h2 h2c http/1.1", "/index.html"),
}
CASES = [(Setup("worker", tls=author == "mod_http2"), author) for author in AUTHORS]

PAGE = "Connection: Keep-Alive\nKeep-Alive: timeout=99\nContent-Type: text/plain\n\nhi"

# Its client has the whole response some time before the connection closes.
WORKS_ON = """#!/bin/sh
cat >/dev/null
printf 'Content-Type: text/plain\\r\\nContent-Length: 2\\r\\n\\r\\nok'
sleep 0.05
"""
CGI = "Options ExecCGI\nAddHandler cgi-script .cgi\nSetEnv ap_trust_cgilike_cl"


@pytest.mark.parametrize(("setup", "author"), CASES)
def test_it_says_close_and_nothing_else(serve, setup, author):
    modules, config, path = AUTHORS[author]
    # A protected client may never keep the last worker.
    server = serve(setup, workers=1, modules=modules, config=config)
    server.publish("page.asis", PAGE)
    for version in ("1.0", "1.1"):
        client = server.connect()
        client.send(request_bytes(path, SCRIPT, version=version))
        response = client.read_response()
        assert response.headers["connection"] == "close"
        assert not {"keep-alive", "upgrade"} & response.headers.keys()
        assert response.body
        client.wait_closed()


@pytest.mark.parametrize(
    ("setup", "author"),
    [(Setup("worker", tls=True), "mod_http2")],
)
def test_java_loses_no_post_to_it(serve, java_net_http, setup, author):
    modules, config, _ = AUTHORS[author]
    server = serve(
        setup,
        workers=1,
        modules=[*modules, "cgi", "env"],
        config=f"{config}\n{CGI}\nCustomLog posts.log %m",
    )
    server.publish("form.cgi", WORKS_ON, 0o755)

    real_clients.run(java_net_http, server, "java", "POST", "/form.cgi", [0] * 20)

    assert server.state()["closed_announced_total"] > 0
    server.stop()
    assert (server.dir / "posts.log").read_text().split() == ["POST"] * 20


def test_scripts_that_never_pause_take_turns_with_few_handshakes(serve):
    workers, scripts, requests = 32, 40, 4000
    config = 'MaxKeepAliveRequests 0\nCustomLog earlier.log "%k"'
    server = serve(
        Setup("worker", tls=True), workers=workers, keepalive_timeout=5, config=config
    )

    def earlier_requests():
        """For each request so far, how many came before it on its connection."""
        return (server.dir / "earlier.log").read_text().split()

    url = server.url("/index.html", tls=True)
    started = time.monotonic()
    with subprocess.Popen(
        [find_program("wrk"), "-t1", f"-c{scripts}", "-d300s", "--timeout=60s", url]
    ) as wrk:
        try:
            wait_for(lambda: len(earlier_requests()) > requests, "requests", 200)
            handshakes = earlier_requests()[:requests].count("0")
            turns = (scripts - workers) * (time.monotonic() - started) / 0.4
            for _ in range(5):
                server.visit(SCRIPT).close()  # stock would never answer
        finally:
            wrk.terminate()

    # Turns go by the clock, and so a slow machine has more of them.
    assert handshakes - turns < requests / 5
