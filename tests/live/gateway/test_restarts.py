# SPDX-License-Identifier: Apache-2.0
"""Graceful restarts and stops lose no request, and leave no process behind."""

import os
import signal
import socket
import time

import pytest

from support import gateway
from support.client import request_bytes
from support.gateway import (
    Gate,
    begin_download,
    digest,
    publish_random,
    runs,
    steady_users,
    visit,
)
from support.process import reserve_port, wait_for
from support.restarts import EDITION, await_end, edition, processes


def test_restarts_under_load_with_a_changing_configuration(site):
    server = site(workers=8, modules=["headers"], keepalive_timeout=5)
    with steady_users(server) as forms:
        for n in range(4):
            time.sleep(0.4)
            server.config += EDITION.format(n)
            server.graceful()
            wait_for(lambda n=n: edition(server) == str(n), "the new edition")
    assert runs(server) == dict.fromkeys(forms, 1)


def test_restarts_that_turn_the_gateway_off_and_on(site):
    """Stock drops its idle connections in a restart, so nobody keeps one."""
    server = site(workers=8, direct=True)
    with steady_users(server, gateway.CLOSE) as forms:
        for share in ("Off", "On", "Off", "On"):
            time.sleep(0.4)
            server.config += f"\nAdaptiveKeepAliveShare {share}"
            server.graceful()
            wanted = share == "On"
            wait_for(lambda on=wanted: bool(server.gateways()) == on, "the change")
    assert runs(server) == dict.fromkeys(forms, 1)
    server.visit().request("/index.html?last")
    assert gateway.entry(server, "/index.html?last").held


def test_whatever_a_restart_finds_is_finished(site):
    server = site(workers=1, keepalive_timeout=10)
    content = publish_random(server, "file")
    idle, silent, partial, queued, running = (server.connect() for _ in range(5))
    idle.request()
    silent.handshake()
    data = request_bytes("/post.php?partial", body=b"form")
    partial.send(data[:30])
    download, head = begin_download(server, "/file")
    old = processes(server)
    with Gate(server) as gate:
        gate.enter(running)
        queued.send(request_bytes("/post.php?queued", body=b"form"))
        time.sleep(0.2)
        server.graceful()
        time.sleep(0.5)
    partial.send(data[30:])
    idle.send(request_bytes("/post.php?idle", body=b"form"))
    silent.send(request_bytes("/post.php?silent", body=b"form"))
    for client in (running, queued, partial, idle, silent):
        assert client.read_response().status == 200
        client.close()
    assert digest(download.read_body(head)) == digest(content)
    download.close()
    assert runs(server) == dict.fromkeys(
        [gate.id, "queued", "partial", "idle", "silent"], 1
    )
    await_end(old)
    visit(server)


def test_downloads_do_not_hold_up_the_new_configuration(site):
    server = site(
        modules=["headers"],
        config=EDITION.format("first"),
        keepalive_timeout=2,
        maximum=2,
    )
    content = publish_random(server, "file")
    downloads = []
    for name in ("second", "third"):
        downloads += [begin_download(server, "/file") for _ in range(6)]
        old_children = set(server.children())
        server.config += EDITION.format(name)
        server.graceful()
        wait_for(lambda name=name: edition(server) == name, "the new edition")
    wait_for(lambda: len(old_children & set(server.children())) <= 1, "children to go")
    old = {gateway.gateway_of(server, client) for client, _ in downloads}
    for client, head in downloads:
        assert digest(client.read_body(head)) == digest(content)
    await_end(old)


def test_idle_connections_keep_the_old_processes_until_their_timeout(site):
    server = site(keepalive_timeout=3, maximum=3)
    client, old = server.visit(), processes(server)
    server.graceful()
    visit(server)
    assert client.wait_closed() > 2.9
    await_end(old)


@pytest.mark.parametrize("setup", [gateway.PLAIN])
def test_listen_lines_come_and_go(site):
    server = site()
    with reserve_port() as holder:
        address, before = holder.getsockname(), server.config
        server.config += f"\nListen 127.0.0.1:{address[1]}"
        server.graceful()
        server.visit(address=address)
        server.config = before
        server.graceful()
        wait_for(lambda: refuses(address), "the listener to close", 10)
    visit(server)


def refuses(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_a_graceful_stop_finishes_what_has_begun(site):
    server = site(workers=1, keepalive_timeout=3)
    content = publish_random(server, "file")
    download, head = begin_download(server, "/file")
    running, queued, old = server.visit(), server.visit(), processes(server)
    with Gate(server) as gate:
        gate.enter(running)
        queued.send(request_bytes("/post.php?queued", body=b"form"))
        time.sleep(0.2)
        os.kill(server.pid, signal.SIGWINCH)
        wait_for(lambda: refuses(server.endpoint), "the listeners to close", 10)
    assert [client.read_response().status for client in (running, queued)] == [200, 200]
    running.close()
    queued.close()
    time.sleep(4)
    assert digest(download.read_body(head)) == digest(content)
    download.close()
    await_end({*old, server.pid})


def test_a_graceful_stop_ends_at_its_timeout(site):
    server = site(config="GracefulShutdownTimeout 1")
    publish_random(server, "file")
    server.visit()
    gateway.entry(server, "/index.html")
    for _ in range(3):
        begin_download(server, "/file")
    old = processes(server)
    os.kill(server.pid, signal.SIGWINCH)
    await_end({*old, server.pid})


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_stop_or_restart_ends_every_process_at_once(site, name):
    """Those of the configuration before too. One that lingers is in the error log."""
    server = site()
    publish_random(server, "file")
    begin_download(server, "/file")
    server.graceful()
    client, old = server.visit(), processes(server)
    gateway.entry(server, "/index.html")
    os.kill(server.pid, signal.Signals[name])
    await_end(old)
    assert client.read_to_end() == b""
    if name == "SIGHUP":
        wait_for(lambda: server.error_log().count("resuming") == 3, "the restart")
        visit(server)
