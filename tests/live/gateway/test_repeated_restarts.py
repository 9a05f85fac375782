# SPDX-License-Identifier: Apache-2.0
"""A restart is followed by another, or by a stop, before the old work has ended."""

import contextlib
import os
import signal

import pytest

from support import gateway
from support.client import SAFARI, request_bytes
from support.gateway import Gate, begin_download, digest, publish_random, visit
from support.process import descriptors, wait_for
from support.restarts import await_end, processes

UPLOAD = request_bytes("/post.php", SAFARI, body=b"form")
BAD_CONFIGURATION = ["AH00526", "Invalid command 'Bogus'"]


def has_pending_signal(pid):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status") as status:
        return "ShdPnd:\t0000000000000000" not in status.read()
    return False


def stop(server):
    """Children get the same signal for a restart, and two that are pending merge."""
    wait_for(lambda: not any(map(has_pending_signal, server.children())), "signals")
    os.kill(server.pid, signal.SIGWINCH)
    wait_for(lambda: "shutting down gracefully" in server.error_log(), "the stop")


def break_configuration(server):
    server.config_path.write_text(server.config_path.read_text() + "Bogus\n")
    os.kill(server.pid, signal.SIGUSR1)
    await_end([server.pid])


def assert_parent_waits(server):
    """It looks for its last child once a second."""
    with pytest.raises(TimeoutError):
        wait_for(lambda: not gateway.is_running(server.pid), "it to exit", 2.5)


@pytest.mark.parametrize("workers", [1, 4], ids=["no_new_child", "new_children"])
def test_a_stop_finishes_a_download_from_before_a_restart(site, workers):
    server = site(workers=workers, keepalive_timeout=1)
    content = publish_random(server, "file")
    download, head = begin_download(server, "/file")
    running = server.connect()
    with Gate(server) as gate:
        gate.enter(running)
        server.graceful()
        if workers > 1:
            visit(server)
        old = processes(server)
        stop(server)
    assert running.read_response().body == b"done"
    running.close()
    assert_parent_waits(server)
    assert digest(download.read_body(head)) == digest(content)
    download.close()
    await_end({*old, server.pid})


def begin_upload(server):
    client = server.visit(SAFARI)
    client.send(UPLOAD[:-1])
    return client


def assert_upload_ends(client):
    with client:
        client.send(UPLOAD[-1:])
        assert client.read_response().body.decode() == digest(b"form")


@pytest.mark.parametrize("end", [stop, break_configuration])
def test_old_children_serve_what_is_left_if_no_new_one_has_come(site, end):
    server = site(workers=1, logs=BAD_CONFIGURATION)
    running, kept, upload = server.connect(), server.visit(SAFARI), begin_upload(server)
    old = processes(server)
    with Gate(server) as gate:
        gate.enter(running)
        server.graceful()
        end(server)
    with running, kept:
        assert running.read_response().body == b"done"
        assert kept.request(headers=SAFARI).body == b"hello\n"
    assert_upload_ends(upload)
    await_end({*old, server.pid})


@pytest.mark.parametrize("setup", [gateway.PLAIN])
@pytest.mark.parametrize("end", [stop, break_configuration])
def test_each_generation_keeps_a_child_through_quick_restarts(site, end):
    """The first one's running child has never joined the second one's gateway."""
    server = site(workers=8, logs=BAD_CONFIGURATION)
    running = server.connect()
    with Gate(server) as gate:
        gate.enter(running)
        server.graceful()
        upload = begin_upload(server)
        server.graceful()
        server.graceful()
        end(server)
        assert_upload_ends(upload)
    assert running.read_response().body == b"done"


@pytest.mark.parametrize("setup", [gateway.PLAIN])
def test_a_large_machine_has_all_its_gateways_after_many_restarts(site):
    server = site(workers=2, keepalive_timeout=600, env={"AKA_GATEWAYS": "16"})
    clients = []
    for _ in range(8):
        clients += [server.visit(SAFARI) for _ in range(16)]
        old = set(server.gateways())
        server.graceful()
    assert len(set(server.gateways()) - old) == 17
    for client in clients:
        with client:
            assert client.request(headers=SAFARI).announces_close
    await_end(old)


def test_a_blank_line_after_a_body_leaves_the_promise_whole(site):
    client = site(keepalive_timeout=1, maximum=3).connect()
    client.send(request_bytes("/echo", SAFARI, body=b"form"))
    client.read_response()
    # This leaves the client's clock running from the request.
    client.socket.sendall(client.encode(b"\r\n"))
    assert client.wait_closed() > 2


@pytest.mark.parametrize("setup", [gateway.PLAIN])
def test_another_module_s_daemon_has_no_way_to_a_gateway(site):
    config = "WSGISocketPrefix ${DIR}/wsgi\nWSGIDaemonProcess site display-name=daemon"
    server = site(modules=["wsgi"], config=config, logs=["AH00167"])

    def daemon():
        for pid in server.children():
            # The last generation's children are exiting.
            with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline") as name:
                if name.read().startswith("daemon"):
                    return pid
        return None

    for _ in range(2):
        server.visit(SAFARI)
        ours = set(descriptors(server.pid).values())
        inherited = ours & set(descriptors(wait_for(daemon, "the daemon")).values())
        with open("/proc/net/unix") as table:
            rows = [line.split() for line in table]
        assert not inherited & {
            f"socket:[{row[6]}]" for row in rows if row[4] == "0005"
        }
        server.graceful()


def test_a_stop_finishes_a_download_whose_child_serves_only_once(site):
    server = site(workers=2, config="MaxConnectionsPerChild 1")
    content = publish_random(server, "file")
    download, head = begin_download(server, "/file", gateway.CLOSE)
    visit(server)
    os.kill(server.pid, signal.SIGWINCH)
    assert_parent_waits(server)
    assert digest(download.read_body(head)) == digest(content)
