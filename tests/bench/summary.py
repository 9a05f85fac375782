# SPDX-License-Identifier: Apache-2.0
"""Turns the runs of one workload into a report."""

from collections.abc import Sequence

from bench.crowd import Json
from bench.report import Report
from bench.run import Run
from bench.targets import Runs, Target


def summarise(
    runs: Runs, targets: Sequence[Target], conditions: Sequence[Target]
) -> Report:
    header = ["Server", "Requests/s", "Page ms", "Mean", "p95", "Served", "Connections"]
    header += ["Resent", "Failed", "Peak MiB", "Machine CPU"]
    return Report(
        [header, *map(_row, runs.values())],
        checks=[check for target in targets for check in target(runs)],
        conditions=[check for target in conditions for check in target(runs)],
        data=list(runs.values()),
    )


def page_time(run: Run) -> str:
    """The median in ms, where it means something."""
    if "unfinished_share" in (run.crowd["page_ms"] or {}):
        return median_ms(run.crowd["page_ms"])
    return "starved" if run.starved else f"{run.page_ms():,.0f}"


def median_ms(times: Json | None) -> str:
    """Of the pages begun in some span. With > if most of them never ended."""
    if not times:
        return ""
    return f"{'>' * (times['unfinished_share'] >= 0.5)}{times['median']:,.0f}"


def _row(run: Run) -> list[str]:
    return [
        run.name,
        f"{run.rate:.0f}",
        f"({run.page_ms():.0f})" if run.starved else f"{run.page_ms():.0f}",
        f"{run.page_ms('mean'):.0f}",
        f"{run.page_ms('p95'):.0f}",
        f"{run.crowd['served_share']:.0%}",
        str(run.crowd["connections"]),
        str(run.crowd["races"]),
        str(run.crowd["failures"]),
        f"{run.peak_mib:.0f}" if run.memory else "",
        f"{run.machine_cpu:.0%}",
    ]
