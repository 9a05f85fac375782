# SPDX-License-Identifier: Apache-2.0
"""auto does the least that keeps newcomers from waiting."""

import re
import time
from pathlib import Path

import pytest

from support.client import FIREFOX, SCRIPT
from support.pressure import assert_makes_room, overfill, room_made
from support.process import wait_for
from support.setups import (
    HOSTS,
    SAMPLE,
    SAMPLE_BLOCKING_MODULE,
    SAMPLE_MODULE,
    WAITS,
)

#: What auto uses until it has learned. A few waits are given twice as long.
FIRST_TIMEOUT_S = 0.5
PAST_ANY_TIMEOUT_S = 2 * FIRST_TIMEOUT_S + 0.3


def closed(clients):
    return [client for client in clients if not client.is_open()]


def context_switches(server):
    statuses = (
        path.read_text()
        for child in server.children()
        for path in Path(f"/proc/{child}/task").glob("*/status")
    )
    return sum(int(re.search(r"\nvoluntary\w+:\s+(\d+)", s)[1]) for s in statuses)


@pytest.mark.parametrize("setup", WAITS)
def test_connections_are_left_alone_while_workers_are_free(serve, setup):
    server = serve(setup, workers=16, threads=16)
    readers = [server.visit() for _ in range(8)]
    time.sleep(PAST_ANY_TIMEOUT_S)
    for _ in range(20):
        server.visit().close()

    assert not closed(readers)
    assert room_made(server) == 0


@pytest.mark.parametrize("setup", HOSTS)
def test_a_full_pool_is_left_alone_while_nobody_waits(serve, setup):
    server = serve(setup, workers=4)
    readers = [server.visit() for _ in range(4)]
    time.sleep(PAST_ANY_TIMEOUT_S)
    assert not closed(readers)


@pytest.mark.parametrize("setup", WAITS)
def test_an_unwanted_worker_is_held_until_the_ceiling(serve, setup):
    assert 1.35 < serve(setup, keepalive_timeout="1500ms").visit().wait_closed() < 10


@pytest.mark.parametrize("setup", SAMPLE)
def test_newcomers_are_served_when_the_pool_is_full_of_readers(serve, setup):
    server = serve(setup, workers=8, threads=4)
    assert closed(overfill(server, headers=FIREFOX))
    assert server.state()["closed_early_total"] > 0


@pytest.mark.parametrize("setup", HOSTS)
def test_a_newcomer_displaces_few_and_the_stalest(serve, setup):
    server = serve(setup, workers=8)
    stale = [server.visit() for _ in range(4)]
    time.sleep(1)
    fresh = [server.visit() for _ in range(4)]
    time.sleep(PAST_ANY_TIMEOUT_S)

    server.visit()

    assert 1 <= len(closed(stale)) <= 2
    assert not closed(fresh)


@pytest.mark.parametrize(("minimum", "timeout_s"), [(None, FIRST_TIMEOUT_S), ("2s", 2)])
@pytest.mark.parametrize("setup", HOSTS)
def test_a_reader_is_safe_until_the_timeout(serve, setup, minimum, timeout_s):
    server = serve(setup, workers=1, minimum=minimum)
    reader = server.visit()
    server.connect().socket.sendall(b"\x16" if setup.tls else b"G")
    assert reader.wait_closed() >= timeout_s - 0.001


@pytest.mark.parametrize("setup", HOSTS)
def test_a_pool_that_can_still_grow_makes_room_too(serve, setup):
    assert_makes_room(serve(setup, workers=12, threads=4, on_demand=True))


@pytest.mark.parametrize("setup", SAMPLE_BLOCKING_MODULE)
def test_closes_are_announced_only_while_the_shortage_lasts(serve, setup):
    server = serve(setup, workers=4)
    for client in overfill(server, headers=SCRIPT):
        client.close()
    assert server.state()["closed_announced_total"] > 0

    def all_are_kept():
        with server.new_client() as browser, server.new_client() as script:
            responses = [browser.request(), script.request(headers=SCRIPT)]
        return not any(response.announces_close for response in responses)

    wait_for(lambda: all(all_are_kept() for _ in range(10)), "the closes to stop")


@pytest.mark.parametrize("setup", HOSTS)
def test_observe_reclaims_and_announces_nothing(serve, setup):
    server = serve(setup, mode="Observe", workers=2)
    readers = [server.visit(), server.visit(SCRIPT)]
    server.connect().socket.sendall(b"\x16" if setup.tls else b"G")
    time.sleep(PAST_ANY_TIMEOUT_S)
    assert not closed(readers)


@pytest.mark.parametrize("setup", SAMPLE_MODULE)
def test_readers_do_not_hold_up_a_graceful_restart(serve, setup):
    server = serve(setup, workers=4)
    for _ in range(4):
        server.visit()
    server.graceful()
    assert_makes_room(server)


@pytest.mark.parametrize("setup", WAITS)
def test_idle_connections_cause_no_stream_of_wake_ups(serve, setup):
    server = serve(setup, workers=32, threads=32)
    readers = [server.visit() for _ in range(24)]
    time.sleep(PAST_ANY_TIMEOUT_S + 0.5)

    before = context_switches(server)
    time.sleep(2)

    assert context_switches(server) - before < len(readers) / 2
    assert not closed(readers)
