# SPDX-License-Identifier: Apache-2.0
"""After each fault, or in each awkward layout, newcomers still get room.

tests/soak does the same under load.
"""

import statistics
import time

import pytest

from support import build, faults
from support.client import SCRIPT, request_bytes
from support.pressure import assert_makes_room, overfill
from support.process import reserve_port, seconds, wait_for
from support.setups import (
    GATEWAY,
    HOSTS,
    LARGE_BODY,
    SAMPLE_BLOCKING_MODULE,
    WAITS,
    Setup,
    pinned,
)

SMALL_POOL = {"workers": 8, "threads": 4}


@pytest.mark.parametrize("setup", WAITS)
def test_children_killed_while_they_hold_idle_connections(serve, setup):
    server = serve(setup, logs=[faults.KILLED], **SMALL_POOL)
    for _ in range(3):
        server.visit(SCRIPT)
        server.visit()
    time.sleep(1.1)

    victims = set(server.children())
    for victim in victims:
        faults.kill(victim)
    wait_for(lambda: len(set(server.children()) - victims) == len(victims), "new ones")

    # Two seconds on, the dead no longer count against the protected connections' share.
    time.sleep(2.1)
    scripts = [server.visit(SCRIPT) for _ in range(5)]
    assert all(script.request(headers=SCRIPT).status == 200 for script in scripts)
    assert_makes_room(server)


def test_a_quiet_server_stops_counting_a_killed_child(serve):
    server = serve(Setup("prefork"), logs=[faults.KILLED], **SMALL_POOL)
    server.connect().send(request_bytes("/echo", body=b"unfinished")[:-1])
    wait_for(lambda: server.state()["workers_occupied"] == 1, "the request to begin")
    for victim in server.children():
        faults.kill(victim)
    wait_for(lambda: server.state()["workers_occupied"] == 0, "the count to heal")


@pytest.mark.parametrize("setup", HOSTS)
def test_a_stopped_child_does_not_keep_the_others_from_reclaiming(serve, setup):
    def newcomer_s_wait():
        server = serve(setup, workers=4, threads=1, config="CustomLog pids.log %P")
        # The first to pass its timeout is the one that should go first.
        for readers in (1, 3):
            for _ in range(readers):
                server.visit()
            time.sleep(1.1)
        with faults.stopped(int((server.dir / "pids.log").read_text().split()[0])):
            return seconds(server.visit)

    assert statistics.median(newcomer_s_wait() for _ in range(3)) < 2


@pytest.mark.parametrize("setup", HOSTS)
def test_a_kernel_that_does_not_tell_the_listen_queue(serve, setup):
    env = {"LD_PRELOAD": str(build.built("tests/blank_tcp_info.so"))}
    assert_makes_room(serve(setup, env=env, **SMALL_POOL))


@pytest.mark.parametrize("setup", WAITS)
def test_graceful_restarts_in_quick_succession(serve, setup):
    server = serve(setup, **SMALL_POOL)
    for _ in range(4):
        server.visit().close()
        server.graceful()
    assert_makes_room(server)


@pytest.mark.parametrize("setup", HOSTS)
def test_graceful_restarts_that_resize_the_pool(serve, setup):
    # Each MPM forgets the children beyond its new limit, as it does in stock.
    server = serve(setup, logs=["long lost child came home"], **SMALL_POOL)
    for workers in (4, 8):
        old_children = set(server.children())
        server.config += f"\nMaxRequestWorkers {workers}"
        server.graceful()
        server.await_exit(old_children)
        assert_makes_room(server)


@pytest.mark.parametrize("setup", HOSTS)
def test_children_that_retire(serve, setup):
    # As a stock event child retires, each thread that is not asleep on its queue
    # exits without looking there. With only two, the last connection can be lost.
    threads, limit, rounds = (8, 10, 1) if setup.mpm == "event" else (2, 3, 3)
    config = f"MaxConnectionsPerChild {limit}"
    server = serve(setup, config=config, workers=2 * threads, threads=threads)
    first_children = set(server.children())
    for _ in range(rounds):
        for client in overfill(server):
            client.close()
    assert not first_children <= set(server.children())


@pytest.mark.parametrize("setup", HOSTS)
def test_newcomers_on_another_listener(serve, setup):
    with reserve_port() as holder:
        port = holder.getsockname()[1]
        server = serve(setup, config=f"Listen 127.0.0.1:{port}", **SMALL_POOL)
        assert_makes_room(server, address=("127.0.0.1", port))
        assert_makes_room(server)


@pytest.mark.parametrize("setup", WAITS)
def test_listener_buckets(serve, setup):
    assert_makes_room(serve(setup, config="ListenCoresBucketsRatio 1", **SMALL_POOL))


@pytest.mark.parametrize("setup", HOSTS)
def test_ipv6(serve, setup):
    assert_makes_room(serve(setup, address="::1", **SMALL_POOL))


@pytest.mark.parametrize("setup", HOSTS)
def test_an_ipv6_address_is_protected(serve, setup):
    server = serve(setup, address="::1", protect="::/127", policy=pinned("100ms"))
    client = server.visit()
    time.sleep(0.5)
    assert client.is_open()


@pytest.mark.parametrize("setup", HOSTS)
def test_an_ipv4_peer_of_an_ipv6_socket_is_protected(serve, setup):
    server = serve(
        setup, address="::ffff:127.0.0.1", protect="127.0.0.9", policy=pinned("100ms")
    )
    over_ipv4 = {"address": ("127.0.0.1", server.port)}
    protected = server.visit(source="127.0.0.9", **over_ipv4)
    for _ in range(2):
        server.visit(**over_ipv4).wait_closed()
    assert protected.is_open()


def test_with_both_loaded_the_module_decides(serve):
    env = {"AKA_POLICY": pinned("100ms")}
    server = serve(Setup("prefork", "both"), env=env, **SMALL_POOL)
    with server.visit() as client:
        time.sleep(0.5)
        assert client.is_open()
    assert server.state()["policy"] == "auto"
    assert_makes_room(server)


@pytest.mark.parametrize("setup", [*HOSTS, GATEWAY[0]])
def test_without_shared_memory_the_server_is_stock_and_says_so_once(serve, setup):
    prefix = [str(build.built("tests/deny-memfd"))]
    server = serve(setup, policy=pinned("100ms"), prefix=prefix, logs=["(?i)shared"])
    client = server.connect()
    assert client.request().headers["keep-alive"] == "timeout=60"
    time.sleep(0.5)
    assert client.is_open()
    assert len(server.unexpected_log_lines()) == 1


@pytest.mark.parametrize("setup", SAMPLE_BLOCKING_MODULE)
def test_without_a_descriptor_to_park_on_no_byte_is_lost(serve, setup):
    server = serve(setup, workers=1)
    client = server.connect(slow_reader=True)
    headers = {**SCRIPT, "Expect": "100-continue"}
    client.send(request_bytes("/echo", headers, body=LARGE_BODY)[: -len(LARGE_BODY)])
    assert client.read_head().status == 100

    with faults.descriptors_left(server, 0):
        client.send(LARGE_BODY)
        head = client.read_head()
        assert head.announces_close
        time.sleep(0.3)
        client.send(request_bytes(headers=SCRIPT))
        time.sleep(0.1)
        assert client.read_body(head) == LARGE_BODY
