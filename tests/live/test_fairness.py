# SPDX-License-Identifier: Apache-2.0
"""With 16 workers and 20 clients of any kind, nobody waits a second."""

import statistics
import threading
import time

import pytest

from support.client import CHROME, PROXIED, SCRIPT
from support.parallel import in_parallel
from support.process import seconds
from support.setups import Setup

WORKERS, CLIENTS = 16, 20

pytestmark = pytest.mark.parametrize(
    ("setup", "headers"),
    [
        pytest.param(Setup("prefork", tls=True), CHROME, id="prefork-browser"),
        pytest.param(Setup("worker"), SCRIPT, id="worker-script"),
        pytest.param(Setup("event"), PROXIED, id="event-forged_proxy"),
    ],
)


def assert_nobody_waits(serve, setup, longest_wait_s):
    waits = []
    for _ in range(3):
        server = serve(setup, workers=WORKERS)
        waits.append(max(in_parallel(longest_wait_s, [server] * CLIENTS)))
        server.stop()
    assert statistics.median(waits) < 1, waits


def test_clients_that_sit_idle(serve, setup, headers):
    def visit(server):
        return seconds(lambda: server.visit(headers))

    assert_nobody_waits(serve, setup, visit)


def test_clients_that_never_pause(serve, setup, headers):
    ready = threading.Barrier(CLIENTS)

    def is_kept(client):
        try:
            return not client.request(headers=headers).announces_close
        except ConnectionError:
            # With no thread free, event itself drops its idle connections.
            if setup.mpm != "event":
                raise
            return False

    def hammer(server):
        ready.wait()
        client, longest_s = None, 0
        end = time.monotonic() + 1.2
        while (started := time.monotonic()) < end:
            client = client or server.connect()
            if not is_kept(client):
                client.close()
                client = None
            longest_s = max(longest_s, time.monotonic() - started)
        if client:
            client.close()
        return longest_s

    assert_nobody_waits(serve, setup, hammer)
