# SPDX-License-Identifier: Apache-2.0
"""Tables and lists for the documentation that draw on several workloads.

Each is None while nothing that it needs has been measured.
"""

import re
from collections.abc import Callable, Mapping, Sequence

from bench.contenders import AUTO_VARIANTS, Role
from bench.report import Check, Report, check_row, markdown_table
from bench.run import Run
from bench.summary import median_ms, page_time
from bench.targets import Runs
from bench.workloads import WORKLOADS, other_servers, queue

Reports = Mapping[str, Report]
Cell = Callable[[Run], str]

_BESIDE = {"Adaptive": "auto", "Stock": "stock", "nginx": "nginx", "event": "event"}


def _runs(reports: Reports, name: str) -> Runs:
    return {
        run["name"]: Run(**{**run, "role": Role(run["role"])})
        for run in (reports[name].data if name in reports else ())
    }


def _cells(runs: Runs, names: Sequence[str], cell: Cell = page_time) -> list[str]:
    return [cell(runs[name]) if name in runs else "" for name in names]


def _rate(run: Run) -> str:
    return f"{run.rate:,.0f}"


def _mib(run: Run) -> str:
    return f"{run.peak_mib:,.0f}"


def _table(
    reports: Reports,
    header: Sequence[str],
    workloads: str,
    cells: Callable[[str, Runs], list[str]],
) -> str | None:
    rows = [
        [f"`{name}`: {WORKLOADS[name].summary}", *cells(name, _runs(reports, name))]
        for name in workloads.split()
        if name in reports
    ]
    return markdown_table([list(header), *rows]) if rows else None


def _beside(
    title: str, workloads: str, cell: Cell = page_time, **more: str
) -> Callable[[Reports], str | None]:
    columns = {**_BESIDE, **more}
    return lambda reports: _table(
        reports,
        [title, *columns],
        workloads,
        lambda _, runs: _cells(runs, list(columns.values()), cell),
    )


def _joined(workloads: str) -> Callable[[Reports], str | None]:
    """The tables of workloads that have the same columns, as one."""

    def overview(reports: Reports) -> str | None:
        tables = [reports[name].table for name in workloads.split() if name in reports]
        rows = [row for table in tables for row in table[1:]]
        return markdown_table([tables[0][0], *rows]) if tables else None

    return overview


def _page(run: Run) -> str:
    return "starved" if (ms := page_time(run)) == "starved" else f"{ms} ms"


def _peak(run: Run) -> str:
    return f"{_mib(run)} MiB"


def _rows(
    reports: Reports, names: Sequence[str], *measures: tuple[str, str, Cell]
) -> list[list[str]]:
    """A row for each label, workload and cell."""
    return [
        [label, *_cells(_runs(reports, workload), names, cell)]
        for label, workload, cell in measures
        if workload in reports
    ]


def _headline(reports: Reports) -> str | None:
    names = ["stock", "auto+h2", "nginx"]
    rows = []
    if "pages" in reports:
        header, *loads = reports["pages"].table
        rows += [
            [label, *(f"{row[header.index(name)]} ms" for name in names)]
            for label, row in zip(("A cold page", "A click"), loads, strict=False)
        ]
    rows += _rows(
        reports,
        ["stock", "auto", "nginx"],
        ("A page among 75 users", "debian-pool", _page),
        ("Peak memory for them", "debian-pool", _peak),
    )
    rows += _rows(reports, names, ("A page during the crawl", "crawl", _page))
    header = ["", "Stock", "Adaptive", "nginx with php-fpm"]
    return markdown_table([header, *rows]) if rows else None


def _debian(reports: Reports) -> str | None:
    rows = _rows(
        reports,
        ["auto", "stock", "off", "nginx"],
        ("`debian-pool`: a page", "debian-pool", _page),
        ("`debian-pool`: peak memory", "debian-pool", _peak),
        ("`debian-flood`: a page", "debian-flood", _page),
    )
    header = ["", "Adaptive", "Stock", "`KeepAlive Off`", "nginx"]
    return markdown_table([header, *rows]) if rows else None


def _real_urls(reports: Reports) -> str | None:
    names = [*AUTO_VARIANTS.split(), "stock", "nginx", "event"]
    return _table(
        reports,
        ["Page ms", "Quiet", *names],
        "shop wiki tenant cart scraped small-fpm",
        lambda _, runs: [
            median_ms(runs["auto"].crowd["quiet_ms"]),
            *_cells(runs, names),
        ],
    )


def _miss(check: Check) -> str:
    what, value, *_ = check_row(check)
    return f"{what.removeprefix('auto: ')} {value} ({check.relation}{check.limit:g})"


def _summary(reports: Reports) -> str | None:
    if not reports:
        return None
    machines = "; ".join(sorted({report.machine for report in reports.values()}))
    checks = [check for report in reports.values() for check in report.checks]
    met = sum(check.met for check in checks)
    verdict = f"Measured on {machines}. {met} of {len(checks)} targets are met."
    remarks = [
        f"- **`{name}`**: {'; '.join(map(_miss, report.missed))}."
        for name, report in reports.items()
        if report.missed
    ]
    remarks += [
        f"- In `{name}`, {remark}"
        for name, report in reports.items()
        for remark in report.findings + report.warnings
    ]
    newest = max(report.version for report in reports.values())
    if older := [f"`{name}`" for name, r in reports.items() if r.version != newest]:
        remarks.append(f"- Measured on a release before {newest}: {', '.join(older)}.")
    if absent := [f"`{name}`" for name in WORKLOADS if name not in reports]:
        remarks.append(f"- Not measured: {', '.join(absent)}.")
    return "\n".join([verdict, "", *remarks]).rstrip()


def _gateway(reports: Reports) -> str | None:
    def cells(name: str, runs: Runs) -> list[str]:
        link = _runs(reports, f"{name}-link")
        listens = _cells(runs, ["auto-2-listens", "auto", "auto-1-listen"])
        return [
            "/".join(filter(None, listens)),
            *_cells(runs, ["ample", "nginx", "event", "stock"]),
            "/".join(map(page_time, link.values())),
        ]

    return _table(
        reports,
        ["Page ms", "Adaptive", "Ample", "nginx", "event", "Stock", "Link"],
        "debian-pool safari chrome rough behind-nginx behind-haproxy ten-times",
        cells,
    )


def _cpu_flood(reports: Reports) -> str | None:
    runs = _runs(reports, "cpu-flood")
    names = ["auto", queue.best_fixed_pool(runs) or "", "stock", "nginx"]
    rows = [
        ["`cpu-flood`", "Adaptive", f"Best ({names[1]})", "Stock", "nginx"],
        ["Requests/s", *_cells(runs, names, lambda run: f"{run.rate:.1f}")],
        ["Peak MiB", *_cells(runs, names, _mib)],
    ]
    return markdown_table(rows) if runs else None


def _memory(reports: Reports) -> str | None:
    def cells(_: str, runs: Runs) -> list[str]:
        ours = next(iter(runs))
        return [
            ours.partition("-")[2] or "auto",
            "/".join(map(_mib, runs.values())),
            "/".join(f"{run.page_ms():,.0f}" for run in runs.values()),
        ]

    names = " ".join(name for name in WORKLOADS if name.startswith("memory-"))
    header = ["Adaptive/stock", "Budget", "Peak MiB", "Page ms"]
    return _table(reports, header, names, cells)


def _direct(reports: Reports) -> str | None:
    columns = {
        "prefork": "share-off",
        "worker": "auto-worker",
        "Shim": "shim",
        "event": "auto",
    }

    def cells(_: str, runs: Runs) -> list[str]:
        pairs = (
            _cells(runs, [n for n in runs if re.fullmatch(rf"{own}(-[\d.]+)?", n)])
            for own in columns.values()
        )
        return [
            *("/".join(filter(None, pair)) for pair in pairs),
            *_cells(runs, ["oracle", "stock"]),
        ]

    header = ["Page ms, this release/the one before", *columns, "Oracle", "Stock"]
    return _table(reports, header, "busy mixed overload event", cells)


def _gains(reports: Reports) -> str | None:
    pairs = [
        *(("other-servers", f"{name}+shim", name) for name in other_servers.SERVERS),
        *(("paper", name, "stock") for name in ("knee", "knee-shim")),
    ]
    rows = [
        [names[0], *_cells(_runs(reports, workload), names, _rate)]
        for workload, *names in pairs
        if workload in reports
    ]
    return markdown_table([["Requests/s", "With", "Without"], *rows]) if rows else None


OVERVIEWS: dict[str, Callable[[Reports], str | None]] = {
    "headline": _headline,
    "summary": _summary,
    "gateway": _gateway,
    "debian": _debian,
    "proxies": _joined("idle-nginx idle-haproxy"),
    "neighbours": _joined(
        "rsa-4096 tiny-records many-names file-systems stopped-hellos"
    ),
    "real-urls": _real_urls,
    "slow": _beside("Page ms", "flash trickle", Alone="auto-alone"),
    "floods": _beside("Page ms", "scrapers crawlers search stuck disguised"),
    "cpu": _cpu_flood,
    "memory": _memory,
    "direct": _direct,
    "gains": _gains,
}
