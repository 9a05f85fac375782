# SPDX-License-Identifier: Apache-2.0
"""A connection that is quiet for any reason but idleness keeps its time."""

import threading
import time
import traceback

import pytest

from support import stalls
from support.parallel import in_parallel
from support.setups import HOSTS, SAMPLE, SAMPLE_BLOCKING, pinned

DEBIAN_REQTIMEOUT = "RequestReadTimeout header=20-40,minrate=500 body=10,minrate=500"


def assert_all_survive(server, cases, pause):
    def failure(stall):
        try:
            stall(server, pause)
        except (AssertionError, OSError, threading.BrokenBarrierError):
            return f"{stall.__name__}: {traceback.format_exc()}"
        return None

    failures = list(filter(None, in_parallel(failure, cases)))
    assert not failures, "\n".join(failures)


# A wait cannot be known by its length: at 10 s, the keep-alive wait is as long
# as mod_reqtimeout's wait for a body, or as Timeout.
@pytest.mark.parametrize(
    ("setup", "reqtimeout"),
    [*((setup, True) for setup in SAMPLE), *((setup, False) for setup in HOSTS)],
)
def test_stalls_outlast_a_short_timeout(serve, backend_url, setup, reqtimeout):
    options = stalls.options(setup, backend_url)
    options["config"] += "\nTimeout 10"
    if reqtimeout:
        options["modules"].append("reqtimeout")
        options["config"] += f"\n{DEBIAN_REQTIMEOUT}"
    policy = pinned(f"{stalls.TIMEOUT_S}s")
    server = serve(
        setup, policy=policy, keepalive_timeout=10, workers=32, threads=32, **options
    )

    assert_all_survive(
        server, stalls.stalls_for(setup), lambda: time.sleep(stalls.STALL_S)
    )

    assert server.visit().wait_closed() < 5, "the short timeout was not in force"


@pytest.mark.parametrize("setup", SAMPLE_BLOCKING)
def test_stalls_are_not_reclaimed_for_newcomers(serve, backend_url, setup):
    server = serve(setup, workers=24, threads=24, **stalls.options(setup, backend_url))
    cases = stalls.stalls_for(setup)

    def crowd_in():
        # One byte gets each past TCP_DEFER_ACCEPT, and then holds a worker.
        first_byte = b"\x16" if setup.tls else b"G"
        newcomers = [server.connect() for _ in range(server.workers)]
        for newcomer in newcomers:
            newcomer.socket.sendall(first_byte)
        time.sleep(stalls.STALL_S)
        for newcomer in newcomers:
            newcomer.close()

    everyone_stalled = threading.Barrier(len(cases), action=crowd_in, timeout=30)
    assert_all_survive(server, cases, everyone_stalled.wait)
