# SPDX-License-Identifier: Apache-2.0
"""Children that share still restart, stop, die and retire."""

import os
import signal
import socket
import time

import pytest

from support import build, neighbours
from support.neighbours import running, runs
from support.parallel import in_parallel
from support.process import wait_for
from support.setups import Setup
from support.sharing import User, crowd, everyone, has_ended, holder, kept_safari

#: Two buckets, on any machine with more than one core.
BUCKETS = f"ListenCoresBucketsRatio {max(1, os.cpu_count() // 2)}"
LISTENERS = {
    "one-listen": (Setup("prefork"), {}),
    "one-tls-listen": (Setup("prefork", tls=True), {"plain": False}),
    "two-listens": (Setup("prefork", tls=True), {}),
    "buckets": (Setup("prefork"), {"config": BUCKETS}),
}


@pytest.fixture(params=LISTENERS)
def start(request, serve, backend_url):
    setup, listeners = LISTENERS[request.param]

    def start(workers=4, config="", **options):
        options |= {**listeners, "config": f"{listeners.get('config', '')}\n{config}"}
        return neighbours.start(serve, setup, backend_url, workers=workers, **options)

    return start


def await_script(server, gate):
    wait_for(lambda: runs(server)[gate.id], "the script to begin")


def test_graceful_restart(start):
    server = start()
    held = crowd(server)
    slow, *browsers = everyone(held)
    with running(neighbours.php_script, server, slow) as gate:
        await_script(server, gate)
        server.graceful()
        in_parallel(User.visit, browsers)
    for user in [slow, *browsers]:
        user.visit().leave()
    server.await_exit(set(held))
    assert runs(server) == {gate.id: 1}
    crowd(server)


def test_idle_browsers_do_not_keep_the_old_children(start):
    server = start()
    held = crowd(server)
    server.graceful()
    User(server).visit()
    server.await_exit(set(held))


def test_a_restart_keeps_the_promise_to_a_protected_client(start):
    server = start(workers=6)
    crowd(server, each=2)
    safari = kept_safari(server)
    holder(server, safari.client)
    server.graceful()
    time.sleep(1.5)
    form = neighbours.post(safari)
    assert runs(server) == {form: 1}


def test_graceful_stop(start):
    server = start()
    held = crowd(server)
    slow = everyone(held)[0]

    def refuses():
        with socket.socket() as probe:
            return probe.connect_ex(server.endpoint) != 0

    with running(neighbours.php_script, server, slow) as gate:
        await_script(server, gate)
        os.kill(server.pid, signal.SIGWINCH)
        wait_for(refuses, "the listeners to close", 10)
    slow.leave()
    wait_for(lambda: "SIGWINCH" in server.error_log(), "the parent to stop")
    wait_for(lambda: not any(map(is_running, held)), "the children to exit")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_stop_and_restart_end_the_children_at_once(start, name):
    """A child that outstays the signal is named in the error log."""
    server = start()
    held = crowd(server)
    time.sleep(0.2)
    os.kill(server.pid, signal.Signals[name])
    wait_for(lambda: not any(map(is_running, held)), "the children to exit")
    assert all(has_ended(user.client, 5) for user in everyone(held))
    if name == "SIGHUP":
        wait_for(lambda: server.error_log().count("resuming") == 2, "the restart")
        crowd(server)


def test_a_child_that_is_stopped_inside_malloc_still_exits(serve, backend_url):
    """prefork frees memory in its signal handler, and a second thread brings locks."""
    env = {"LD_PRELOAD": str(build.built("tests/term_in_malloc.so"))}
    server = neighbours.start(serve, Setup("prefork"), backend_url, workers=1, env=env)
    [child] = crowd(server)
    wait_for(lambda: server.state()["workers_idle"] == 1, "the child to wait")
    os.kill(child, signal.SIGRTMIN)
    server.await_exit({child})


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return ") Z " not in stat.read()
    except OSError:
        return False


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV"])
def test_a_child_s_death_costs_only_its_own_connections(start, name):
    server = start(
        prefix=["prlimit", "--core=0"], logs=["exit signal (Killed|Segmentation)"]
    )
    held = crowd(server)
    victim, lost = held.popitem()
    os.kill(victim, signal.Signals[name])
    assert all(has_ended(user.client, 10) for user in lost)
    assert not any(has_ended(user.client) for user in everyone(held))
    users = [user.visit() for user in lost + everyone(held)]
    users += everyone(crowd(server))
    for user in users:
        user.leave()
    wait_for(lambda: server.state()["connections_held"] == 0, "the count to heal")


def test_spare_children_retire_after_a_surge(start):
    server = start(
        workers=7, on_demand=True, config="MinSpareServers 2\nMaxSpareServers 4"
    )
    users = []
    while len(server.children()) < 7:
        users.append(User(server).visit())
        time.sleep(0.1)
        assert len(users) < 300, "the pool does not grow"
    held = crowd(server)
    _, staying = held.popitem()
    for user in users + everyone(held):
        user.leave()
    # The parent retires one a second, and counts only those with no connection.
    wait_for(lambda: len(server.children()) <= 5, "spare children to retire")
    for user in staying:
        user.visit()
