# SPDX-License-Identifier: Apache-2.0
"""A graceful restart from the last release, and back to it, fails no request."""

import contextlib
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import build, gateway
from support.client import CHROME, SCRIPT, request_bytes
from support.installed import OLD_VERSION, VERSION
from support.process import wait_for
from support.setups import GATEWAY, Setup

USERS = 6
QUERY_LOG = 'GlobalLog queries.log "%q"\n'


@contextlib.contextmanager
def load(server):
    """Yields the queries that have been answered. Any other raises at the end."""
    answered, done = [], threading.Event()

    def keep_visiting():
        while not done.wait(0.02):
            query = f"?{gateway.new_id()}"
            # One request each: a stock child drops its idle connections in a restart.
            with server.new_client() as client:
                if len(answered) % 2:
                    body = client.request(f"/echo{query}", SCRIPT, body=b"hello\n").body
                else:
                    body = client.request(f"/index.html{query}", CHROME).body
            assert body == b"hello\n"
            answered.append(query)

    with ThreadPoolExecutor(USERS) as pool:
        users = [pool.submit(keep_visiting) for _ in range(USERS)]
        try:
            yield answered
        finally:
            done.set()
            for user in users:
                user.result()


def await_more(answered):
    goal = len(answered) + 10 * USERS
    wait_for(lambda: len(answered) >= goal, "more answers")


def restart_into(server, build_dir, version, answered):
    """An upload keeps the old code and state at work beside the new."""
    old_build, old = server.build_dir, set(server.children() + server.gateways())
    with server.new_client() as uploader:
        head = {**CHROME, "Expect": "100-continue", "Content-Length": "5"}
        uploader.send(request_bytes("/echo", head, method="POST"))
        assert uploader.read_head().status == 100
        await_more(answered)
        before = len(answered)

        server.build_dir = build_dir
        server.graceful()
        await_more(answered)
        uploader.send(b"whole")
        assert uploader.read_response().body == b"whole"
    wait_for(lambda: not any(map(gateway.is_running, old)), "the old processes to go")
    # On worker, an old child that is still starting its threads serves for a second
    # more, and a new one waits as long for its place in the scoreboard.
    wait_for(lambda: server.state()["requests_total"], "the new code to answer")

    # The other layout is refused, by the module and by akactl.
    state = server.state()
    assert state["version"] == version
    assert state["requests_total"] <= len(answered) - before + 4 * USERS
    assert "AKA0002" in server.error_log().rpartition("Doing graceful")[2]
    command = [old_build / "akactl", "status", str(server.pid)]
    refusal = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (refusal.returncode, refusal.stdout) == (1, "")
    assert "layout version" in refusal.stderr


@pytest.mark.parametrize("setup", [*GATEWAY, Setup("worker", tls=True), Setup("event")])
def test_there_and_back_under_load(serve, setup, old_build):
    server = serve(
        setup,
        build_dir=old_build,
        threads=16,
        keepalive_timeout=5,
        config=QUERY_LOG,
        # The old module does not know the gateways, whose exits the parent sees.
        logs=["long lost child"],
    )
    with load(server) as answered:
        restart_into(server, build.BUILD, VERSION, answered)
        assert bool(server.gateways()) == setup.gateway
        restart_into(server, old_build, OLD_VERSION, answered)
    server.stop()
    assert sorted((server.dir / "queries.log").read_text().split()) == sorted(answered)
