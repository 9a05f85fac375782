# SPDX-License-Identifier: Apache-2.0
"""What the module and the shim cost a server whose only limit is its CPU."""

import dataclasses
import statistics
from dataclasses import dataclass
from pathlib import Path

from bench import wrk
from bench.contenders import contender
from bench.crowd import publish, site
from bench.progress import Progress
from bench.report import Check, Report
from bench.settings import Settings
from bench.testbed import Testbed
from support.client import CHROME

# Where a process happens to lie in memory is worth a few percent, so each round
# starts its servers afresh.
_ROUNDS = 5
_ROUND_S = 1.4
_NOISE_LIMIT = 0.03

_SMALL, _LARGE = 102, 900_000
# A turn is shorter than the shortest timeout, so that the waiting server does
# nothing. With large files it must be long beside what the sockets buffer.
_TURN_S = {_SMALL: 0.02, _LARGE: 0.1}
_HEADERS = [f"{name}: {value}" for name, value in CHROME.items()]


@dataclass(frozen=True)
class Case:
    """A contender beside stock on the same MPM."""

    name: str
    target: float | None
    size: int = _SMALL
    tls: bool = False
    mpm: str = "prefork"


_CASES = {
    "gateway, 102 bytes": Case("auto", 0.9),
    "gateway, 102 bytes, TLS": Case("auto", 0.8, tls=True),
    "gateway, 900 kB": Case("auto", 0.9, _LARGE),
    "gateway, 900 kB, TLS": Case("auto", 1, _LARGE, tls=True),
    "direct on prefork": Case("share-off", 0.96),
    "worker": Case("auto", 0.96, mpm="worker"),
    "event": Case("auto", 0.96, mpm="event"),
    "shim": Case("shim", 0.96),
    "stock again": Case("stock", None),
}


def throughput(settings: Settings, progress: Progress) -> Report:
    cases = {
        label: case
        for label, case in _CASES.items()
        if not settings.contenders or case.name in settings.contenders
    }
    rounds: dict[str, list[tuple[list[float], int]]] = {label: [] for label in cases}
    with site() as docroot:
        for size in _TURN_S:
            publish(docroot / f"{size}.bin", bytes(size))
        for number in range(int(settings.load.get("rounds", _ROUNDS))):
            progress.show(f"round {number + 1}")
            for label, case in cases.items():
                rounds[label].append(_round(case, settings, docroot))

    report = Report([["Case", "Requests/s", "Over stock", "Target"]], data=rounds)
    for label, results in rounds.items():
        rate = statistics.median(ours for (ours, _), _ in results)
        share = statistics.median(ours / stock for (ours, stock), _ in results)
        failures = sum(count for _, count in results)
        target = cases[label].target
        report.table.append([label, f"{rate:,.0f}", f"{share:.2f}", str(target or "")])
        report.conditions.append(Check(f"{label}: failed requests", failures, "≤", 0))
        if target:
            report.checks.append(Check(f"{label}: over stock", share, "≥", target))
        elif abs(share - 1) > _NOISE_LIMIT:
            report.warnings.append(f"two stock servers differ by {abs(share - 1):.0%}.")
    return report


def _round(case: Case, settings: Settings, docroot: Path) -> tuple[list[float], int]:
    testbed = Testbed(case.mpm, settings.workers or 32, tls=case.tls)
    # wrk is on this host, and as a protected peer would take a shorter path.
    settings = dataclasses.replace(
        settings,
        config=f"AdaptiveKeepAliveProtect none\n{settings.config}",
        env={"AKA_PROTECT": "none", **settings.env},
    )
    with (
        testbed.httpd(contender(case.name), settings, docroot) as ours,
        testbed.httpd(contender("stock"), settings, docroot) as stock,
    ):
        urls = [each.url(f"/{case.size}.bin", tls=case.tls) for each in (ours, stock)]
        seconds = settings.seconds("duration", _ROUND_S)
        return wrk.in_turns(urls, seconds, _TURN_S[case.size], _HEADERS)
