"""Sugiki and Kono's experiment: the knee policy beside a sweep of fixed timeouts."""

from collections.abc import Iterator

from bench.progress import Progress
from bench.report import Chart, Check, Report, ratio
from bench.scenario import Scenario
from bench.settings import Settings
from bench.targets import Runs, no_failures, versus, versus_best_peer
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
    ["knee 15s", "knee-shim 2s", "knee-from-50ms 1s", "800ms 400ms", "600ms 200ms"],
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

# Each server and its crowd need a core between them, so most run alone.
LARGE_FILES = Scenario(
    ["knee", "knee-shim", "auto", "15s 2s", "1s", "800ms", "600ms", "400ms", "200ms"],
    {"users": 1200, "sizes": "1,14,50,35", "read_rate": 10, **_LOAD},
    [versus_best_peer(name, "page time", "≤", 1.1) for name in ("knee", "knee-shim")],
    _TESTBED,
    conditions=no_failures,
)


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
