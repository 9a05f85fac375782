# SPDX-License-Identifier: Apache-2.0
"""A child that is on its way out claims nothing, and holds nothing up."""

import os
import signal
import socket
import statistics
import time

import pytest

from support import stalls
from support.client import SCRIPT, request_bytes
from support.parallel import in_parallel
from support.pressure import assert_makes_room
from support.process import seconds, wait_for
from support.setups import ANY_MODULE, GATEWAY, PLAIN, Setup

worker = pytest.mark.parametrize("setup", [s for s in PLAIN if s.mpm == "worker"])


@pytest.mark.parametrize("setup", [*ANY_MODULE, *GATEWAY])
def test_a_graceful_restart_lets_an_upload_finish(serve, setup):
    """The pool has two children, as a stock worker MPM with one can stall here.

    Its new child needs a scoreboard slot with a thread that is marked as dead.
    Threads that end before their listener does are not, until their process ends.
    """
    server = serve(setup, workers=16, threads=8)
    finish_upload = stalls.begin_upload(server)
    server.graceful()
    server.visit()
    finish_upload()


def hold_idle_browsers(server):
    """Returns once they may be reclaimed, from when their workers check the queue."""
    for _ in range(6):
        server.visit()
    time.sleep(0.6)


def can_listen_on(address):
    try:
        socket.create_server(address).close()
    except OSError:
        return False
    return True


def test_an_old_child_of_event_offers_no_room(serve):
    server = serve(Setup("event"), workers=16, threads=16)
    finish_upload = stalls.begin_upload(server)
    server.graceful()
    wait_for(lambda: len(server.children()) == 2, "the new child")
    assert_makes_room(server)
    finish_upload()


@worker
def test_a_graceful_stop_frees_the_port_at_once(serve, setup):
    def delay_s():
        server = serve(setup)
        hold_idle_browsers(server)
        os.kill(server.pid, signal.SIGWINCH)
        return seconds(lambda: wait_for(lambda: can_listen_on(server.endpoint), "it"))

    assert statistics.median(delay_s() for _ in range(3)) < 0.4


@worker
def test_no_old_listener_bucket_takes_newcomers(serve, setup):
    def resets():
        server = serve(setup, workers=32, config="ListenCoresBucketsRatio 1")
        hold_idle_browsers(server)
        server.graceful()
        time.sleep(0.3)

        def is_reset(_):
            try:
                server.visit().close()
            except ConnectionError:
                return True
            return False

        return sum(in_parallel(is_reset, range(40)))

    # A stock server resets some too, if a busy machine holds its old children up.
    assert statistics.median(resets() for _ in range(3)) == 0


@worker
def test_readers_do_not_keep_the_children_of_old_buckets(serve, setup):
    server = serve(setup, workers=32, config="ListenCoresBucketsRatio 1")
    hold_idle_browsers(server)
    old = set(server.children())
    server.graceful()
    server.await_exit(old)


def test_sigterm_does_not_wait_for_a_slow_reader(serve):
    def delay_s():
        server = serve(Setup("prefork"), workers=1)
        (child,) = server.children()
        client = server.connect(slow_reader=True)
        client.send(request_bytes("/large", SCRIPT))
        assert client.read_head().announces_close
        time.sleep(0.1)
        os.kill(child, signal.SIGTERM)
        return seconds(lambda: server.await_exit({child}))

    assert statistics.median(delay_s() for _ in range(3)) < 1
