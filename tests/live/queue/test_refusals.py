# SPDX-License-Identifier: Apache-2.0
"""A request that the queue refuses is answered, logged and counted like any other."""

import socket
import time

import pytest

from support import setups
from support.process import wait_for
from support.work import assert_answered

LOG = 'GlobalLog ${DOCROOT}/queue.log "%U %>s %{aka-wait-ms}n"\n'
CAPPED = LOG + "AdaptiveKeepAliveQueue /report max=1 wait=1s\n"


def await_logged(site, path, status):
    """The milliseconds that each such request had waited."""

    def waits():
        lines = (site.server.docroot / "queue.log").read_text().splitlines()
        return [
            int(ms) for p, s, ms in map(str.split, lines) if (p, s) == (path, status)
        ]

    return wait_for(waits, f"{path} to be logged with {status}")


def refused(site):
    return sum(row["requests_refused_total"] for row in site.server.state()["usage"])


@pytest.mark.parametrize("setup", setups.GATEWAY)
def test_a_refusal_gets_the_error_document_and_is_logged(start, setup):
    site = start(setup, config=CAPPED + "ErrorDocument 503 /index.html")
    running = site.send("/report", gate="store")
    site.await_started("/report", 1)
    response = site.send("/report", body=b"order").read_response()
    assert (response.status, response.headers["retry-after"]) == (503, "1")
    assert response.body == (site.server.docroot / "index.html").read_bytes()
    assert await_logged(site, "/report", "503")[0] >= 1000
    assert refused(site) == 1
    site.open_gates()
    assert_answered([running])
    assert site.started("/report") == 1


def test_the_wait_is_a_note(start):
    site = start(workers=1, config=LOG)
    slow = site.send("/slow", gate="store", ms=500)
    site.await_started("/slow", 1)
    behind = site.send("/index.html")
    site.await_queued(1)
    site.open_gates()
    assert_answered([slow, behind])
    assert await_logged(site, "/index.html", "200")[0] >= 500


@pytest.mark.parametrize("setup", setups.GATEWAY)
def test_with_no_worker_free_the_gateway_sends_the_503_itself(start, setup):
    site = start(setup, workers=1, config="AdaptiveKeepAliveQueue /late wait=2s")
    running = site.send("/stuck", gate="store")
    site.await_started("/stuck", 1)
    client = site.send("/late", body=b"order")
    response = client.read_response()
    assert (response.status, response.headers["retry-after"]) == (503, "2")
    assert response.announces_close
    assert client.wait_closed() >= 2
    site.open_gates()
    assert_answered([running])
    site.get("/next")
    assert site.started("/late") == 0
    assert "AKA0065" in site.server.error_log()
    assert refused(site) == 1


def test_a_short_timeout_refuses_no_waiting_request(start):
    site = start(workers=1, config="Timeout 1")
    running = site.send("/stuck", gate="store", ms=2500)
    site.await_started("/stuck", 1)
    behind = site.send("/late")
    site.await_queued(1)
    site.open_gates()
    assert_answered([running, behind])
    assert refused(site) == 0


def test_requests_whose_clients_left_long_ago_still_run(start):
    site = start(workers=1, config=LOG)
    site.send("/stuck", gate="store", ms=11000)
    site.await_started("/stuck", 1)
    patient = site.send("/patient")
    leaving = site.send("/beacon", body=b"seen"), site.send("/left")
    site.await_queued(3)
    time.sleep(0.2)  # One that closes at once has not given up.
    for client in leaving:
        client.close()
    site.open_gates()
    site.await_started("/left", 1)
    site.await_started("/beacon", 1)
    assert_answered([patient])
    assert refused(site) == 0


def test_a_get_whose_client_has_just_left_still_runs(start):
    site = start(workers=1)
    site.send("/stuck", gate="store")
    site.await_started("/stuck", 1)
    half_closed = site.send("/half")
    half_closed.socket.shutdown(socket.SHUT_WR)
    site.send("/ping").close()
    site.open_gates()
    assert_answered([half_closed])
    site.await_started("/ping", 1)
