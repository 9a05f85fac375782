# SPDX-License-Identifier: Apache-2.0
"""Connections that have sent no byte of a request, as browsers open ahead of need."""

import time

import pytest

from support import neighbours
from support.client import CHROME, PROXIED, SAFARI, SCRIPT
from support.process import wait_for
from support.setups import MODULE, Setup
from support.sharing import User, has_ended, holder, holders

#: Without this, the kernel keeps a silent plain connection from httpd for a while.
SEE_SILENCE = "AcceptFilter http none\nAcceptFilter https none\n"
HOME, ELSEWHERE = "127.0.0.21", "127.0.0.22"
#: Longer than a connection must be silent, and than the timeout before any is learned.
SILENCE_S = 2

BLOCKING = [setup for setup in MODULE if setup.mpm != "event"]


def leave_evidence(server, *kinds, source=HOME):
    for headers in kinds:
        with server.new_client(source=source) as client:
            assert client.request(headers=headers).status == 200


def fall_silent(server, source=HOME):
    client = server.connect(source=source)
    client.handshake()
    holder(server, client)
    return client


def silent_pool(serve, setup, *evidence, config="", **options):
    """A server whose two workers each have a silent connection."""
    server = serve(setup, workers=2, config=SEE_SILENCE + config, **options)
    leave_evidence(server, *evidence)
    return server, [fall_silent(server) for _ in range(2)]


def test_a_browser_s_is_shared_and_can_still_be_used(serve, setup):
    server, silent = silent_pool(serve, setup, CHROME)
    newcomers = [server.visit(source=ELSEWHERE) for _ in range(4)]
    assert set(holders(server, newcomers)) <= set(holders(server, silent))
    for client in silent:
        assert client.request("/echo", body=b"form").body == b"form"
        client.close()
    state = server.state()
    assert state["shared_total"] >= 4
    assert state["closed_silent_total"] == 0


def test_many_of_a_browser_s_fit_in_one_child(serve, setup):
    server = serve(setup, workers=1, config=SEE_SILENCE)
    leave_evidence(server, CHROME)
    silent = [fall_silent(server) for _ in range(4)]
    server.visit()
    assert holders(server, silent) == server.children() * 4


def test_a_slow_neighbour_ends_a_browser_s_without_a_408(serve_scripts):
    server = serve_scripts(workers=1, config=SEE_SILENCE)
    leave_evidence(server, CHROME)
    silent = fall_silent(server)
    with neighbours.running(neighbours.php_script, server, User(server).visit()):
        assert silent.wait_closed() >= 0.5
    assert server.state()["shared_total"] >= 1


@pytest.mark.parametrize("setup", BLOCKING)
def test_a_browser_s_is_reclaimed_without_a_408(serve, setup):
    log = 'CustomLog access.log "%>s"\nRequestReadTimeout header=20'
    server, silent = silent_pool(
        serve, setup, CHROME, share="Off", modules=["reqtimeout"], config=log
    )
    server.visit(source=ELSEWHERE)
    closed = wait_for(lambda: [c for c in silent if has_ended(c)], "a close")
    assert len(closed) == 1
    assert closed[0].wait_closed() >= 0.5
    wait_for(lambda: server.state()["closed_silent_total"] == 1, "the count")
    assert server.state()["shared_total"] == 0
    assert set((server.dir / "access.log").read_text().split()) == {"200"}


@pytest.mark.parametrize("setup", BLOCKING)
def test_a_browser_s_is_kept_while_nobody_needs_its_worker(serve, setup):
    _, silent = silent_pool(serve, setup, CHROME)
    time.sleep(SILENCE_S)
    assert [client.request().status for client in silent] == [200, 200]


NO_EVIDENCE = {
    "unknown": ([], {}),
    "safari": ([SAFARI], {}),
    "script-then-browser": ([SCRIPT, CHROME], {}),
    "browser-then-script": ([CHROME, SCRIPT], {}),
    "proxy": ([PROXIED], {}),
    "protected-address": ([CHROME], {"protect": HOME}),
}


@pytest.mark.parametrize("setup", BLOCKING)
@pytest.mark.parametrize("case", NO_EVIDENCE)
def test_any_other_is_never_closed_for_a_newcomer(serve, setup, case):
    evidence, options = NO_EVIDENCE[case]
    server = serve(setup, workers=2, config=SEE_SILENCE, **options)
    leave_evidence(server, CHROME, source=ELSEWHERE)
    leave_evidence(server, *evidence)
    silent = [fall_silent(server) for _ in range(2)]
    with server.new_client(source=ELSEWHERE) as newcomer:
        time.sleep(SILENCE_S)
        assert holders(server, [newcomer]) == [None]
    for client in silent:
        assert client.request("/echo", SAFARI, body=b"form").body == b"form"
        client.close()


@pytest.mark.parametrize("setup", BLOCKING)
def test_one_byte_of_a_request_ends_the_silence(serve, setup):
    server, silent = silent_pool(serve, setup, CHROME, share="Off")
    for client in silent:
        client.send(b"G")
    with server.new_client(source=ELSEWHERE):
        time.sleep(SILENCE_S)
    for client in silent:
        client.send(b"ET /index.html HTTP/1.0\r\n\r\n")
        assert client.read_response().status == 200


@pytest.mark.parametrize("setup", BLOCKING)
@pytest.mark.parametrize("limit", ["Timeout 2", "RequestReadTimeout header=2"])
@pytest.mark.parametrize("evidence", [[], [CHROME]], ids=["unknown", "browser"])
def test_httpd_s_own_timeouts_end_it(serve, setup, limit, evidence):
    modules = ["reqtimeout"] if limit.startswith("Request") else []
    _, silent = silent_pool(serve, setup, *evidence, config=limit, modules=modules)
    for client in silent:
        assert has_ended(client, 10)
        assert client.since_send_s() >= 1.9


@pytest.mark.parametrize("setup", BLOCKING)
@pytest.mark.parametrize("evidence", [[], [CHROME]], ids=["unknown", "browser"])
def test_it_is_counted_as_silent_and_never_as_busy(serve, setup, evidence):
    server, _ = silent_pool(serve, setup, *evidence)
    wait_for(lambda: server.state()["workers_silent"] == 2, "the count", 10)
    time.sleep(SILENCE_S)
    state = server.state()
    assert state["workers_silent"] == state["workers_occupied"] == 2
    assert state["workers_serving"] == 0


@pytest.mark.parametrize("mpm", ["prefork", "worker"])
def test_half_a_handshake_is_neither_silent_nor_closed(serve, mpm):
    server = serve(Setup(mpm, tls=True), workers=1, share="Off")
    leave_evidence(server, CHROME)
    client = server.connect(source=HOME)
    client.socket.sendall(client.advance_handshake())
    finished = client.advance_handshake()
    with server.new_client(source=ELSEWHERE) as newcomer:
        newcomer.socket.sendall(newcomer.advance_handshake())
        time.sleep(SILENCE_S)
        state = server.state()
    assert (state["workers_handshake"], state["workers_silent"]) == (1, 0)
    client.socket.sendall(finished)
    assert client.request().status == 200
