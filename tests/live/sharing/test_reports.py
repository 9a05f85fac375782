# SPDX-License-Identifier: Apache-2.0
"""When children share, when they do not, and what the status says of it."""

import contextlib
import time

import pytest

from support import neighbours
from support.client import request_bytes
from support.neighbours import running, runs
from support.pressure import overfill
from support.process import wait_for
from support.setups import Setup, pinned
from support.sharing import User, by_child, crowd, everyone, holders


def test_nothing_is_shared_while_a_child_is_free(serve, setup):
    server = serve(setup, workers=8)
    clients = [server.visit() for _ in range(8)]
    assert set(holders(server, clients)) == set(server.children())
    state = server.state()
    assert (state["sharing"], state["shared_total"]) == ("on", 0)
    assert state["connections_held"] == 0


def test_sharing_ends_when_a_child_is_free_again(serve, setup):
    server = serve(setup, workers=3)
    held = crowd(server)
    free, leaving = held.popitem()
    for user in leaving:
        user.leave()
    shared = server.state()["shared_total"]
    for _ in range(5):
        wait_for(lambda: server.state()["workers_occupied"] == 2, "a free child")
        time.sleep(0.1)
        with server.new_client() as client:
            client.request()
            assert holders(server, [client]) == [free]
    assert server.state()["shared_total"] == shared


def test_connections_are_counted_as_they_come_and_go(serve, setup):
    server = serve(setup, workers=2)
    users = [User(server).visit() for _ in range(10)]
    assert sum(map(len, by_child(server, users).values())) == 10
    wait_for(lambda: server.state()["workers_idle"] == 2, "idle workers")
    wait_for(lambda: server.state()["activity"] == "sharing", "the activity", 5)
    state = server.state()
    assert state["shared_total"] == 8
    # One connection in each child may count as having its worker.
    assert 8 <= state["connections_held"] <= 10
    assert state["connections_total"] == state["requests_total"] == 10
    assert state["workers_occupied"] == 2
    assert state["closed_early_total"] == state["resends_total"] == 0
    for user in users:
        user.leave()
    wait_for(lambda: server.state()["workers_occupied"] == 0, "free workers")
    state = server.state()
    assert (state["connections_held"], state["closed_by_client_total"]) == (0, 10)


def test_a_request_that_waited_is_counted(serve_scripts):
    server = serve_scripts(workers=1)
    server.publish("page.php", "<?php usleep(60000);")
    users = everyone(crowd(server, each=2))
    assert server.state()["waited_total"] == 0
    started = time.monotonic()
    for user in users:
        user.client.send(request_bytes("/page.php"))
    answered = 0
    for user in users:
        # On a busy machine even this script is slow, and the other must resend.
        with contextlib.suppress(ConnectionError):
            answered += user.client.read_response().status == 200
    elapsed_s = time.monotonic() - started
    if answered == 2:
        state = server.state()
        assert state["waited_total"] == 1
        assert 0 < state["waited_seconds_total"] < elapsed_s
    else:
        wait_for(lambda: server.state()["resends_total"] == 1, "the count")


def test_only_a_close_with_a_request_waiting_counts_as_a_resend(serve_scripts):
    server = serve_scripts(workers=1)
    slow, waiting, *idle = everyone(crowd(server, each=4))
    with running(neighbours.php_script, server, slow) as gate:
        wait_for(lambda: runs(server)[gate.id], "the script to begin")
        waiting.client.send(request_bytes())
        in_time = waiting.client.is_open()
        for user in [waiting, *idle]:
            user.client.wait_closed()
    wait_for(lambda: server.state()["closed_early_total"] == 3, "the count")
    assert in_time <= server.state()["resends_total"] <= 1


NOT_SHARING = {
    "off": (Setup("prefork"), {"share": "Off"}, "off", "AdaptiveKeepAliveShare"),
    "knee": (Setup("prefork"), {"policy": pinned("100ms")}, "off", "auto"),
    "worker": (Setup("worker"), {}, "impossible", "prefork"),
    "event": (Setup("event"), {}, "impossible", "prefork"),
    "shim": (Setup("prefork", "shim"), {}, "impossible", "module"),
}


@pytest.mark.parametrize("case", NOT_SHARING)
def test_without_sharing_it_reclaims_and_says_why(serve, case):
    setup, options, sharing, cause = NOT_SHARING[case]
    server = serve(setup, workers=4, **options)
    overfill(server)
    state = server.state()
    assert state["sharing"] == sharing
    assert cause in state["sharing_reason"]
    assert state["shared_total"] == state["connections_held"] == 0
    assert state["closed_early_total"] > 0


def test_observe_mode_shares_nothing(serve, setup):
    server = serve(setup, workers=2, mode="Observe", keepalive_timeout=2)
    first, *_ = [server.visit() for _ in range(3)]
    assert first.wait_closed() >= 2
    assert server.state()["shared_total"] == 0


def test_a_graceful_restart_turns_sharing_off(serve, setup):
    server = serve(setup, workers=2)
    held = crowd(server)
    for user in everyone(held):
        user.leave()
    server.config += "\nAdaptiveKeepAliveShare Off"
    server.graceful()
    server.await_exit(set(held))
    shared = server.state()["shared_total"]
    overfill(server)
    state = server.state()
    assert (state["sharing"], state["shared_total"]) == ("off", shared)
