# SPDX-License-Identifier: Apache-2.0
"""Targets, each a comparison between contenders of the same run.

A target has no verdict when a contender that it needs was left out.
"""

from collections.abc import Callable, Iterator, Mapping

from bench.contenders import Role, contender
from bench.report import Check, ratio
from bench.run import SERVED_SHARE, Run

Runs = Mapping[str, Run]
Target = Callable[[Runs], Iterator[Check]]

#: The share of all the CPUs beyond which the machine itself slows a server.
CPU_LIMIT = 0.85

MEASURES: dict[str, Callable[[Run], float]] = {
    "page time": Run.page_ms,
    "mean page time": lambda run: run.page_ms("mean"),
    "p95 page time": lambda run: run.page_ms("p95"),
    "CPU a request": lambda run: run.request_cpu_us,
    "connections a page": lambda run: run.connections_a_page,
    "peak memory": lambda run: run.peak_mib,
    "throughput": lambda run: run.rate,
}


def ours(runs: Runs) -> list[Run]:
    return [run for run in runs.values() if run.role is Role.ADAPTIVE]


def versus(names: str, measure: str, relation: str, limit: float, other: str) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        for name in names.split():
            if name in runs and other in runs:
                value = ratio(*(MEASURES[measure](runs[who]) for who in (name, other)))
                yield Check(f"{name}: {measure} over {other}", value, relation, limit)

    return target


def stock_for(run: Run, runs: Runs) -> Run:
    """One that was restarted too, if there is one, as prefork then forks slowly."""
    name = "stock+restart" if "+restart" in run.name else "stock"
    return runs.get(name, runs["stock"])


def no_failures(runs: Runs) -> Iterator[Check]:
    """In any crowd. A client that gives up has not been failed."""
    for run in ours(runs):
        failures = sum(
            crowd["failures"] - crowd["failures_by_cause"]["given_up"]
            for crowd in (run.crowd, *run.others.values())
        )
        yield Check(f"{run.name}: failed requests", failures, "≤", 0)
        yield Check(f"{run.name}: crashes", run.crashes, "≤", 0)


def all_served(runs: Runs) -> Iterator[Check]:
    yield from no_failures(runs)
    for run in ours(runs):
        share = run.crowd["served_share"]
        yield Check(f"{run.name}: users served", share, "≥", SERVED_SHARE)


def variants_in_effect(runs: Runs) -> Iterator[Check]:
    """A variant that the server ignored would only repeat the plain run."""
    for run in runs.values():
        asked = contender(run.name)
        if asked.http2:
            count = run.crowd["http2_connections"]
            yield Check(f"{run.name}: HTTP/2 connections", count, ">", 0)
        if asked.gateways:
            yield Check(f"{run.name}: gateways", run.gateways, "≥", asked.gateways)


def none_resent(runs: Runs) -> Iterator[Check]:
    for run in ours(runs):
        what = f"{run.name}: resent before the timeout"
        yield Check(what, run.crowd["early_races"], "≤", 0)


def unstarved(reference: str) -> Target:
    """A reference that lacked workers or CPU is too easy to match."""

    def target(runs: Runs) -> Iterator[Check]:
        if run := runs.get(reference):
            void = f"void, as {reference}"
            if run.role is Role.REFERENCE:
                yield Check(f"{void} ran out of workers", int(run.pool_filled), "≤", 0)
            yield Check(f"{void} was short of CPU", run.machine_cpu, "≤", CPU_LIMIT)
            yield Check(f"{void} failed requests", run.crowd["failures"], "≤", 0)

    return target
