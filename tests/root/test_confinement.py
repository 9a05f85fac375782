# SPDX-License-Identifier: Apache-2.0
"""The gateway in a container, without root, and under a hardened systemd unit."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import build, gateway
from support.client import SAFARI
from support.confinement import CONFINEMENTS, CONTAINER, UNIT, check_serves_php
from support.process import wait_for

everywhere = pytest.mark.parametrize("confinement", CONFINEMENTS, ids=lambda c: c.name)


def akactl_for(server):
    """The checkout may be closed to the server's user."""
    return Path(shutil.copy(build.built("akactl"), server.dir))


@everywhere
def test_it_serves_php_before_and_after_a_restart(serve, confinement):
    server = confinement.start(serve)
    akactl = akactl_for(server)
    old = set(server.gateways())
    with gateway.steady_users(server) as forms:
        wait_for(lambda: forms, "a form")
        server.graceful()
        wait_for(lambda: old.isdisjoint(server.gateways()), "the old gateways to go")
    assert gateway.runs(server) == dict.fromkeys(forms, 1)
    check_serves_php(server, confinement, akactl)


@everywhere
def test_dead_gateways_and_orphans_are_reaped(serve, confinement):
    server = confinement.start(serve, logs=["AKA0052", "long lost child"])
    gateway.publish_script(server, "orphan.php", 'exec("true >/dev/null &");')
    assert server.connect().request("/orphan.php").status == 200
    dead = server.gateways()
    for pid in dead:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(gateway.is_running, dead)), "the gateways to die")
    gateway.visit(server)

    def zombies():
        listed = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text()
        return [pid for pid in listed.split() if not gateway.is_running(pid)]

    wait_for(lambda: not zombies(), "the parent to reap")
    wait_for(lambda: len(server.gateways()) == len(dead), "new gateways")


@pytest.mark.parametrize("confinement", [CONTAINER, UNIT], ids=lambda c: c.name)
def test_sigwinch_lets_a_script_and_a_download_finish(serve, confinement):
    """It is how both stop httpd. What is left when the parent exits is killed."""
    server = confinement.start(serve)
    content = gateway.publish_random(server, "download")
    reader, head = gateway.begin_download(server, "/download")
    idle, waiting = server.visit(SAFARI), server.connect()
    processes = server.gateways() + server.children()

    with ThreadPoolExecutor(1) as pool:
        with gateway.slow_script(server, waiting):
            status = pool.submit(server.end_by, signal.SIGWINCH)
            wait_for(lambda: "shutting down gracefully" in server.error_log(), "a stop")
        assert not status.done()
        assert reader.read_body(head) == content
        for client in (reader, idle, waiting):
            client.close()
        assert status.result() == 0
    assert not any(map(gateway.is_running, processes))


def test_sigterm_ends_a_container_that_holds_connections(serve):
    server = CONTAINER.start(serve)
    server.visit(SAFARI)
    assert server.end_by(signal.SIGTERM) == 0


def test_the_memory_budget_applies_without_proc_meminfo(serve):
    server = UNIT.start(serve)
    gateway.publish_script(
        server,
        "limits.php",
        """
        echo file_exists("/proc/meminfo") ? "visible" : "hidden", "\\n";
        readfile("/proc/self/status");
        """,
    )
    seen = server.connect().request("/limits.php").body.decode()
    assert seen.startswith("hidden\n")
    assert {"NoNewPrivs:\t1", "Seccomp:\t2"} < set(seen.splitlines())
    wait_for(lambda: server.state()["memory_budget_bytes"], "a budget")
