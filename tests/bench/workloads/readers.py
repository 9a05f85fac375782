# SPDX-License-Identifier: Apache-2.0
"""Readers who pause for longer than KeepAliveTimeout, and the proxies before them."""

from collections.abc import Callable, Iterator

from bench.contenders import BASELINE
from bench.crowd import php
from bench.report import Check
from bench.run import Run
from bench.scenario import Scenario
from bench.summary import page_time
from bench.targets import Runs, all_served, no_failures, ours, unstarved, versus
from bench.testbed import Testbed

_PAUSES = {"think": "lognormal:20000,1", "ramp": 20, "warmup": 20}


def _table(title: str) -> Callable[[Runs], list[list[str]]]:
    return lambda runs: [
        [title, "New connections a page", "Page ms", "Peak MiB", "Failed"],
        *(
            [
                name,
                f"{run.connections_a_page:.2f}",
                page_time(run),
                f"{run.peak_mib:,.0f}",
                str(run.crowd["failures"]),
            ]
            for name, run in runs.items()
        ),
    ]


READERS = Scenario(
    [f"auto auto-{BASELINE} nginx"],
    # Long enough for pauses beyond nginx's 75 s to count.
    {
        **_PAUSES,
        "users": 300,
        "connections": 6,
        "page_path": php(ms=80),
        "duration": 110,
    },
    [
        versus("auto", "connections a page", "≤", 0.25, f"auto-{BASELINE}"),
        versus("auto", "connections a page", "≤", 1, "nginx"),
    ],
    Testbed(php=True),
    [all_served, unstarved("nginx")],
    sample_memory=True,
    table=_table("300 readers"),
)

# The gateways may take a quarter of the budget, which holds about 800 connections.
_BUDGET_MIB = 64
_ALLOWANCE_MIB = _BUDGET_MIB / 4
_OURS = f"auto-{_BUDGET_MIB}M"


def _within_allowance(runs: Runs) -> Iterator[Check]:
    for run in ours(runs):
        what = f"{run.name}: the gateways' MiB"
        yield Check(what, run.gateway_mib, "≤", _ALLOWANCE_MIB)


MANY_READERS = Scenario(
    [f"{_OURS} {_OURS}-{BASELINE}"],
    {**_PAUSES, "users": 8000, "objects": "3,3", "duration": 40},
    [_within_allowance, versus(_OURS, "page time", "≤", 1, f"{_OURS}-{BASELINE}")],
    Testbed(workers=8),
    [all_served, unstarved(f"{_OURS}-{BASELINE}")],
    sample_memory=True,
    table=_table("8,000 readers"),
)


def _lost(run: Run) -> int:
    """HAProxy sends no 502 for a request that crossed a close. It closes in turn."""
    return int(run.crowd["failures_by_cause"]["bad_gateway"] + run.crowd["races"])


def _none_lost(runs: Runs) -> Iterator[Check]:
    for run in ours(runs):
        yield Check(f"{run.name}: requests lost by the proxy", _lost(run), "≤", 0)


def _behind(proxy: str, label: str) -> Scenario:
    """Requests reach the proxy's idle connections just as they turn 5 s old."""
    return Scenario(
        [f"auto auto-{BASELINE} stock"],
        {
            "users": 20,
            "objects": "1,1",
            "path": php(ms=200),
            "script_share": 0.5,
            "safari_share": 0,
            "think": "uniform:4940,5020",
            "ramp": 0.1,
            "warmup": 0,
            "duration": 45,
        },
        [_none_lost],
        Testbed(php=True, proxy=proxy, link=True, proxy_is_distant=True),
        [no_failures],
        table=lambda runs: [
            ["Requests lost", *runs],
            [f"Behind {label}", *(str(_lost(run)) for run in runs.values())],
        ],
    )


IDLE_NGINX, IDLE_HAPROXY = _behind("nginx", "nginx"), _behind("haproxy", "HAProxy")
