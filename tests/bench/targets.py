# SPDX-License-Identifier: Apache-2.0
"""Targets, each a comparison between contenders of the same run.

A target has no verdict when a contender that it needs was left out.
"""

from collections.abc import Callable, Iterator, Mapping

from bench.contenders import Role
from bench.report import Check, ratio
from bench.run import SERVED_SHARE, Run

Runs = Mapping[str, Run]
Target = Callable[[Runs], Iterator[Check]]

#: The share of all the CPUs beyond which the machine itself slows a server.
CPU_LIMIT = 0.85
#: What "no slower" allows for. Two equal servers differ by about this much.
NOISE = 0.02

MEASURES: dict[str, Callable[[Run], float]] = {
    "page time": Run.page_ms,
    "mean page time": lambda run: run.page_ms("mean"),
    "Safari page ms": lambda run: run.page_ms(agent="safari"),
    "script page ms": lambda run: run.page_ms(agent="script"),
    "CPU µs a request": lambda run: run.request_cpu_us,
    "peak MiB": lambda run: run.peak_mib,
    "resends in 1000": lambda run: run.crowd["races_per_1000"],
    "p95 page time": lambda run: run.page_ms("p95"),
    "throughput": lambda run: run.rate,
    "connections": lambda run: run.crowd["connections"],
}


def peers(runs: Runs) -> list[Run]:
    return [run for run in runs.values() if run.role is Role.PEER]


def fastest(candidates: list[Run]) -> Run | None:
    return min(candidates, key=lambda run: (run.starved, run.page_ms()), default=None)


def versus(name: str, measure: str, relation: str, limit: float, other: str) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        if name in runs and other in runs:
            value = ratio(MEASURES[measure](runs[name]), MEASURES[measure](runs[other]))
            yield Check(f"{name}: {measure} over {other}", value, relation, limit)

    return target


def at_most(name: str, measure: str, limit: float) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        if name in runs:
            yield Check(f"{name}: {measure}", MEASURES[measure](runs[name]), "≤", limit)

    return target


def versus_best_peer(name: str, measure: str, relation: str, limit: float) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        if measure == "throughput":
            best = max(peers(runs), key=lambda run: run.rate, default=None)
        else:
            best = fastest(peers(runs))
        if best and name in runs:
            value = ratio(MEASURES[measure](runs[name]), MEASURES[measure](best))
            what = f"{name}: {measure} over the best peer ({best.name})"
            yield Check(what, value, relation, limit)

    return target


def faster_than_peers(name: str, factor: float = 1) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        if name in runs and (best := fastest(peers(runs))):
            value = ratio(best.page_ms(), runs[name].page_ms())
            what = f"{name}: times faster than the best peer ({best.name})"
            yield Check(what, value, "≥" if factor > 1 else ">", factor)

    return target


def no_failures(runs: Runs) -> Iterator[Check]:
    for run in runs.values():
        if run.role is Role.ADAPTIVE:
            yield Check(f"{run.name}: failed requests", run.crowd["failures"], "≤", 0)


def all_served(runs: Runs) -> Iterator[Check]:
    yield from no_failures(runs)
    for run in runs.values():
        if run.role is Role.ADAPTIVE:
            share = run.crowd["served_share"]
            yield Check(f"{run.name}: users served", share, "≥", SERVED_SHARE)


def good_service(runs: Runs) -> Iterator[Check]:
    yield from all_served(runs)
    for run in runs.values():
        if run.role is Role.ADAPTIVE:
            yield from at_most(run.name, "resends in 1000", 5)(runs)


def unstarved(runs: Runs, reference: str) -> Iterator[Check]:
    """A reference that lacked workers or CPU is too easy to match."""
    if run := runs.get(reference):
        void = f"the run does not count, as {reference}"
        yield Check(f"{void} ran out of workers", int(run.pool_filled), "≤", 0)
        yield Check(f"{void} was short of CPU", run.machine_cpu, "≤", CPU_LIMIT)
        yield Check(f"{void} failed requests", run.crowd["failures"], "≤", 0)
