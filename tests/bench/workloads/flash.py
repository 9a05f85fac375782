# SPDX-License-Identifier: Apache-2.0
"""A flash crowd: quiet, then overload, then quiet again."""

import statistics

from bench import targets
from bench.contenders import Role
from bench.progress import Progress
from bench.report import Chart, Check, Report, ratio
from bench.run import Run
from bench.scenario import Scenario
from bench.settings import Settings

_START_S, _END_S, _TOTAL_S = 10, 30, 45
_GRACE_S = 2
_STEP_S = 2

_ONSET = (_START_S + _GRACE_S, _START_S + _GRACE_S + 4)
_SURGE = (_START_S + _GRACE_S, _END_S)
_PHASES = {
    "Before": (0, _START_S),
    "First 2 s": (_START_S, _START_S + _GRACE_S),
    "2 to 6 s": _ONSET,
    "2 s to the end": _SURGE,
    "After": (_END_S + _GRACE_S, _TOTAL_S - 3),
}

_SCENARIO = Scenario(
    ["auto share-off 5s off oracle"],
    {
        "users": 20,
        "surge_users": 130,
        "surge": f"{_START_S},{_END_S}",
        "warmup": 0,
        "duration": _TOTAL_S,
        "list_pages": True,
    },
)


def flash(settings: Settings, progress: Progress) -> Report:
    runs = _SCENARIO.run(settings, progress)
    report = _SCENARIO.report(runs)
    report.table = [
        ["Server", *_PHASES],
        *(
            [name, *(f"{_page_ms(run, *span):.0f}" for span in _PHASES.values())]
            for name, run in runs.items()
        ),
    ]
    report.checks = _checks(runs)
    report.chart = Chart(
        "lines",
        "Median page time by when the page was begun, ms",
        {name: _timeline(run) for name, run in runs.items()},
        highlight=[run.name for run in runs.values() if run.role is Role.ADAPTIVE],
    )
    for run in runs.values():
        del run.crowd["page_list"]
    return report


def _page_ms(run: Run, from_s: float, to_s: float) -> float:
    """The median of the pages begun in a span. Unfinished ones count as they stand."""
    times = [
        ms for start_s, ms, _ in run.crowd["page_list"] if from_s <= start_s < to_s
    ]
    return float(statistics.median(times)) if times else float("inf")


def _timeline(run: Run) -> list[tuple[float, float]]:
    points = (
        (start + _STEP_S / 2, _page_ms(run, start, start + _STEP_S))
        for start in range(0, _TOTAL_S - 2 * _STEP_S, _STEP_S)
    )
    return [point for point in points if point[1] < float("inf")]


def _checks(runs: targets.Runs) -> list[Check]:
    return [
        Check(
            f"{name}: page time over oracle, {phase}",
            ratio(*(_page_ms(runs[who], *_PHASES[phase]) for who in (name, "oracle"))),
            "≤",
            1.25,
        )
        for name in ("auto", "share-off")
        if name in runs and "oracle" in runs
        for phase in ("2 to 6 s", "2 s to the end")
    ]
