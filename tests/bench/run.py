# SPDX-License-Identifier: Apache-2.0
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
# What reading the servers' memory may cost in all.
_SAMPLING_CORES = 0.3
#: Seconds, unless a workload has its own.
RUN_LENGTH = {"warmup": 10, "duration": 20}


@dataclass(frozen=True)
class Run:
    """How one contender did."""

    name: str
    role: Role
    #: httpd's MaxRequestWorkers.
    workers: int | None
    #: The crowd's result.
    crowd: Json
    #: akactl's last word, for the module and the shim.
    state: Json | None
    #: The learned timeout, once a second.
    timeouts_ms: list[float]
    #: How busy all the CPUs were, from 0 to 1.
    machine_cpu: float
    #: Whether httpd logged that it had reached MaxRequestWorkers.
    pool_filled: bool
    #: httpd's CPU time over the whole run.
    cpu_us: float
    #: Seconds, and the children's proportional set size in MiB, where sampled.
    memory: list[tuple[float, float]]

    @property
    def rate(self) -> float:
        return float(self.crowd["requests_per_s"])

    @property
    def request_cpu_us(self) -> float:
        requests = int(self.crowd["all_requests"])
        return self.cpu_us / requests if requests else float("inf")

    @property
    def peak_mib(self) -> float:
        return max(mib for _, mib in self.memory)

    def page_ms(self, statistic: str = "median", agent: str | None = None) -> float:
        times = (self.crowd["pages_by_agent"][agent] if agent else self.crowd)[
            "page_ms"
        ]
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


class _Recorder:
    """One contender's crowd, and what is measured beside it."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        endpoint: Endpoint,
        load: Mapping[str, Any],
        sampling_share: float,
    ) -> None:
        self._endpoint = endpoint
        self._timeouts_ms: list[float] = []
        self._cpu_before_us = self._cpu_us()
        self._memory: list[tuple[float, float]] = []
        if sampling_share and endpoint.httpd:
            self._memory = stack.enter_context(
                machine.sampling_memory(endpoint.httpd.children, sampling_share)
            )
        options = {**RUN_LENGTH, **endpoint.load, **load}
        self.crowd = stack.enter_context(
            Crowd(endpoint.url, endpoint.prefix, **options)
        )

    def sample(self) -> Sample:
        state = self._endpoint.state()
        if state:
            self._timeouts_ms.append(state["timeout_ms"])
        return Sample(self._endpoint.contender.name, self.crowd.progress(), state)

    def result(self, last: Sample, machine_cpu: float) -> Run:
        httpd = self._endpoint.httpd
        return Run(
            last.name,
            self._endpoint.contender.role,
            httpd.workers if httpd else None,
            self.crowd.result(),
            last.state,
            self._timeouts_ms,
            machine_cpu,
            pool_filled=httpd is not None and "AH00161" in httpd.error_log(),
            cpu_us=self._cpu_us() - self._cpu_before_us,
            memory=list(self._memory),
        )

    def _cpu_us(self) -> float:
        httpd = self._endpoint.httpd
        return machine.cpu_us([httpd.pid, *httpd.children()]) if httpd else 0


def run_together(
    endpoints: Sequence[Endpoint],
    load: Mapping[str, Any],
    watch: Callable[[list[Sample]], None],
    sample_memory: bool = False,
) -> list[Run]:
    """Run to the end, and call watch about once a second."""
    samples: list[Sample] = []
    share = _SAMPLING_CORES / len(endpoints) if sample_memory else 0
    with contextlib.ExitStack() as stack:
        recorders = [_Recorder(stack, each, load, share) for each in endpoints]
        cpu = machine.CpuMeter()
        started = time.monotonic()
        while not samples or any(recorder.crowd.running() for recorder in recorders):
            # Just after the crowds have printed their second.
            time.sleep(1 - (time.monotonic() - started - 0.1) % 1)
            samples = [recorder.sample() for recorder in recorders]
            watch(samples)
        busy = cpu.busy_share()
        return [
            recorder.result(sample, busy)
            for recorder, sample in zip(recorders, samples, strict=True)
        ]
