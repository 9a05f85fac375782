# SPDX-License-Identifier: Apache-2.0
"""A connection that we end frees its worker at once, and loses no byte."""

import statistics
import time

import pytest

from support.client import SCRIPT, request_bytes
from support.parallel import in_parallel
from support.setups import (
    HOSTS,
    LARGE_BODY,
    SAMPLE,
    SAMPLE_BLOCKING,
    SAMPLE_BLOCKING_MODULE,
    WAITS,
    pinned,
)

#: How long httpd waits for a client to answer its FIN.
LINGER_S = 2


def assert_no_linger(visit):
    """On a server with one worker, clients that ignore its FIN must not hold it."""
    visit()
    started = time.monotonic()
    for _ in range(5):
        visit()
    assert time.monotonic() - started < 5 * LINGER_S / 2


@pytest.mark.parametrize("setup", SAMPLE)
def test_the_close_is_silent_and_orderly(serve, setup):
    server = serve(setup, policy=pinned("100ms"), config='CustomLog access.log "%>s"')
    client = server.visit()
    client.wait_closed()
    assert client.saw_close_notify == setup.tls
    server.stop()
    assert (server.dir / "access.log").read_text() == "200\n"


@pytest.mark.parametrize("setup", SAMPLE)
def test_a_stray_crlf_draws_no_response(serve, setup):
    client = serve(
        setup, policy=pinned("1s"), keepalive_timeout=2, config="Timeout 2"
    ).visit()
    time.sleep(0.1)
    client.send(b"\r\n")
    time.sleep(0.1)
    assert client.request().status == 200
    client.send(b"\r\n")
    client.wait_closed()


@pytest.mark.parametrize("setup", SAMPLE_BLOCKING)
def test_a_timeout_frees_the_worker_at_once(serve, setup):
    assert_no_linger(serve(setup, policy=pinned("100ms"), workers=1).visit)


@pytest.mark.parametrize("setup", HOSTS)
def test_reclaiming_frees_the_worker_at_once(serve, setup):
    server = serve(setup, workers=1, minimum="50ms")

    def newcomer_s_wait():
        reader = server.visit()
        time.sleep(1.1)
        started = time.monotonic()
        server.visit().close()
        waited_s = time.monotonic() - started
        reader.wait_closed()
        assert reader.saw_close_notify == setup.tls
        return waited_s

    assert statistics.median(newcomer_s_wait() for _ in range(3)) < LINGER_S / 4


@pytest.mark.parametrize("setup", SAMPLE_BLOCKING_MODULE)
def test_an_announced_close_frees_the_worker_at_once(serve, setup):
    server = serve(setup, workers=1)

    def visit():
        client = server.connect(slow_reader=True)
        assert client.request(headers=SCRIPT).announces_close
        client.wait_closed()
        assert client.saw_close_notify == setup.tls

    assert_no_linger(visit)
    assert server.state()["closed_announced_total"] == 6


# Data that reaches a closed socket draws a reset, which discards the part of
# the response that is still on its way.
@pytest.mark.parametrize("delay_s", [0, 0.3], ids=["at_once", "later"])
@pytest.mark.parametrize("setup", SAMPLE_BLOCKING_MODULE)
def test_pipelining_after_an_announced_close_loses_nothing(serve, setup, delay_s):
    server = serve(setup, workers=1)
    client = server.connect(slow_reader=True)
    client.send(request_bytes("/large", SCRIPT))
    head = client.read_head()
    assert head.announces_close

    def other_work():
        """Makes the process look over the sockets that it still holds."""
        server.visit(SCRIPT).close()

    def pipeline():
        client.send(request_bytes(headers=SCRIPT))

    def take_turn(turn):
        time.sleep(turn * delay_s)
        (pipeline if turn % 2 else other_work)()

    # Side by side, since a client that waited out a linger before it sent more
    # would be reset by a stock server too.
    in_parallel(take_turn, range(3))
    time.sleep(LINGER_S + 0.5)
    other_work()

    assert client.read_body(head) == LARGE_BODY


@pytest.mark.parametrize("setup", SAMPLE_BLOCKING_MODULE)
def test_many_slow_readers_at_once_lose_nothing(serve, setup):
    server = serve(setup, workers=1)

    def download(_):
        client = server.connect(slow_reader=True)
        client.socket.settimeout(120)
        client.send(request_bytes("/large", SCRIPT))
        head = client.read_head()
        time.sleep(0.5)
        client.send(request_bytes(headers=SCRIPT))
        time.sleep(0.1)
        with client:
            return client.read_body(head) == LARGE_BODY

    # Half as many again as one thread keeps lingering.
    assert all(in_parallel(download, range(48)))


@pytest.mark.parametrize("setup", SAMPLE_BLOCKING_MODULE)
def test_a_child_that_exits_loses_nothing(serve, setup):
    server = serve(setup, workers=1, config="MaxConnectionsPerChild 1")
    client = server.connect(slow_reader=True)
    client.send(request_bytes("/large", SCRIPT))
    head = client.read_head()
    time.sleep(0.5)
    client.send(request_bytes(headers=SCRIPT))
    time.sleep(0.1)
    assert client.read_body(head) == LARGE_BODY


@pytest.mark.parametrize("setup", WAITS)
def test_a_download_is_given_its_timeout_once_it_has_arrived(serve, setup):
    client = serve(setup, policy=pinned("1s")).connect(slow_reader=True)
    client.send(request_bytes("/large"))
    time.sleep(1.5)
    assert client.read_response().body == LARGE_BODY
    time.sleep(0.2)
    assert client.request().status == 200
    client.wait_closed()


@pytest.mark.parametrize("setup", WAITS)
def test_a_post_that_races_the_close_runs_only_if_it_is_answered(serve, setup):
    config = 'CustomLog access.log "%m %q %>s"'
    server = serve(setup, policy=pinned("100ms"), workers=32, threads=32, config=config)
    body = b"x" * 5000

    def post_after(pause_us):
        with server.visit() as client:
            time.sleep(pause_us / 1e6)
            try:
                assert client.request(f"/echo?{pause_us}", body=body).body == body
            except ConnectionError:
                return None
            return f"POST ?{pause_us} 200"

    answered = []
    for offset_us in range(0, 500, 50):
        pauses = [
            offset_us,
            *range(96_000 + offset_us, 103_000, 500),
            200_000 + offset_us,
        ]
        answered += in_parallel(post_after, pauses)
    server.stop()

    log = (server.dir / "access.log").read_text().splitlines()
    assert None in answered
    ran = [line for line in log if line.startswith("POST")]
    assert sorted(ran) == sorted(filter(None, answered))
