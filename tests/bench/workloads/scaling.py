# SPDX-License-Identifier: Apache-2.0
"""Whether the work per request, or per idle connection, grows with the pool."""

import contextlib
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import machine, wrk
from bench.contenders import contender
from bench.crowd import Crowd, site
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.settings import Settings
from bench.testbed import Testbed
from support.httpd import Httpd
from support.process import wait_for

_THREADS_BY_POOL = {32: 32, 5000: 100}
_SERVERS = ("stock", "auto", "shim")
_ROUNDS = 5
_IDLE_S = 2
# Slow enough that the smallest pool can serve them by reclaiming alone.
_NEWCOMERS, _NEWCOMERS_S = 120, 4
_ONE_REQUEST = {
    "objects": "1,1",
    "path": "/files/100.bin",
    "think": 3_600_000,
    "rtt": 0,
}


@dataclass(frozen=True)
class Cost:
    #: With half of the pool held by idle browsers.
    wakeups_per_s: float
    request_us: float
    #: With all of it held. Stock serves nobody then, so its pool stays half full.
    newcomer_us: float


def scaling(settings: Settings, progress: Progress) -> Report:
    costs = {pool: _measure(pool, settings, progress) for pool in _THREADS_BY_POOL}
    header = [
        "Server",
        "Workers",
        "Idle wake-ups/s",
        "CPU µs/request",
        "CPU µs/newcomer",
    ]
    rows = [
        [
            name,
            str(pool),
            f"{costs[pool][name].wakeups_per_s:.0f}",
            f"{costs[pool][name].request_us:.1f}",
            f"{costs[pool][name].newcomer_us:.0f}",
        ]
        for name in _SERVERS
        for pool in costs
    ]
    small, large = costs[min(costs)], costs[max(costs)]
    checks = [check for name in _SERVERS[1:] for check in _checks(name, small, large)]
    return Report([header, *rows], checks, data=costs)


def _checks(
    name: str, small: dict[str, Cost], large: dict[str, Cost]
) -> Iterator[Check]:
    extra = large[name].wakeups_per_s - large["stock"].wakeups_per_s
    idle = max(_THREADS_BY_POOL) / 2
    yield Check(
        f"{name}: extra wake-ups/s per idle connection", extra / idle, "≤", 0.05
    )

    # httpd's own work grows with its pool, so growth is taken relative to that.
    for field, limit in (("request_us", 1.15), ("newcomer_us", 1.5)):
        ours, stock = (
            getattr(large[server], field) / getattr(small[server], field)
            for server in (name, "stock")
        )
        what = f"{name}: growth in CPU/{field.removesuffix('_us')} over stock's"
        yield Check(what, ratio(ours, stock), "≤", limit)


def _measure(pool: int, settings: Settings, progress: Progress) -> dict[str, Cost]:
    with site() as docroot, contextlib.ExitStack() as stack:
        progress.show(f"starting {pool} workers")
        servers = {}
        for name in _SERVERS:
            servers[name] = stack.enter_context(_httpd(name, pool, settings, docroot))
            stack.enter_context(_idle_browsers(servers[name], pool // 2))
        # Each idle wait may look around once, when the learned timeout passes.
        time.sleep(_IDLE_S)

        progress.show(f"{pool} workers, half of them idle")
        wakeups = {name: _wakeups_per_s(server) for name, server in servers.items()}
        rounds = [
            {name: _request_us(server) for name, server in servers.items()}
            for _ in range(_ROUNDS)
        ]

        costs = {}
        for name, server in servers.items():
            progress.show(f"{pool} workers, newcomers to {name}")
            if name != "stock":
                stack.enter_context(_idle_browsers(server, pool - pool // 2))
            request_us = statistics.median(costs_us[name] for costs_us in rounds)
            costs[name] = Cost(wakeups[name], request_us, _newcomer_us(server))
        return costs


def _httpd(name: str, pool: int, settings: Settings, docroot: Path) -> Httpd:
    testbed = Testbed("worker", pool, _THREADS_BY_POOL[pool], tls=False, timeout="600s")
    return testbed.httpd(contender(name), settings, docroot)


@contextlib.contextmanager
def _idle_browsers(server: Httpd, count: int) -> Iterator[None]:
    load = {"users": count, "ramp": 0.9, "warmup": 0, "duration": 300}
    with Crowd(server.url(), **_ONE_REQUEST, **load) as crowd:
        wait_for(lambda: crowd.pages() == count, "the browsers to be served", 60)
        yield


def _usage(server: Httpd) -> tuple[float, int]:
    return machine.scheduling([server.pid, *server.children()])


def _wakeups_per_s(server: Httpd) -> float:
    started, before = time.monotonic(), _usage(server)[1]
    time.sleep(_IDLE_S)
    elapsed_s = time.monotonic() - started
    return (_usage(server)[1] - before) / elapsed_s


def _request_us(server: Httpd) -> float:
    before = _usage(server)[0]
    requests = wrk.one_second(server)
    return (_usage(server)[0] - before) / requests


def _newcomer_us(server: Httpd) -> float:
    before = _usage(server)[0]
    with Crowd(
        server.url(),
        **_ONE_REQUEST,
        users=_NEWCOMERS,
        closing="oracle" if server.host == "stock" else "lazy",
        ramp=_NEWCOMERS_S,
        warmup=0,
        duration=_NEWCOMERS_S + 0.2,
    ) as crowd:
        served = crowd.result()["requests"]
    return (_usage(server)[0] - before) / served if served else float("inf")
