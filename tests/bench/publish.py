"""Copies the latest results into docs/, and rewrites the tables made from them.

In the README and the pages under docs/, whatever stands between
`<!-- bench:NAME -->` and `<!-- /bench -->` is replaced. NAME is a workload,
`headline` or `verdict`. A workload that was not run keeps its last result.
"""

import re
import shutil
from collections.abc import Mapping

from bench import plot, targets
from bench.contenders import Role
from bench.report import Report, markdown_table
from bench.run import Run
from bench.workloads import WORKLOADS
from support import build

_RESULTS = build.BUILD / "bench"
_DOCS = build.ROOT / "docs"
_PUBLISHED = _DOCS / "benchmarks"
_SECTION = re.compile(r"(<!-- bench:([\w-]+) -->\n).*?(<!-- /bench -->)", re.DOTALL)
_HEADLINE = ("quiet", "busy", "overload", "crush")
_UNMEASURED = "Not measured."


def _cell(run: Run) -> str:
    return f"{run.rate:.0f} / " + ("starved" if run.starved else f"{run.page_ms():.0f}")


def _headline(reports: Mapping[str, Report]) -> str:
    rows = [["Users", "`KeepAliveTimeout 5`", "Best peer", "Adaptive", "Oracle"]]
    for name in filter(reports.__contains__, _HEADLINE):
        runs = {
            run["name"]: Run(**{**run, "role": Role(run["role"])})
            for run in reports[name].data
        }
        if best := targets.fastest(targets.peers(runs)):
            rows.append(
                [
                    f"{best.crowd['users']} ({name})",
                    _cell(runs["5s"]),
                    f"{_cell(best)} ({best.name})",
                    _cell(runs["auto"]),
                    _cell(runs["oracle"]),
                ]
            )
    return markdown_table(rows) if rows[1:] else _UNMEASURED


def _verdict(reports: Mapping[str, Report]) -> str:
    if not reports:
        return _UNMEASURED
    machines = "; ".join(sorted({report.machine for report in reports.values()}))
    checks = [check for report in reports.values() for check in report.checks]
    met = sum(check.met for check in checks)
    lines = [f"Measured on {machines}.", f"{met} of {len(checks)} targets are met."]
    if absent := [f"`{name}`" for name in WORKLOADS if name not in reports]:
        lines.append(f"Not measured: {', '.join(absent)}.")
    missed = [
        f"- Missed in `{name}`: {check.what}"
        for name, report in reports.items()
        for check in report.missed
    ]
    return "\n".join([*lines, "", *missed]).rstrip()


def main() -> None:
    _PUBLISHED.mkdir(exist_ok=True)
    reports = {}
    for name in WORKLOADS:
        fresh, kept = _RESULTS / f"{name}.json", _PUBLISHED / f"{name}.json"
        if fresh.exists():
            shutil.copy(fresh, kept)
        if kept.exists():
            reports[name] = Report.load(kept)
        else:
            print(f"{name} has not been measured")

    sections = dict.fromkeys(WORKLOADS, _UNMEASURED)
    sections |= {name: report.markdown() for name, report in reports.items()}
    sections |= {"headline": _headline(reports), "verdict": _verdict(reports)}

    for page in (build.ROOT / "README.md", *_DOCS.glob("*.md")):
        old = page.read_text(encoding="utf-8") if page.exists() else ""
        new = _SECTION.sub(
            lambda part: f"{part[1]}\n{sections[part[2]]}\n\n{part[3]}", old
        )
        if new != old:
            page.write_text(new, encoding="utf-8")
            print(f"updated {page.relative_to(build.ROOT)}")
        # Only the plots that a page shows.
        for name in re.findall(r"benchmarks/([\w-]+)\.svg", new):
            if name in reports and (chart := reports[name].chart):
                plot.save(chart, _PUBLISHED / f"{name}.svg")


if __name__ == "__main__":
    main()
