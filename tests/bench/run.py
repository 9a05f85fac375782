"""Sends the same crowd at several servers at once."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench import machine
from bench.contenders import Role
from bench.crowd import Crowd, Json
from bench.testbed import Endpoint

SERVED_SHARE = 0.9


@dataclass(frozen=True)
class Run:
    """How one contender did."""

    name: str
    role: Role
    #: The crowd's result.
    crowd: Json
    #: akactl's last word, for the module and the shim.
    state: Json | None
    #: The learned timeout, once a second.
    timeouts_ms: list[float]
    #: How busy all the CPUs were, from 0 to 1.
    machine_cpu: float

    @property
    def rate(self) -> float:
        return float(self.crowd["requests_per_s"])

    def page_ms(self, statistic: str = "median") -> float:
        times = self.crowd["page_ms"]
        return float(times[statistic]) if times else float("inf")

    @property
    def starved(self) -> bool:
        """Whether the median describes only the users who got in."""
        lopsided = self.page_ms("mean") > 3 * self.page_ms()
        return lopsided or bool(self.crowd["served_share"] < SERVED_SHARE)


@dataclass(frozen=True)
class Sample:
    """One contender in mid-run."""

    name: str
    progress: list[Json]
    state: Json | None


def run_together(
    endpoints: Sequence[Endpoint],
    load: Mapping[str, Any],
    watch: Callable[[list[Sample]], None],
) -> list[Run]:
    """Run to the end, and call watch about once a second."""
    timeouts: list[list[float]] = [[] for _ in endpoints]
    samples: list[Sample] = []
    with contextlib.ExitStack() as stack:
        crowds = [
            stack.enter_context(
                Crowd(endpoint.url, endpoint.prefix, **{**load, **endpoint.load})
            )
            for endpoint in endpoints
        ]
        cpu = machine.CpuMeter()
        started = time.monotonic()
        while not samples or any(crowd.running() for crowd in crowds):
            # Just after the crowds have printed their second.
            time.sleep(1 - (time.monotonic() - started - 0.1) % 1)
            samples = [
                Sample(endpoint.contender.name, crowd.progress(), endpoint.state())
                for endpoint, crowd in zip(endpoints, crowds, strict=True)
            ]
            for series, sample in zip(timeouts, samples, strict=True):
                if sample.state:
                    series.append(sample.state["timeout_ms"])
            watch(samples)
        busy = cpu.busy_share()
        return [
            Run(
                sample.name,
                endpoint.contender.role,
                crowd.result(),
                sample.state,
                series,
                busy,
            )
            for endpoint, crowd, sample, series in zip(
                endpoints, crowds, samples, timeouts, strict=True
            )
        ]
