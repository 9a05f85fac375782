# SPDX-License-Identifier: Apache-2.0
"""Sugiki and Kono's experiment: the knee policy beside a sweep of fixed timeouts."""

from collections.abc import Iterator

from bench.progress import Progress
from bench.report import Chart, Check, Report, ratio
from bench.scenario import Scenario
from bench.settings import Settings
from bench.targets import Runs, fastest, no_failures, peers, versus, versus_best_peer
from bench.testbed import Testbed

_LOAD = {
    "closing": "prompt",
    "think": "pareto:1000,1.5,60000",
    "warmup": 25,
    "duration": 15,
}
_TESTBED = Testbed(workers=512, tls=False, timeout="15s")


def _same_neighbourhood(runs: Runs) -> Iterator[Check]:
    if "knee" in runs and "knee-from-50ms" in runs:
        low, high = sorted(
            runs[name].timeouts_ms[-1] for name in ("knee", "knee-from-50ms")
        )
        yield Check(
            "knee: longer final timeout over shorter", ratio(high, low), "≤", 1.5
        )


_SMALL_FILES = Scenario(
    ["knee knee-shim 15s", "knee-from-50ms 400ms"],
    {"users": 1200, **_LOAD},
    [
        versus("knee", "throughput", "≥", 1.868, "15s"),
        versus_best_peer("knee", "throughput", "≥", 0.95),
        versus("knee-shim", "throughput", "≥", 1.868, "15s"),
        versus_best_peer("knee-shim", "throughput", "≥", 0.95),
        versus_best_peer("knee-from-50ms", "throughput", "≥", 0.95),
        _same_neighbourhood,
    ],
    _TESTBED,
    conditions=no_failures,
)

_LARGE_FILES = Scenario(
    ["knee 15s", "200ms", "auto"],
    {"users": 1200, "sizes": "1,14,50,35", "read_rate": 10, **_LOAD},
    testbed=_TESTBED,
    conditions=no_failures,
)


def large_files(settings: Settings, progress: Progress) -> Report:
    runs = _LARGE_FILES.run(settings, progress)
    report = _LARGE_FILES.report(runs)
    if "knee" in runs and (best := fastest(peers(runs))):
        slower = runs["knee"].page_ms() / best.page_ms()
        report.findings.append(
            f"with large files, a page takes {slower:.2f}"
            f" times as long under `knee` as with a fixed {best.name}."
        )
    return report


def small_files(settings: Settings, progress: Progress) -> Report:
    runs = _SMALL_FILES.run(settings, progress)
    report = _SMALL_FILES.report(runs)
    series = {
        name: [(float(second), ms) for second, ms in enumerate(run.timeouts_ms, 1)]
        for name, run in runs.items()
        if run.timeouts_ms
    }
    if series:
        report.chart = Chart(
            "lines", "The timeout that knee applies, ms", series, ["knee"]
        )
    return report
