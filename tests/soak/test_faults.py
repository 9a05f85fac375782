# SPDX-License-Identifier: Apache-2.0
"""Faults under the busy workload. Within 15 s its figures are back."""

import random
import statistics
import time
from pathlib import Path

import pytest

from bench.crowd import Crowd, site
from support import build, faults
from support.httpd import MPMS
from support.pressure import room_made
from support.process import reserve_port
from support.setups import GATEWAY, SAMPLE, Setup

WARM_UP_S, SAMPLE_S, RECOVERY_S = 7, 12, 15
ROUNDS = 8

# Two samples of a healthy server differ by less than this. Closing every
# connection costs 1.7 times, and reclaiming none far more.
TOLERANCE = 1.3


@pytest.fixture(scope="session")
def document_root():
    with site() as root:
        yield root


@pytest.fixture
def serve_busy(serve, document_root):
    def start(setup, **options):
        # event holds three connections a thread, and must be as short of room.
        workers = 16 if setup.mpm == "event" else 32
        options |= {"workers": workers, "keepalive_timeout": 5}
        return serve(setup, document_root=document_root, **options)

    return start


def assert_recovers(server, fault):
    """Compare the pages before fault(round) with those after the recovery."""
    url = server.url(tls=server.tls)
    with Crowd(url, users=75, warmup=0, duration=600, list_pages=True) as crowd:
        started = time.monotonic()
        time.sleep(WARM_UP_S + SAMPLE_S)
        for round_ in range(ROUNDS):
            time.sleep(1)
            fault(round_)
        time.sleep(RECOVERY_S)
        recovered_s = time.monotonic() - started
        made = room_made(server)
        # A little longer, for the sample's last pages to finish.
        time.sleep(SAMPLE_S + 2)
        crowd.stop()
        pages = crowd.result()["page_list"]

    before, after = (
        [ms for start_s, ms, _ in pages if from_s <= start_s < from_s + SAMPLE_S]
        for from_s in (WARM_UP_S, recovered_s)
    )
    median_ms = statistics.median(before), statistics.median(after)
    assert median_ms[1] < TOLERANCE * median_ms[0]
    assert len(after) > len(before) / TOLERANCE**2
    if server.setup.gateway:
        assert room_made(server) == 0
    else:
        assert room_made(server) > made


def killer(server):
    chance = random.Random(1)

    def kill_some(_):
        children = server.children()
        for victim in chance.sample(children, (len(children) + 3) // 4):
            faults.kill(victim)

    return kill_some


@pytest.mark.parametrize("setup", SAMPLE + GATEWAY)
def test_children_killed_at_random(serve_busy, setup):
    server = serve_busy(setup, logs=[faults.KILLED])
    assert_recovers(server, killer(server))


@pytest.mark.parametrize("setup", SAMPLE + GATEWAY)
def test_graceful_restarts(serve_busy, setup):
    server = serve_busy(setup)
    assert_recovers(server, lambda _: server.graceful())


@pytest.mark.parametrize("mpm", MPMS)
def test_graceful_restarts_with_other_settings_and_vhosts(serve_busy, mpm):
    server = serve_busy(Setup(mpm))
    original = server.config
    vhost = "<VirtualHost *:${PORT}>\nServerName %s\n%s\n</VirtualHost>\n"
    changes = [
        "AdaptiveKeepAlivePolicy knee window=10 start=50ms",
        vhost % ("a", "AdaptiveKeepAliveMin 2s"),
        "AdaptiveKeepAlive Off",
        "".join(vhost % (f"v{n}", "AdaptiveKeepAlive On") for n in range(100)),
        "AdaptiveKeepAliveProtect 127.0.0.0/8",
        vhost % ("a", "AdaptiveKeepAlive Observe"),
        "KeepAlive Off",
        "",
    ]

    def reconfigure(round_):
        server.config = f"{original}\n{changes[round_]}"
        server.graceful()

    assert_recovers(server, reconfigure)


@pytest.mark.parametrize("setup", SAMPLE + GATEWAY)
def test_children_that_retire(serve_busy, setup):
    server = serve_busy(setup)
    original = server.config

    def toggle(round_):
        if round_ in (0, ROUNDS - 1):
            server.config = original + ("" if round_ else "\nMaxConnectionsPerChild 2")
            server.graceful()

    assert_recovers(server, toggle)


@pytest.mark.parametrize("setup", SAMPLE)
def test_a_stepped_wall_clock(serve_busy, document_root, setup):
    (libfaketime,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    # In the document root, because the children must be able to read it.
    offset = document_root / f"offset-{setup.name}"

    def step_to(text):
        draft = offset.with_suffix(".new")
        draft.write_text(text)
        draft.chmod(0o644)
        draft.replace(offset)

    step_to("+0")
    env = {
        "LD_PRELOAD": str(libfaketime),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        # With this workaround, a wait on a monotonic condition returns at once.
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }
    server = serve_busy(setup, env=env)
    # It ends ahead of every earlier value, or event's own timers would stall.
    steps = ["+1h", "+1h", "-1d", "-1d", "+5", "-1h", "-1h", "+400d"]
    assert_recovers(server, lambda round_: step_to(steps[round_]))
    assert str(time.gmtime().tm_year) not in server.connect().request().headers["date"]


@pytest.mark.parametrize("setup", SAMPLE)
def test_no_descriptors_left(serve_busy, setup):
    # httpd's own complaints: it cannot accept, or cannot open the file.
    logs = ["Too many open files"]
    # glibc aborts a thread's exit if it cannot open this library then.
    server = serve_busy(setup, logs=logs, env={"LD_PRELOAD": "libgcc_s.so.1"})

    def starve(round_):
        with faults.descriptors_left(server, round_ % 2):
            time.sleep(0.5)

    assert_recovers(server, starve)


@pytest.mark.parametrize("setup", SAMPLE)
def test_kills_among_listener_buckets_on_ipv6(serve_busy, setup):
    with reserve_port() as holder:
        port = holder.getsockname()[1]
        server = serve_busy(
            setup,
            address="::1",
            config=f"ListenCoresBucketsRatio 1\nListen 127.0.0.1:{port}",
            logs=[faults.KILLED],
        )
        assert_recovers(server, killer(server))


@pytest.mark.parametrize("mpm", MPMS)
def test_restarts_with_module_and_shim_together(serve_busy, mpm):
    server = serve_busy(Setup(mpm, "both", tls=True))
    assert_recovers(server, lambda _: server.graceful())


@pytest.mark.parametrize("setup", SAMPLE)
def test_without_shared_memory_nothing_fails(serve_busy, setup):
    prefix = [str(build.built("tests/deny-memfd"))]
    server = serve_busy(setup, prefix=prefix, logs=["(?i)shared"])
    with Crowd(
        server.url(tls=setup.tls), users=20, ramp=2, warmup=0, duration=10
    ) as crowd:
        result = crowd.result()
    assert result["requests"] > 0
    assert result["failures"] == 0
