# SPDX-License-Identifier: Apache-2.0
"""The table and the targets of the wordpress workload."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence

from bench.contenders import Role, contender
from bench.report import Check, Report, ratio
from bench.wordpress.run import Run
from bench.wordpress.visitors import Page

#: Each contender's rounds.
Rounds = Mapping[str, Sequence[Run]]

# Browsers work in bursts, so they wait for a core well before all are always busy.
_CPU_LIMIT = 0.7


def _p90(times: Sequence[float]) -> float:
    return sorted(times)[math.ceil(0.9 * len(times)) - 1]


_STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "p90": _p90,
    "mean": statistics.fmean,
}


def summarise(results: Mapping[str, Rounds]) -> Report:
    """results has the rounds of each audience."""
    header = ["Visitors, server", "Pages", "Mean ms", "p90", "WebKit's mean", "MiB"]
    report = Report([header], data=results)
    for audience, rounds in results.items():
        for name, runs in rounds.items():
            label = f"{audience}, {name}"
            report.table.append([label, *_cells(runs)])
            report.warnings += [f"{label}, {c}" for run in runs for c in run.clues]
            report.conditions += _conditions(label, contender(name).role, runs)
        report.checks += _targets(audience, rounds)
    return report


def _pages(runs: Sequence[Run]) -> list[Page]:
    return [page for run in runs for page in run.pages]


def _page_ms(runs: Sequence[Run], statistic: str, browser: str | None = None) -> float:
    times = [page.ms for page in _pages(runs) if browser in (None, page.browser)]
    return _STATISTICS[statistic](times) if times else math.inf


def _failed(runs: Sequence[Run]) -> int:
    return sum(not page.whole for page in _pages(runs))


def _astray(runs: Sequence[Run]) -> int:
    return sum(run.forms_astray for run in runs)


def _cells(runs: Sequence[Run]) -> list[str]:
    times = [_page_ms(runs, "mean"), _page_ms(runs, "p90")]
    times.append(_page_ms(runs, "mean", "webkit"))
    return [
        str(len(_pages(runs))),
        *(f"{ms:,.0f}" if math.isfinite(ms) else "" for ms in times),
        f"{max(run.peak_mib for run in runs):.0f}",
    ]


def _targets(audience: str, rounds: Rounds) -> Iterator[Check]:
    if {"auto", "ample"} <= rounds.keys():
        for statistic in _STATISTICS:
            value = ratio(*(_page_ms(rounds[n], statistic) for n in ("auto", "ample")))
            yield Check(f"{audience}: {statistic} over ample", value, "≤", 1.1)


def _conditions(label: str, role: Role, runs: Sequence[Run]) -> Iterator[Check]:
    if role in (Role.ADAPTIVE, Role.REFERENCE):
        yield Check(f"{label}: failed pages", _failed(runs), "≤", 0)
        yield Check(f"{label}: forms not stored exactly once", _astray(runs), "≤", 0)
    if role is Role.REFERENCE:
        busiest = max(run.machine_cpu for run in runs)
        yield Check(f"{label}: share of the CPUs in use", busiest, "≤", _CPU_LIMIT)
        short = sum(run.ran_out for run in runs)
        yield Check(f"{label}: rounds in which it lacked workers", short, "≤", 0)
