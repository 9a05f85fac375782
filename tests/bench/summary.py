# SPDX-License-Identifier: Apache-2.0
"""Turns the runs of one workload into a report."""

from collections.abc import Sequence

from bench.contenders import Role
from bench.report import Chart, Report
from bench.run import Run
from bench.targets import CPU_LIMIT, MEASURES, Runs, Target, unstarved


def summarise(
    runs: Runs,
    targets: Sequence[Target],
    conditions: Target | None,
    plotted: str,
    columns: Sequence[str] = (),
) -> Report:
    return Report(
        _table(runs, columns),
        checks=[check for target in targets for check in target(runs)],
        conditions=[
            *(conditions(runs) if conditions else ()),
            *unstarved(runs, "ample"),
        ],
        chart=_bars(runs, plotted),
        warnings=_cpu_warnings(runs),
        data=list(runs.values()),
    )


def _cpu_warnings(runs: Runs) -> list[str]:
    names = [run.name for run in runs.values() if run.machine_cpu > CPU_LIMIT]
    if not names:
        return []
    return [
        f"the CPUs were over {CPU_LIMIT:.0%} busy while measuring {', '.join(names)}."
    ]


def _table(runs: Runs, columns: Sequence[str]) -> list[list[str]]:
    header = ["Server", "Requests/s", "Page ms", "Mean", "p95", "Served", "Connections"]
    header += [
        "Resends/1000",
        "Failed",
        *(name[0].upper() + name[1:] for name in columns),
    ]
    rows = [
        [*_row(run), *(f"{MEASURES[name](run):.0f}" for name in columns)]
        for run in runs.values()
    ]
    return [header, *rows]


def _row(run: Run) -> list[str]:
    return [
        run.name,
        f"{run.rate:.0f}",
        f"({run.page_ms():.0f})" if run.starved else f"{run.page_ms():.0f}",
        f"{run.page_ms('mean'):.0f}",
        f"{run.page_ms('p95'):.0f}",
        f"{run.crowd['served_share']:.0%}",
        str(run.crowd["connections"]),
        f"{run.crowd['races_per_1000']:.1f}",
        str(run.crowd["failures"]),
    ]


def _bars(runs: Runs, measure: str) -> Chart:
    titles = {
        "page time": "Median page time, ms (less is better)",
        "p95 page time": "95th-percentile page time, ms (less is better)",
        "throughput": "Requests a second (more is better)",
        "connections": "Connections opened (fewer is better)",
        "peak MiB": "The children's peak memory, MiB (less is better)",
    }
    starved = {run.name for run in runs.values() if run.starved and "page" in measure}
    return Chart(
        "bars",
        titles[measure],
        {
            name: [(0, 0 if name in starved else MEASURES[measure](run))]
            for name, run in runs.items()
        },
        highlight=[run.name for run in runs.values() if run.role is Role.ADAPTIVE],
        remarks=dict.fromkeys(sorted(starved), "starves its users"),
    )
