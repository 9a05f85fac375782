# SPDX-License-Identifier: Apache-2.0
"""The comparison that the demo and the README show."""

from bench.report import markdown_table
from bench.run import Run
from bench.targets import Runs

LABELS = {"5s": "Stock", "off": "KeepAlive Off", "auto": "Adaptive", "ample": "Ample"}


def table(runs: Runs) -> str:
    names = [
        "",
        "Workers",
        "Median page",
        "95th percentile",
        "Requests a second",
        "Users served",
        "Failed requests",
    ]
    columns = [_column(label, runs[name]) for name, label in LABELS.items()]
    return markdown_table([list(row) for row in zip(names, *columns, strict=True)])


def _column(label: str, run: Run) -> list[str]:
    return [
        label,
        str(run.workers),
        *(
            "starved" if run.starved else f"{run.page_ms(statistic):,.0f} ms"
            for statistic in ("median", "p95")
        ),
        f"{run.rate:.0f}",
        f"{run.crowd['served_share']:.0%}",
        str(run.crowd["failures"]),
    ]
