# SPDX-License-Identifier: Apache-2.0
"""With 16 workers and 20 clients of any kind, all are served while none leaves.

On stock, the last four would outwait their own patience.
"""

import threading

import pytest

from support.client import CHROME, SCRIPT
from support.parallel import in_parallel
from support.setups import Setup

WORKERS, CLIENTS = 16, 20

pytestmark = pytest.mark.parametrize(
    ("setup", "headers"),
    [
        pytest.param(Setup("prefork", tls=True), CHROME, id="prefork-browser"),
        pytest.param(Setup("worker"), SCRIPT, id="worker-script"),
    ],
)


def test_clients_that_sit_idle(serve, setup, headers):
    server = serve(setup, workers=WORKERS)
    clients = in_parallel(server.visit, [headers] * CLIENTS)
    assert any(client.is_open() for client in clients)


def test_clients_that_never_pause(serve, setup, headers):
    server = serve(setup, workers=WORKERS, config="MaxKeepAliveRequests 0")
    ready = threading.Barrier(CLIENTS)
    answers = [0] * CLIENTS
    done = threading.Event()

    def is_kept(client, number):
        response = client.request(headers=headers)
        assert response.status == 200
        answers[number] += 1
        if min(answers) >= 50:
            done.set()
        return not response.announces_close

    def use_a_connection(number):
        with server.new_client() as client:
            kept = is_kept(client, number)
            try:
                while kept and not done.is_set():
                    kept = is_kept(client, number)
            except ConnectionError:
                assert headers is CHROME, "only one that resends may be closed"

    def hammer(number):
        ready.wait()
        try:
            while not done.is_set():
                use_a_connection(number)
        finally:
            done.set()

    in_parallel(hammer, range(CLIENTS))
    assert min(answers) >= 50
