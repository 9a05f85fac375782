# SPDX-License-Identifier: Apache-2.0
"""A workload in which one crowd meets each of several contenders."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.contenders import Contender, Role, contender
from bench.crowd import site
from bench.progress import Progress
from bench.report import Report
from bench.run import Run, Sample, run_together
from bench.settings import Settings
from bench.summary import summarise
from bench.targets import Runs, Target, good_service
from bench.testbed import Testbed


@dataclass(frozen=True)
class Scenario:
    #: Contenders' names. Those in one string run at the same time, so a string
    #: must not hold more than two cores can serve with ease.
    batches: Sequence[str]
    load: Mapping[str, Any]
    targets: Sequence[Target] = ()
    testbed: Testbed = field(default_factory=Testbed)
    conditions: Target | None = good_service
    plotted: str = "page time"
    #: Measures to add to the table. With "peak MiB", memory is sampled.
    columns: Sequence[str] = ()

    def __call__(self, settings: Settings, progress: Progress) -> Report:
        return self.report(self.run(settings, progress))

    def run(self, settings: Settings, progress: Progress) -> Runs:
        runs: list[Run] = []
        with site() as docroot:
            for names in self._plan(settings):
                progress.show(f"starting {', '.join(names)}")
                runs += self.run_batch(names, settings, docroot, progress.watch)
        order = list(Role)
        return {
            run.name: run for run in sorted(runs, key=lambda run: order.index(run.role))
        }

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
        with contextlib.ExitStack() as stack:
            endpoints = [
                stack.enter_context(
                    testbed.enter(_sized(name, load), settings, docroot)
                )
                for name in names
            ]
            return run_together(endpoints, load, watch, "peak MiB" in self.columns)

    def report(self, runs: Runs) -> Report:
        return summarise(
            runs, self.targets, self.conditions, self.plotted, self.columns
        )

    def _plan(self, settings: Settings) -> list[Sequence[str]]:
        if not settings.contenders and not settings.together:
            return [batch.split() for batch in self.batches]
        names = settings.contenders or " ".join(self.batches).split()
        size = settings.together or len(names)
        return [names[start : start + size] for start in range(0, len(names), size)]


def _sized(name: str, load: Mapping[str, Any]) -> Contender:
    """Ample has a worker for every connection that its users can have open."""
    if name != "ample":
        return contender(name)
    users = int(load["users"]) + int(load.get("surge_users", 0))
    each = int(load.get("connections", 1)) + ("silent_share" in load)
    # The rest are for connections that linger while their user opens the next.
    return dataclasses.replace(contender(name), workers=users * each + 20)
