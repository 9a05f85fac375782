# SPDX-License-Identifier: Apache-2.0
"""A running 0.1.0 restarts gracefully into this build, and fails no request."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import build, stalls
from support.client import CHROME, SCRIPT
from support.httpd import MPMS
from support.pressure import assert_makes_room
from support.process import wait_for
from support.setups import Setup

USERS = 8
OLD = build.BUILD / "0.1.0/build"


def keep_visiting(server, user, done):
    """Returns the requests that were answered. Raises at the first that is not."""
    answered = []
    while not done.wait(0.01):
        query = f"?{user}-{len(answered)}"
        # One request each: a stock child drops its idle connections in a restart.
        with server.new_client() as client:
            if user % 2:
                assert client.request(f"/echo{query}", SCRIPT, body=b"x").body == b"x"
            else:
                assert client.request(f"/index.html{query}", CHROME).body == b"hello\n"
        answered.append(query)
    return answered


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("mpm", MPMS)
def test_under_load(serve, mpm, tls):
    server = serve(
        Setup(mpm, tls=tls),
        build_dir=OLD,
        threads=16,
        keepalive_timeout=5,
        config='CustomLog queries.log "%q"',
    )
    assert server.state()["version"] == "0.1.0"
    old_children, done = set(server.children()), threading.Event()
    # Keeps an old child, with the old code and state, beside the new ones.
    finish_upload = stalls.begin_upload(server)
    for _ in range(12):
        server.visit()

    with ThreadPoolExecutor(USERS) as pool:
        users = [pool.submit(keep_visiting, server, n, done) for n in range(USERS)]
        try:
            time.sleep(1)
            server.build_dir = build.BUILD
            server.graceful()
            wait_for(lambda: set(server.children()) - old_children, "new children")
            time.sleep(1)
            finish_upload()
            server.await_exit(old_children)
        finally:
            done.set()
        answered = [query for user in users for query in user.result()]

    assert "sharing" in server.state(), "the old module is still in charge"
    assert_makes_room(server)
    server.stop()
    assert sorted((server.dir / "queries.log").read_text().split()) == sorted(answered)
