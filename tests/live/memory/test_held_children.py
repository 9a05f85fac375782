# SPDX-License-Identifier: Apache-2.0
"""Children that are held back stay out of the parent's way."""

import os
import signal
import time

import pytest

from support import faults
from support.php_pages import fetch, most_at_once, surge
from support.process import wait_for

#: The parent's remarks on a child that is slow to exit.
SLOW_TO_EXIT = ("AH00045", "AH00046")


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGHUP", "SIGWINCH", "SIGTERM"])
def test_they_exit_at_a_restart_or_a_stop(serve_php, name):
    server = serve_php("200M")
    children = set(server.children())
    os.kill(server.pid, signal.Signals[name])
    wait_for(lambda: not any(map(is_running, children)), "the children to exit")
    assert not any(code in server.error_log() for code in SLOW_TO_EXIT)


def is_running(pid):
    return os.path.exists(f"/proc/{pid}/exe")


def test_the_parent_stops_forking(serve_php):
    server = serve_php("200M", workers=150, on_demand=True)
    for _ in range(4):
        surge(server, 30, mb=40)
    # Those that fit, and MaxSpareServers.
    assert len(server.children()) <= 5 + 10


def test_surplus_spares_exit_and_the_working_children_stay(serve_php):
    more = "\nStartServers 30\nMinSpareServers 2\nMaxSpareServers 6"
    server = serve_php("200M", workers=150, on_demand=True, config=more)
    working = {run.pid for run in surge(server, 3, mb=50, ms=1000)}
    wait_for(lambda: len(server.children()) <= 6, "the surplus to exit")
    time.sleep(2.5)
    assert working <= set(server.children())


def test_spares_are_trimmed_as_ever_with_memory_to_spare(serve_php):
    spares = "StartServers 7\nMinSpareServers 2\nMaxSpareServers 4"
    server = serve_php("auto", on_demand=True, config=spares)
    wait_for(lambda: len(server.children()) == 4, "the parent to trim the pool")


def test_they_take_over_from_children_that_are_killed(serve_php):
    server = serve_php("200M", logs=[faults.KILLED])
    working = {run.pid for run in surge(server, 12, mb=50)}
    for pid in working:
        faults.kill(pid)
    server.await_exit(working)
    assert fetch(server, "/index.html") == b"hello\n"
    wait_for(lambda: most_at_once(surge(server, 6, mb=50)) == 3, "three to work")
