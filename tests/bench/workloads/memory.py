# SPDX-License-Identifier: Apache-2.0
"""PHP pages that need more memory, on Debian's pool, than the server should take."""

import dataclasses
import statistics
from collections.abc import Iterator

from bench.crowd import php_page, site
from bench.progress import Progress
from bench.report import Chart, Check, Report, ratio
from bench.run import Run, Sample
from bench.scenario import Scenario
from bench.settings import Settings
from bench.targets import NOISE, Runs, Target, all_served, no_failures, peers, versus
from bench.testbed import Testbed

_POOL = Testbed(workers=150, on_demand=True, php=True)
_BEHIND_PROXY = dataclasses.replace(_POOL, tls=False, balancer="safe")
_SMALL_MIB, _LARGE_MIB = 350, 700
_SMALL, _LARGE = f"auto-{_SMALL_MIB}M", f"auto-{_LARGE_MIB}M"
_OVERSHOOT = 1.1
_ONE_REQUEST = {"objects": "1,1", "rtt": 0, "ramp": 0, "warmup": 0}


def _peak(name: str, budget_mib: int, limit: float) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        if name in runs:
            share = runs[name].peak_mib / budget_mib
            yield Check(f"{name}: peak memory over the budget", share, "≤", limit)

    return target


STEADY = Scenario(
    [f"{_SMALL} off 5s", "auto memory-off"],
    {"users": 75, "connections": 6, "page_path": php_page(ms=80, mb=16), "warmup": 15},
    [
        _peak(_SMALL, _SMALL_MIB, _OVERSHOOT),
        versus("off", "page time", "≥", 1.3, _SMALL),
        # With memory to spare, the default must hold nothing back.
        versus("auto", "page time", "≤", 1 + NOISE, "memory-off"),
        versus("auto", "throughput", "≥", 1 - NOISE, "memory-off"),
    ],
    _POOL,
    conditions=all_served,
    plotted="peak MiB",
    columns=["peak MiB"],
)


def _burst_targets(runs: Runs) -> Iterator[Check]:
    if ours := runs.get(_LARGE):
        unanswered = ours.crowd["users"] - ours.crowd["pages"]
        yield Check(f"{_LARGE}: requests unanswered", unanswered, "≤", 0)
    if ours and peers(runs):
        best = max(
            (run.rate for run in peers(runs) if run.peak_mib <= _LARGE_MIB), default=0
        )
        what = f"{_LARGE}: throughput over the best fixed pool that fits"
        yield Check(what, ratio(ours.rate, best), "≥", 0.8)


# The fixed pools have KeepAlive Off, or the proxy's idle connections would fill them.
BURST = Scenario(
    [_LARGE, "off@10", "off@11", "off@12"],
    {
        **_ONE_REQUEST,
        "users": 120,
        "pages": 1,
        "path": php_page(ms=500, mb=60),
        "duration": 60,
    },
    [_peak(_LARGE, _LARGE_MIB, 1.15), _burst_targets],
    _BEHIND_PROXY,
    conditions=no_failures,
    plotted="peak MiB",
    columns=["peak MiB"],
)

_GROW_S, _SHRINK_S, _WINDOW_S = 15, 25, 5
_RECOVERED_S = _SHRINK_S + 15
_PHASES = {
    "Before": _GROW_S - _WINDOW_S,
    "As pages grow": _GROW_S,
    "5 s later": _GROW_S + _WINDOW_S,
    "15 s after they shrink": _RECOVERED_S,
}
# More clients than fit at either size, so that the rate shows how many are let in.
_GROWTH = Scenario(
    [_LARGE],
    {
        **_ONE_REQUEST,
        "users": 60,
        "think": 0,
        "path": php_page(ms=500, mb=16, grown_mb=60),
        "duration": _RECOVERED_S + _WINDOW_S + 0.5,
    },
    testbed=_BEHIND_PROXY,
    columns=["peak MiB"],
)


def growth(settings: Settings, progress: Progress) -> Report:
    name = settings.contenders[0] if settings.contenders else _LARGE
    rates: list[float] = []
    with site() as docroot:

        def watch(samples: list[Sample]) -> None:
            rates[:] = [second["requests_per_s"] for second in samples[0].progress]
            if _GROW_S <= len(rates) < _SHRINK_S:
                (docroot / "grown").touch()
            else:
                (docroot / "grown").unlink(missing_ok=True)
            progress.watch(samples)

        (run,) = _GROWTH.run_batch([name], settings, docroot, watch)
    return _growth_report(run, rates)


def _growth_report(run: Run, rates: list[float]) -> Report:
    def rate(start_s: int) -> float:
        return statistics.mean(rates[start_s : start_s + _WINDOW_S] or [0])

    def peak_mib(start_s: int) -> float:
        return max(
            (mib for s, mib in run.memory if 0 <= s - start_s < _WINDOW_S), default=0
        )

    regained = ratio(rate(_RECOVERED_S), rate(_PHASES["Before"]))
    return Report(
        [
            ["Five seconds", "Requests/s", "Peak MiB"],
            *(
                [phase, f"{rate(s):.0f}", f"{peak_mib(s):.0f}"]
                for phase, s in _PHASES.items()
            ),
        ],
        [
            Check(
                f"{run.name}: seconds until back within the budget",
                _seconds_over(run),
                "≤",
                5,
            ),
            Check(
                f"{run.name}: throughput 15 s after, over that before",
                regained,
                "≥",
                0.95,
            ),
        ],
        list(all_served({run.name: run})),
        Chart(
            "lines", "The children's memory, MiB", {run.name: run.memory}, [run.name]
        ),
        data=[run],
    )


def _seconds_over(run: Run) -> float | None:
    """From when pages grow until memory is within the budget, and stays near it."""
    since = [(s - _GROW_S, mib) for s, mib in run.memory if s >= _GROW_S]
    last_s = max((s for s, mib in since if mib > _OVERSHOOT * _LARGE_MIB), default=0)
    return next((s for s, mib in since if s >= last_s and mib <= _LARGE_MIB), None)
