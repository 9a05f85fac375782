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
from support.restarts import await_end, processes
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
    old_build, old = server.build_dir, processes(server)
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
    await_end(old)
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
        keepalive_timeout=5,
        config=QUERY_LOG,
    )
    with load(server) as answered:
        restart_into(server, build.BUILD, VERSION, answered)
        assert bool(server.gateways()) == setup.gateway
        restart_into(server, old_build, OLD_VERSION, answered)
    server.stop()
    assert sorted((server.dir / "queries.log").read_text().split()) == sorted(answered)


@pytest.mark.parametrize("setup", GATEWAY)
def test_what_a_gateway_holds_is_finished_either_way(serve, setup, old_build):
    """The two releases' channels differ, so the old generation drains."""
    server = gateway.start(serve, setup, build_dir=old_build, workers=1)
    content = gateway.publish_random(server, "file")
    for build_dir in (build.BUILD, old_build):
        kept, waiting, running = (server.visit(SCRIPT) for _ in range(3))
        download, head = gateway.begin_download(server, "/file")
        forms, old = [gateway.new_id(), gateway.new_id()], processes(server)
        with gateway.slow_script(server, running):
            waiting.send(request_bytes(f"/post.php?{forms[0]}", SCRIPT, body=b"form"))
            waiting.absorb(0.2)
            server.build_dir = build_dir
            server.graceful()
        kept.send(request_bytes(f"/post.php?{forms[1]}", SCRIPT, body=b"form"))
        assert [each.read_response().status for each in (waiting, kept)] == [200, 200]
        assert gateway.digest(download.read_body(head)) == gateway.digest(content)
        for client in (kept, waiting, running, download):
            client.close()
        await_end(old)
        assert [gateway.runs(server)[form] for form in forms] == [1, 1]
