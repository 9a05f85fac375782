# SPDX-License-Identifier: Apache-2.0
"""What a request costs the gateway when 10,000 wait, and when 100 do."""

import itertools
import string
from pathlib import Path

from bench import machine
from bench.contenders import contender
from bench.crowd import Crowd, php, site
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.settings import Settings
from bench.testbed import LOOPBACK_USERS, Testbed
from bench.workloads.queue import flood

_SHORT, _LONG = 100, 10_000
_ARRIVING_S, _MEASURED_S = 3, 4
# Without TLS, whose cost would hide the queue's. It serves about 1,800 a second.
_TESTBED = Testbed(workers=8, tls=False, php=True, timeout="60s")
# Letters, because the queue takes paths that differ only in digits for one class.
_PATHS = [
    php(f"page.php/{first}/{second}{third}", ms=4)
    for first, second, third in itertools.product(string.ascii_lowercase[:10], repeat=3)
]


def long_queue(settings: Settings, progress: Progress) -> Report:
    report = Report([["Gateway's CPU µs a request", f"{_SHORT} wait", f"{_LONG:,}"]])
    with site() as docroot:
        for name in settings.contenders or ("auto", "auto+4gw"):
            progress.show(name)
            (short_us, failed), (long_us, also_failed) = (
                _cost(name, waiting, settings, docroot) for waiting in (_SHORT, _LONG)
            )
            report.table.append([name, f"{short_us:.1f}", f"{long_us:.1f}"])
            what = f"{name}: CPU with {_LONG:,} waiting over {_SHORT}"
            report.checks.append(Check(what, ratio(long_us, short_us), "≤", 2))
            what = f"{name}: failed requests"
            report.conditions.append(Check(what, failed + also_failed, "≤", 0))
    return report


def _cost(
    name: str, waiting: int, settings: Settings, docroot: Path
) -> tuple[float, int]:
    """The CPU time of a request in µs, and how many failed."""
    users = waiting + _TESTBED.workers
    load = flood(
        users,
        "/",
        0,
        page_path=" ".join(_PATHS),
        surge_ramp=_ARRIVING_S - 1,
        closing="lazy",
        rtt=0,
        source=LOOPBACK_USERS,
        addresses=users,
    )
    with (
        _TESTBED.httpd(contender(name), settings, docroot) as server,
        Crowd(server.url(), **load) as crowd,
    ):
        gateways = server.gateways()
        crowd.await_second(_ARRIVING_S)
        before_us, pages = machine.cpu_us(gateways), crowd.pages()
        crowd.await_second(_ARRIVING_S + _MEASURED_S)
        spent_us = machine.cpu_us(gateways) - before_us
        return spent_us / (crowd.pages() - pages), crowd.failures()
