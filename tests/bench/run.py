# SPDX-License-Identifier: Apache-2.0
"""Sends the same crowds at several servers at once."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench import machine
from bench.contenders import Role
from bench.crowd import Crowd, Json
from bench.testbed import Endpoint, state

#: A crowd's options.
Load = Mapping[str, Any]

SERVED_SHARE = 0.9
# What reading the servers' memory may cost in all.
_SAMPLING_CORES = 0.15
#: Unless a workload has its own.
USUAL_LOAD = {"warmup": 10, "duration": 20, "safari_share": 0.4}


@dataclass(frozen=True)
class Run:
    """How one contender did."""

    name: str
    role: Role
    #: The results of the crowd that is measured, and of the others by name.
    crowd: Json
    others: dict[str, Json]
    #: akactl's last word, for the module and the shim.
    state: Json | None
    #: How busy all the CPUs were, from 0 to 1.
    machine_cpu: float
    #: Whether httpd logged that it had reached MaxRequestWorkers.
    pool_filled: bool
    #: Children or gateways that ended on a signal.
    crashes: int
    #: Of all the server's processes, over the whole run.
    cpu_us: float
    #: Seconds, and the proportional set size in MiB, where sampled.
    memory: list[tuple[float, float]]
    #: How many gateways there were at the end.
    gateways: int = 0
    #: The peak of their private memory, where memory was sampled.
    gateway_mib: float = 0

    @property
    def rate(self) -> float:
        return float(self.crowd["requests_per_s"])

    @property
    def request_cpu_us(self) -> float:
        requests = int(self.crowd["all_requests"])
        return self.cpu_us / requests if requests else math.inf

    @property
    def connections_a_page(self) -> float:
        pages = int(self.crowd["pages"])
        return int(self.crowd["connections"]) / pages if pages else math.inf

    @property
    def peak_mib(self) -> float:
        return max(mib for _, mib in self.memory)

    def page_ms(self, statistic: str = "median", other: str | None = None) -> float:
        times = (self.others[other] if other else self.crowd)["page_ms"]
        return float(times[statistic]) if times else math.inf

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
    #: The latest reading, or 0.
    mib: float


class _Recorder:
    """One contender's crowds, and what is measured beside them."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        endpoint: Endpoint,
        load: Load,
        others: Mapping[str, Load],
        sampling_share: float,
    ) -> None:
        self._endpoint = endpoint
        self._gateways = endpoint.httpd.gateways() if endpoint.httpd else []
        self._cpu_before_us = machine.cpu_us(endpoint.parents)
        self._memory: list[tuple[float, float]] = []
        self._gateway_bytes = 0
        self._sampling = stack.enter_context(contextlib.ExitStack())
        if sampling_share:
            self._memory = self._sampling.enter_context(
                machine.sampling_memory(endpoint.parents, sampling_share)
            )
        self.crowd = stack.enter_context(self._crowd(load))
        self._others = {
            name: stack.enter_context(self._crowd(_apart(other, number)))
            for number, (name, other) in enumerate(others.items(), 2)
            if not endpoint.contender.alone
        }
        self._timed = [
            crowd
            for name, crowd in self._others.items()
            if "list_pages" in others[name]
        ]

    def _crowd(self, load: Load) -> Crowd:
        users = int(load["users"]) + int(load.get("surge_users", 0))
        options = {**USUAL_LOAD, "addresses": users, **self._endpoint.load, **load}
        return Crowd(self._endpoint.url, self._endpoint.prefix, **options)

    def sample(self) -> Sample:
        mib = self._memory[-1][1] if self._memory else 0
        if mib:
            now = machine.private_bytes(self._gateways)
            self._gateway_bytes = max(self._gateway_bytes, now)
        return Sample(self._endpoint.contender.name, self.crowd.progress(), mib)

    def measuring(self) -> bool:
        return any(crowd.running() for crowd in (self.crowd, *self._timed))

    def restart_if_meant_to(self) -> None:
        if self._endpoint.contender.restarts and self._endpoint.httpd:
            self._endpoint.httpd.graceful()

    def stop(self) -> None:
        self._sampling.close()
        for crowd in self._others.values():
            crowd.stop()

    def result(self, machine_cpu: float) -> Run:
        endpoint = self._endpoint
        log = endpoint.httpd.error_log() if endpoint.httpd else ""
        return Run(
            endpoint.contender.name,
            endpoint.contender.role,
            self.crowd.result(),
            {
                name: crowd.result() | {"pages_each_s": crowd.pages_each_second()}
                for name, crowd in self._others.items()
            },
            state(endpoint.httpd),
            machine_cpu,
            pool_filled="AH00161" in log,
            crashes=log.count("exit signal"),
            cpu_us=machine.cpu_us(endpoint.parents) - self._cpu_before_us,
            memory=self._memory,
            gateways=len(endpoint.httpd.gateways()) if endpoint.httpd else 0,
            gateway_mib=round(self._gateway_bytes / 2**20, 1),
        )


def _apart(load: Load, number: int) -> Load:
    """A crowd with its own addresses and draws, which stays until it is stopped."""
    apart = {"source": f"127.{number}.0.1", "seed": 100 + number}
    return {**apart, "warmup": 0, "duration": 600, **load}


def run_together(
    endpoints: Sequence[Endpoint],
    load: Load,
    others: Mapping[str, Load],
    watch: Callable[[list[Sample]], None],
    sample_memory: bool = False,
    restart_s: float = math.inf,
) -> list[Run]:
    """Run until the measured crowds end, and call watch about once a second.

    Other crowds are waited for if they list their pages.
    """
    share = _SAMPLING_CORES / len(endpoints) if sample_memory else 0
    with contextlib.ExitStack() as stack:
        recorders = [_Recorder(stack, each, load, others, share) for each in endpoints]
        cpu = machine.CpuMeter()
        started = time.monotonic()
        while any(recorder.measuring() for recorder in recorders):
            # Just after the crowds have printed their second.
            time.sleep(1 - (time.monotonic() - started - 0.1) % 1)
            watch([recorder.sample() for recorder in recorders])
            if time.monotonic() - started >= restart_s:
                restart_s = math.inf
                for recorder in recorders:
                    recorder.restart_if_meant_to()
        busy = cpu.busy_share()
        for recorder in recorders:
            recorder.stop()
        return [recorder.result(busy) for recorder in recorders]
