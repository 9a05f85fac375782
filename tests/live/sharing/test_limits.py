# SPDX-License-Identifier: Apache-2.0
"""httpd's limits and ours keep their meaning in a child that shares."""

import collections
import time

import pytest

from support import neighbours
from support.client import request_bytes
from support.faults import descriptors_left
from support.parallel import in_parallel
from support.pressure import overfill
from support.process import wait_for
from support.sharing import (
    PREFORK,
    User,
    crowd,
    everyone,
    has_ended,
    holder,
    holders,
    kept_safari,
    private_kb,
)

MOST_CONNECTIONS = 256


def test_keepalivetimeout_is_each_connection_s_own(serve, setup):
    server = serve(setup, workers=1, keepalive_timeout=3)
    busy, *idle = everyone(crowd(server))
    connection = busy.client
    for user in idle:
        user.visit()
        time.sleep(0.4)
    idle_s = {}
    while len(idle_s) < len(idle):
        assert busy.visit().client.since_send_s() < 3
        for user in idle:
            if user not in idle_s and has_ended(user.client, 0.05):
                idle_s[user] = user.client.wait_closed()
        assert idle[0].client.since_send_s() < 10
    assert min(idle_s.values()) >= 3
    assert busy.client is connection


def test_a_protected_client_has_all_of_keepalivetimeout(serve, setup):
    server = serve(setup, workers=6, keepalive_timeout=4)
    held = crowd(server, each=2)
    safari = kept_safari(server)
    browser = held[holder(server, safari.client)][0]
    while not has_ended(safari.client, 0.1):
        browser.visit()
        assert safari.client.since_send_s() < 10
    assert safari.client.wait_closed() >= 4


def test_a_virtual_host_s_keepalivetimeout_applies(serve):
    config = """
        <VirtualHost *:${PORT}>
            ServerName localhost
        </VirtualHost>
        <VirtualHost *:${PORT}>
            ServerName brief
            KeepAliveTimeout 1
        </VirtualHost>
    """
    server = serve(PREFORK[0], workers=1, config=config)
    brief, *others = everyone(crowd(server))
    brief.headers = {**brief.headers, "Host": "brief"}
    assert 1 <= brief.visit().client.wait_closed() < 10
    assert not any(has_ended(user.client) for user in others)


def test_timeout_ends_a_stalled_request(serve, setup):
    server = serve(setup, workers=1, config="Timeout 1")
    client = everyone(crowd(server))[-1].client
    client.send(request_bytes()[:-10])
    assert client.read_response().status == 408
    assert 1 <= client.since_send_s() < 10


def test_timeout_ends_a_stalled_newcomer_and_no_idle_connection(serve, setup):
    server = serve(setup, workers=1, config="Timeout 2\nAcceptFilter http none")
    browsers = everyone(crowd(server))
    client = server.connect(source="127.0.0.9")
    if setup.tls:
        client.socket.sendall(client.advance_handshake()[:20])
    holder(server, client)
    assert has_ended(client, 10)
    assert client.since_send_s() >= 1.9
    assert not any(has_ended(user.client) for user in browsers)


def test_maxkeepaliverequests_counts_each_connection_apart(serve, setup):
    server = serve(setup, workers=1, config="MaxKeepAliveRequests 5")
    browsers = everyone(crowd(server))
    # httpd does not count a connection's first request.
    for number in range(2, 7):
        closes = [user.client.request().announces_close for user in browsers]
        assert closes == [number == 6] * len(browsers)


def test_maxconnectionsperchild_counts_shared_connections(serve, setup):
    config = 'MaxConnectionsPerChild 5\nCustomLog access.log "%P"'
    server = serve(setup, workers=1, config=config)
    for _ in range(17):
        User(server).visit()
    log = server.dir / "access.log"
    wait_for(lambda: len(log.read_text().split()) == 17, "the access log")
    assert list(collections.Counter(log.read_text().split()).values()) == [5, 5, 5, 2]
    assert server.state()["shared_total"] == 13


def test_past_its_bound_a_child_reclaims(serve, setup):
    server = serve(setup, workers=1)
    clients = [server.visit() for _ in range(MOST_CONNECTIONS + 40)]
    kept = [pid is not None for pid in holders(server, clients)]
    assert MOST_CONNECTIONS // 2 < sum(kept) <= MOST_CONNECTIONS
    assert not any(kept[:20])
    assert all(kept[-20:])
    assert server.state()["closed_early_total"] >= 40


def test_a_child_leaves_descriptors_for_its_requests(serve_scripts):
    server = serve_scripts(workers=1, prefix=["prlimit", "--nofile=128"])
    server.publish(
        "files.php",
        '<?php for ($n = 0; $n < 30; $n++) $all[] = fopen(__FILE__, "r");'
        "echo count(array_filter($all));",
    )
    users = [User(server).visit() for _ in range(150)]
    assert sum(map(bool, holders(server, [user.client for user in users]))) > 1
    assert users[-1].request("/files.php").body == b"30"


def test_a_child_whose_descriptors_run_out_still_serves(serve, setup):
    """As when an application has used up what the child had counted on."""
    server = serve(setup, workers=1)
    crowd(server)
    with descriptors_left(server, 4):
        for _ in range(12):
            User(server).visit()


@pytest.mark.parametrize("minimum_ms", [300, 2000])
def test_no_browser_is_closed_before_the_minimum(serve_scripts, minimum_ms):
    server = serve_scripts(workers=1, minimum=f"{minimum_ms}ms")
    idle = server.visit()
    with neighbours.running(neighbours.php_script, server, User(server)):
        assert idle.wait_closed() >= minimum_ms / 1000
    assert server.state()["shared_total"] == 1


def test_the_note_promises_no_more_than_a_connection_gets(serve_scripts):
    server = serve_scripts(
        workers=1, config='CustomLog access.log "%{remote}p %{aka-timeout-ms}n"'
    )
    slow, *idle = everyone(crowd(server, each=4))
    for user in idle:
        user.visit()
    with neighbours.running(neighbours.php_script, server, slow):
        idle_s = in_parallel(lambda user: user.client.wait_closed(), idle)
    lines = (server.dir / "access.log").read_text().splitlines()
    promised_ms = {int(port): int(ms) for port, ms in map(str.split, lines)}
    for user, kept_s in zip(idle, idle_s, strict=True):
        assert 0 < promised_ms[user.client.socket.getsockname()[1]] <= kept_s * 1000


def test_a_held_connection_does_not_grow_with_its_requests(serve, setup):
    # ASan would otherwise keep what is freed.
    env = {"ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=0"}
    server = serve(setup, workers=1, env=env)
    browsers = everyone(crowd(server))

    def memory_kb_after(rounds):
        for user in browsers * rounds:
            user.visit()
        return private_kb(server.children()[0])

    before_kb = memory_kb_after(100)
    assert memory_kb_after(400) < before_kb + 1000


def test_a_child_that_is_refused_a_timer_reclaims_instead(serve, setup):
    server = serve(
        setup, workers=2, prefix=["prlimit", "--sigpending=0"], logs=["AKA0030"]
    )
    overfill(server)
    assert server.state()["shared_total"] == 0
    assert 1 <= server.error_log().count("AKA0030") <= server.workers


def test_a_stray_crlf_does_not_cost_a_held_connection_s_neighbours(serve, setup):
    server = serve(setup, workers=1)
    untidy, *others = everyone(crowd(server))
    untidy.client.send(b"\r\n")
    time.sleep(0.1)
    User(server).visit()
    for user in [*others, untidy]:
        assert user.client.request().status == 200
