# SPDX-License-Identifier: Apache-2.0
"""Tables and lists for the documentation that draw on several workloads.

Each is None while nothing that it needs has been measured.
"""

from collections.abc import Callable, Mapping, Sequence

from bench import headline, targets
from bench.contenders import Role
from bench.report import Report, check_row, markdown_table
from bench.run import Run
from bench.workloads import WORKLOADS

Reports = Mapping[str, Report]

_SHARING = ("crush", "real-site", "small-pool", "slow-tail", "rough", "ten-times")
_RECLAIMING = (
    "quiet",
    "busy",
    "overload",
    "crush",
    "far",
    "mixed",
    "debian-pool",
    "busy-link",
    "varied-busy",
    "varied-overload",
    "varied-crush",
)


def _runs(report: Report) -> targets.Runs:
    return {
        run["name"]: Run(**{**run, "role": Role(run["role"])}) for run in report.data
    }


def _first(runs: targets.Runs, names: str) -> Run | None:
    return next((runs[name] for name in names.split() if name in runs), None)


def _page_ms(run: Run | None) -> str:
    if not run:
        return ""
    return "starved" if run.starved else f"{run.page_ms():,.0f}"


def _table(header: Sequence[str], rows: list[list[str]]) -> str | None:
    return markdown_table([list(header), *rows]) if rows else None


def _headline(reports: Reports) -> str | None:
    report = reports.get("small-pool")
    return headline.table(_runs(report)) if report else None


def _summary(reports: Reports) -> str | None:
    if not reports:
        return None
    machines = "; ".join(sorted({report.machine for report in reports.values()}))
    checks = [check for report in reports.values() for check in report.checks]
    met = sum(check.met for check in checks)
    parts = [f"Measured on {machines}. {met} of {len(checks)} targets are met."]
    missed = [
        [f"`{name}`: {what}", value, limit]
        for name, report in reports.items()
        for what, value, limit, _ in map(check_row, report.missed)
    ]
    if table := _table(["Missed", "Measured", "Target"], missed):
        parts.append(table)
    remarks = [
        f"- In `{name}`, {remark}"
        for name, report in reports.items()
        for remark in report.findings + report.warnings
    ]
    if absent := [f"`{name}`" for name in WORKLOADS if name not in reports]:
        remarks.append(f"- Not measured: {', '.join(absent)}.")
    return "\n\n".join([*parts, "\n".join(remarks)]).rstrip()


def _sharing(reports: Reports) -> str | None:
    columns = {
        "Adaptive": "auto@8 auto",
        "Ample": "ample",
        "nginx": "nginx",
        "`KeepAlive Off`": "off",
        "Stock": "5s",
    }
    rows = []
    for name in (name + end for end in ("", "-link") for name in _SHARING):
        runs = _runs(reports[name]) if name in reports else {}
        if ours := _first(runs, columns["Adaptive"]):
            # A peer with another pool would be no fair comparison.
            alike = {
                other: run
                for other, run in runs.items()
                if run.role is not Role.PEER or run.workers == ours.workers
            }
            rows.append(
                [
                    f"`{name}`",
                    str(ours.workers),
                    *(_page_ms(_first(alike, names)) for names in columns.values()),
                    f"{ours.crowd['races_per_1000']:.1f}",
                ]
            )
    return _table(["Workload", "Workers", *columns, "Resends/1000"], rows)


def _reclaiming(reports: Reports) -> str | None:
    columns = {
        "Adaptive": "auto",
        "Share Off": "share-off",
        "Shim": "shim",
        "Oracle": "oracle",
        "Stock": "5s",
    }
    rows = []
    for name in filter(reports.__contains__, _RECLAIMING):
        runs = _runs(reports[name])
        best = targets.fastest(targets.peers(runs))
        rows.append(
            [
                f"`{name}`",
                *(_page_ms(runs.get(contender)) for contender in columns.values()),
                f"{_page_ms(best)} ({best.name})" if best and not best.starved else "",
            ]
        )
    return _table(["Workload", *columns, "Best peer"], rows)


OVERVIEWS: dict[str, Callable[[Reports], str | None]] = {
    "headline": _headline,
    "summary": _summary,
    "sharing": _sharing,
    "reclaiming": _reclaiming,
}
