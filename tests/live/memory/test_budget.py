# SPDX-License-Identifier: Apache-2.0
"""As many children work as fit, and no more."""

import pytest

from support.client import CHROME, request_bytes
from support.php_pages import fetch, most_at_once, surge
from support.process import wait_for

TOO_SMALL = "AKA0041"
CLOSE = {"Connection": "close"}
PROXY = {"X-Forwarded-For": "192.0.2.1", "Via": "1.1 proxy"}


def await_all_at_work(server, count):
    def all_work():
        return most_at_once(surge(server, count, mb=1, ms=500)) == count

    wait_for(all_work, f"{count} children to work at once", 60)


@pytest.mark.parametrize(
    ("options", "headers"),
    [
        pytest.param({}, CHROME, id="browsers"),
        pytest.param({"tls": True}, CHROME, id="tls"),
        pytest.param({}, PROXY, id="proxy"),
        pytest.param({"config": "KeepAlive Off"}, CHROME, id="no-keep-alive"),
        pytest.param({"share": "Off"}, CHROME, id="no-sharing"),
        pytest.param({"plain": False, "tls": True}, CHROME, id="one-listener"),
        pytest.param({"policy": "knee"}, CHROME, id="knee"),
    ],
)
def test_a_surge_is_served_by_the_children_that_fit(serve_php, options, headers):
    server = serve_php("300M", **options)
    assert most_at_once(surge(server, 24, mb=40, headers=headers)) <= 7
    assert 4 <= most_at_once(surge(server, 24, mb=40, headers=headers)) <= 7
    assert server.error_log().count("AKA0042") == 1


@pytest.mark.parametrize(
    ("memory", "mode"),
    [("off", "On"), ("auto", "On"), ("100%", "On"), ("1M", "Observe"), ("1M", "Off")],
)
def test_otherwise_every_child_works(serve_php, memory, mode):
    server = serve_php(memory, mode=mode, workers=8)
    children = set(server.children())
    assert {run.pid for run in surge(server, 8, mb=8, ms=2000)} == children
    assert set(server.children()) == children
    assert "AKA004" not in server.error_log()


def test_children_retire_as_pages_grow_and_come_back_as_they_shrink(serve_php):
    server = serve_php("300M", workers=12)
    await_all_at_work(server, 12)
    for _ in range(3):
        surge(server, 12, mb=60, ms=500)
    assert most_at_once(surge(server, 12, mb=60)) <= 5
    await_all_at_work(server, 12)


def test_a_restart_brings_in_a_new_budget(serve_php):
    server = serve_php("200M", workers=12)
    assert most_at_once(surge(server, 12, mb=40)) <= 4
    server.config += "\nAdaptiveKeepAliveMemory 2G"
    server.graceful()
    await_all_at_work(server, 12)


def test_a_child_that_has_grown_fat_retires_with_no_further_request(serve_php):
    server = serve_php("60M", workers=6, logs=[TOO_SMALL])
    server.await_exit({int(fetch(server, "/grow.php?mb=200"))})
    assert fetch(server, "/index.html") == b"hello\n"


def test_a_tiny_budget_warns_once_and_still_answers(serve_php):
    server = serve_php("1M", logs=[TOO_SMALL])
    assert 2 <= most_at_once(surge(server, 12, mb=4)) <= 3
    assert server.error_log().count(TOO_SMALL) == 1


def test_a_site_that_calls_itself_does_not_deadlock(serve_php):
    server = serve_php("1M", logs=[TOO_SMALL])
    clients = [server.connect() for _ in range(5)]
    for client in clients:
        client.send(request_bytes(f"/self.php?port={server.port}", CLOSE))
    assert [client.read_response().body for client in clients] == [b"hello\n"] * 5
    assert server.error_log().count("AKA0043") == 1
