# SPDX-License-Identifier: Apache-2.0
"""A workload in which the same crowds meet each of several contenders."""

import contextlib
import dataclasses
import math
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.contenders import Contender, contender
from bench.crowd import Json, site
from bench.progress import Progress
from bench.report import Report
from bench.run import Load, Run, Sample, run_together
from bench.settings import Settings
from bench.summary import summarise
from bench.targets import Runs, Target, all_served
from bench.testbed import Testbed


@dataclass(frozen=True)
class Scenario:
    #: Contenders' names. Those in one string run at the same time, so a string
    #: must not hold more than two cores can serve with ease.
    batches: Sequence[str]
    #: The crowd that is measured.
    load: Load
    targets: Sequence[Target] = ()
    testbed: Testbed = field(default_factory=Testbed)
    conditions: Sequence[Target] = (all_served,)
    #: Crowds that come beside it, such as a flood.
    others: Mapping[str, Load] = field(default_factory=dict)
    #: Time the pages begun between these seconds, and not those that were finished.
    begun_s: tuple[float, float] | None = None
    #: Also time the pages begun between these seconds, before any flood.
    quiet_s: tuple[float, float] | None = None
    sample_memory: bool = False
    #: When the contenders that restart do so.
    restart_s: float = math.inf
    #: Makes the report's table, in place of the usual one.
    table: Callable[[Runs], list[list[str]]] | None = None

    def __call__(self, settings: Settings, progress: Progress) -> Report:
        return self.report(self.run(settings, progress))

    def run(self, settings: Settings, progress: Progress) -> Runs:
        runs: list[Run] = []
        with site() as docroot:
            for names in self._plan(settings):
                progress.show(f"starting {', '.join(names)}")
                runs += self.run_batch(names, settings, docroot, progress.watch)
        return {run.name: run for run in runs}

    def run_batch(
        self,
        names: Sequence[str],
        settings: Settings,
        docroot: Path,
        watch: Callable[[list[Sample]], None],
    ) -> list[Run]:
        testbed = dataclasses.replace(
            self.testbed, workers=settings.workers or self.testbed.workers
        )
        load = {**self.load, **settings.load}
        if self.begun_s:
            load["list_pages"] = True
        with contextlib.ExitStack() as stack:
            endpoints = [
                stack.enter_context(
                    testbed.enter(_sized(name, load), settings, docroot)
                )
                for name in names
            ]
            if settings.contenders:
                for each in endpoints:
                    where = (
                        f"{each.contender.name} is {each.url}, pid {each.parents[0]}"
                    )
                    print(where, file=sys.stderr, flush=True)
            runs = run_together(
                endpoints, load, self.others, watch, self.sample_memory, self.restart_s
            )
        for run in runs:
            for result in (run.crowd, *run.others.values()):
                pages = result.pop("page_list", None)
                if pages is not None and self.begun_s:
                    result["page_ms"] = _time_pages_begun(pages, *self.begun_s)
                if pages is not None and self.quiet_s:
                    result["quiet_ms"] = _time_pages_begun(pages, *self.quiet_s)
        return runs

    def report(self, runs: Runs) -> Report:
        report = summarise(runs, self.targets, self.conditions)
        if self.table:
            report.table = self.table(runs)
        return report

    def _plan(self, settings: Settings) -> list[Sequence[str]]:
        if not settings.contenders and not settings.together:
            return [batch.split() for batch in self.batches]
        names = settings.contenders or " ".join(self.batches).split()
        size = settings.together or len(names)
        return [names[start : start + size] for start in range(0, len(names), size)]


def _time_pages_begun(
    listed: Sequence[tuple[float, float, bool]], from_s: float, to_s: float
) -> Json | None:
    """Unfinished pages count as they stand, or a stalled server would look quick."""
    pages = [page for page in listed if from_s <= page[0] < to_s]
    times = sorted(ms for _, ms, _ in pages)
    if not times:
        return None
    return {
        "median": statistics.median(times),
        "mean": statistics.fmean(times),
        "p90": times[round(0.9 * (len(times) - 1))],
        "p95": times[round(0.95 * (len(times) - 1))],
        "max": times[-1],
        "unfinished_share": statistics.fmean(not done for _, _, done in pages),
    }


def _sized(name: str, load: Load) -> Contender:
    """Ample has a worker for every connection that its users can have open."""
    if name != "ample":
        return contender(name)
    users = int(load["users"]) + int(load.get("surge_users", 0))
    each = int(load.get("connections", 1)) + ("silent_share" in load)
    # The rest are for connections that linger while their user opens the next.
    return dataclasses.replace(contender(name), workers=users * each + 20)
