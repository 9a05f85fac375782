"""A workload in which one crowd meets each of several contenders."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.contenders import Role, contender
from bench.crowd import site
from bench.heat import Run, run_heat
from bench.progress import Progress
from bench.report import Chart, Report
from bench.settings import Settings
from bench.stage import Stage
from bench.targets import MEASURES, Runs, Target, good_service

_CPU_LIMIT = 0.8


@dataclass(frozen=True)
class Scenario:
    #: Contenders' names. Those in one string run at the same time, so a string
    #: must not hold more than two cores can serve with ease.
    heats: Sequence[str]
    load: Mapping[str, Any]
    targets: Sequence[Target] = ()
    stage: Stage = field(default_factory=Stage)
    conditions: Target = good_service
    plotted: str = "page time"

    def __call__(self, settings: Settings, progress: Progress) -> Report:
        return self.report(self.run(settings, progress))

    def run(self, settings: Settings, progress: Progress) -> Runs:
        stage = dataclasses.replace(
            self.stage, workers=settings.workers or self.stage.workers
        )
        runs: list[Run] = []
        with site() as docroot:
            for names in self._plan(settings):
                progress.say(f"starting {', '.join(names)}")
                with contextlib.ExitStack() as stack:
                    entrants = [
                        stack.enter_context(
                            stage.enter(contender(name), settings, docroot)
                        )
                        for name in names
                    ]
                    runs += run_heat(
                        entrants, {**self.load, **settings.load}, progress.watch
                    )
        order = list(Role)
        return {
            run.name: run for run in sorted(runs, key=lambda run: order.index(run.role))
        }

    def report(self, runs: Runs) -> Report:
        return Report(
            table(runs),
            checks=[check for target in self.targets for check in target(runs)],
            conditions=list(self.conditions(runs)),
            chart=_bars(runs, self.plotted),
            warnings=cpu_warnings(runs),
            data=list(runs.values()),
        )

    def _plan(self, settings: Settings) -> list[Sequence[str]]:
        if not settings.contenders and not settings.together:
            return [heat.split() for heat in self.heats]
        names = settings.contenders or " ".join(self.heats).split()
        size = settings.together or len(names)
        return [names[start : start + size] for start in range(0, len(names), size)]


def cpu_warnings(runs: Runs) -> list[str]:
    names = [run.name for run in runs.values() if run.machine_cpu > _CPU_LIMIT]
    if not names:
        return []
    return [
        f"the CPUs were over {_CPU_LIMIT:.0%} busy while measuring {', '.join(names)}."
    ]


def table(runs: Runs) -> list[list[str]]:
    header = "Server|Requests/s|Page ms|Mean|p95|Served|Connections|Races/1000|Failed|Learned ms"
    return [header.split("|"), *map(_row, runs.values())]


def _row(run: Run) -> list[str]:
    return [
        run.name,
        f"{run.rate:.0f}",
        f"({run.page_ms():.0f})" if run.starved else f"{run.page_ms():.0f}",
        f"{run.page_ms('mean'):.0f}",
        f"{run.page_ms('p95'):.0f}",
        f"{run.crowd['served_share']:.0%}",
        str(run.crowd["connections"]),
        f"{run.crowd['races_per_1000']:.1f}",
        str(run.crowd["failures"]),
        f"{run.state['timeout_ms']:.0f}" if run.state else "",
    ]


def _bars(runs: Runs, measure: str) -> Chart:
    titles = {
        "page time": "Median page time, ms (less is better)",
        "p95 page time": "95th-percentile page time, ms (less is better)",
        "throughput": "Requests a second (more is better)",
        "connections": "Connections opened (fewer is better)",
    }
    starved = {run.name for run in runs.values() if run.starved and "page" in measure}
    return Chart(
        "bars",
        titles[measure],
        {
            name: [(0, 0 if name in starved else MEASURES[measure](run))]
            for name, run in runs.items()
        },
        highlight=[run.name for run in runs.values() if run.role is Role.ADAPTIVE],
        remarks=dict.fromkeys(sorted(starved), "starves its users"),
    )
