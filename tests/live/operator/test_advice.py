# SPDX-License-Identifier: Apache-2.0
"""Each verdict, on a real server in the situation that calls for it."""

import json
import re
import select
import time

import pytest

from live.operator.scenes import Site
from live.operator.tools import SHIPPED_CONFIG, STATUS_MODULES, akactl, report, text_of
from support import faults
from support.client import CHROME, PROXIED, request_bytes
from support.http2 import Http2Client
from support.php_pages import PHP_OPTIONS, publish_pages, surge
from support.process import wait_for
from support.setups import Setup

CLOSE = {**CHROME, "Connection": "close"}
HANG = "<?php while (!file_exists(__DIR__ . '/stop')) usleep(50000);"
DIRECT = Setup("prefork")


def advice(server):
    return json.loads(akactl("advise", "--json", server.pid).stdout)


def verdict(server):
    state = advice(server)
    return state["bottleneck"], state["verdict"]


def ask(server, count, path="/index.html"):
    """Clients that have sent a request, and do not wait for the response."""
    clients = [server.connect() for _ in range(count)]
    for client in clients:
        client.send(request_bytes(path, CLOSE))
    return clients


def await_queue(server, length):
    wait_for(lambda: server.state()["queue_length"] == length, "the queue")


def await_long_wait(server):
    wait_for(lambda: server.state()["queue_delay_ms"] >= 500, "a long wait")


def hold_every_worker(server):
    """With requests whose heads never end."""
    clients = [server.connect() for _ in range(server.workers)]
    for client in clients:
        client.send(b"GET /index.html HTTP/1.0\r\n")
    wait_for(lambda: server.state()["workers_serving"] == len(clients), "the heads")
    return clients


@pytest.fixture
def serve_php(serve):
    def start(setup=DIRECT, **options):
        server = serve(setup, **PHP_OPTIONS, **options)
        publish_pages(server)
        server.publish("hang.php", HANG)
        return server

    return start


def test_a_quiet_server_needs_nothing(serve):
    server = serve(Setup("worker"))
    assert verdict(server) == ("none", "unknown")
    server.visit()
    assert verdict(server) == ("none", "enough")
    assert "Nothing needs to change" in text_of("advise", server)


@pytest.mark.parametrize("mpm", ["prefork", "worker"])
def test_a_server_that_makes_room_is_coping(serve, mpm):
    server = serve(Setup(mpm), workers=8)
    for _ in range(8):
        server.visit()
    time.sleep(1.2)
    server.visit()
    assert verdict(server) == ("idle_connections", "coping")


@pytest.mark.parametrize(
    "setup", [Setup("prefork"), Setup("worker"), Setup("prefork", "shim")]
)
def test_observe_mode_says_to_turn_it_on(serve, setup):
    server = serve(setup, workers=4, mode="Observe")
    for _ in range(4):
        server.visit()
    ask(server, 4)
    await_queue(server, 4)
    assert verdict(server) == ("idle_connections", "turn_on")
    text = text_of("advise", server)
    assert f"{setup.mpm} MPM" in text
    assert "Queue 4 " in text
    assert "Workers 4 0 serving, 4 idle, of 4" in text


def test_observe_mode_says_so_under_event_too(serve):
    server = serve(Setup("event"), workers=8, mode="Observe")

    def is_answered():
        client = server.connect()
        client.send(request_bytes())
        return select.select([client.socket], [], [], 2)[0]

    # One at a time: with every thread busy, event drops its idle connections.
    assert not all(is_answered() for _ in range(40))
    assert verdict(server) == ("idle_connections", "turn_on")


def test_a_queue_that_stands_beside_free_threads_is_seen_at_once(serve):
    server = serve(Setup("event"), workers=4, threads=4)
    server.visit()
    (child,) = server.children()
    with faults.stopped(child):
        ask(server, 1)
        state = server.state()
    assert state["workers_short"]
    assert state["queue_delay_ms"] >= 500


def test_a_shortage_that_nobody_watched_is_remembered(serve):
    server = serve(
        Setup("prefork"),
        workers=4,
        mode="Observe",
        keepalive_timeout=3,
        modules=STATUS_MODULES,
        config=SHIPPED_CONFIG.replace("AdaptiveKeepAlive On", ""),
    )
    for _ in range(4):
        server.visit()
    began = time.monotonic()
    for client in ask(server, 2):
        client.read_response()
    waited_ms = (time.monotonic() - began) * 1000
    wait_for(lambda: not server.state()["workers_short"], "the shortage to pass")

    state = server.state()
    assert state["shortage_bottleneck"] == "idle_connections"
    assert state["shortage_delay_ms"] == pytest.approx(waited_ms, rel=0.3)
    assert state["shortage_duration_ms"] >= state["shortage_delay_ms"]
    assert max(x["queue_delay_ms"] for x in state["history"]) > 1000
    assert 'class="now verdict act"' in report(server)

    server.config += "\nAdaptiveKeepAlive On"
    server.graceful()
    assert server.state()["verdict"] == "enough"


def test_protected_clients_call_for_a_lower_timeout(serve):
    server = serve(Setup("prefork", "shim"), workers=4)
    for _ in range(4):
        server.visit(PROXIED)
    ask(server, 1)
    await_long_wait(server)
    assert verdict(server) == ("idle_connections", "lower_timeout")


def test_idle_http2_on_worker_calls_for_event(serve):
    server = serve(
        Setup("worker", tls=True),
        workers=4,
        modules=["http2"],
        config="Protocols h2 http/1.1",
    )
    for _ in range(4):
        Http2Client(server).get("/index.html")
    wait_for(lambda: server.state()["workers_idle_http2"] == 4, "idle workers")
    server.connect().socket.sendall(b"\x16")
    await_long_wait(server)
    assert server.state()["workers_serving"] == 0
    assert verdict(server) == ("idle_http2", "use_event")


@pytest.mark.parametrize("setup", [Setup("worker"), Setup("event"), Setup("prefork")])
def test_the_queue_is_read_while_no_request_finishes(serve, setup):
    server = serve(setup, workers=4)
    holders = hold_every_worker(server)
    ask(server, 4)
    wait_for(lambda: server.state()["activity"] == "saturated", "a stall")
    state = server.state()
    assert state["queue_length"] >= 3  # event may accept one more
    assert state["queue_delay_ms"] >= 500
    assert state["bottleneck"] == "slow_clients"
    for client in holders:
        client.close()


def test_the_root_parent_logs_a_stall_and_no_text_from_shared_memory(serve):
    server = serve(Setup("prefork"), workers=2)
    for _ in range(2):
        server.connect().send(
            b"POST /echo/from-a-child HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n"
        )
    wait_for(lambda: server.state()["workers_serving"] == 2, "the uploads")
    ask(server, 4)
    line = rf"\[pid {server.pid}\b.*AKA0010: .* 4 are waiting"
    wait_for(lambda: re.search(line, server.error_log()), "the parent's looks", 60)
    assert "from-a-child" in json.dumps(server.state())
    assert "from-a-child" not in server.error_log()


def test_quick_requests_call_for_more_workers(serve_php):
    server = serve_php(Setup("prefork", gateway=True), workers=4)
    with Site(server) as site:
        site.set_database_ms(100)
        for name in (f"{'p' * length}.php" for length in range(1, 21)):
            server.publish(name, '<?php usleep(1000 * file_get_contents("database"));')
            site.ask(6, f"/{name}")
        wait_for(lambda: server.state()["queue_delay_ms"] >= 1500, "a long wait")
        state = advice(server)
    assert (state["bottleneck"], state["verdict"]) == ("slow_requests", "more_workers")
    assert state["workers_serving_peak"] == 4
    assert "MaxRequestWorkers to 8" in state["advice"]


def test_observe_mode_names_the_requests_that_never_finish(serve_php):
    server = serve_php(workers=4, mode="Observe")
    ask(server, 4, "/hang.php")
    wait_for(lambda: server.state()["workers_serving"] == 4, "the scripts")
    ask(server, 2)
    await_long_wait(server)
    assert verdict(server) == ("slow_requests", "faster_requests")
    assert "/hang.php had 4 of 4" in text_of("advise", server)
    server.publish("stop", "")


def test_a_pool_that_is_slow_to_grow_calls_for_spares(serve_php):
    server = serve_php(workers=64, on_demand=True, memory="off")
    surge(server, 16, mb=1, ms=3000)
    assert verdict(server) == ("starting", "more_spares")
    assert "AKA0010" not in server.error_log()
