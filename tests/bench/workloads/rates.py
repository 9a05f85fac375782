# SPDX-License-Identifier: Apache-2.0
"""Rates at the CPU's limit: HTTP/2, php-fpm and TLS handshakes.

Servers take short turns, so that each gets the same share of the machine's drift.
"""

import contextlib
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench import h2load, machine
from bench.contenders import contender
from bench.crowd import Crowd, publish, site
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.settings import Settings
from bench.testbed import DEBIAN_POOL, Endpoint, Testbed
from bench.workloads.queue import flood
from support.certificates import self_signed

_ROUNDS, _TURN_S = 3, 0.8
# A pool that forks on demand grows only under a load that lasts for seconds.
_GROWING_TURNS = 6
_FILES = {
    "tiny.bin": bytes(102),
    "large.bin": bytes(900_000),
    "small.php": b"<?php echo 'Hello, world';",
}

#: Loads a server for one turn. Returns its rate, and the failed requests.
Turn = Callable[[Endpoint], tuple[float, int]]


@dataclass(frozen=True)
class Result:
    """The medians of one server's turns."""

    rate: float
    cores: float
    #: Of httpd or nginx at the end, without php-fpm.
    mib: float
    failures: int


def _take_turns(
    testbed: Testbed, names: Sequence[str], turn: Turn, settings: Settings
) -> list[Result]:
    with site() as docroot, contextlib.ExitStack() as stack:
        for name, content in _FILES.items():
            publish(docroot / name, content)
        endpoints = [
            stack.enter_context(testbed.enter(contender(name), settings, docroot))
            for name in names
        ]
        for each in endpoints if testbed.on_demand else ():
            for _ in range(_GROWING_TURNS):
                turn(each)
        rounds = [[_timed(turn, each) for each in endpoints] for _ in range(_ROUNDS)]
    return [
        Result(
            statistics.median(turn.rate for turn in turns),
            statistics.median(turn.cores for turn in turns),
            turns[-1].mib,
            sum(turn.failures for turn in turns),
        )
        for turns in zip(*rounds, strict=True)
    ]


def _timed(turn: Turn, endpoint: Endpoint) -> Result:
    before_us, started = machine.cpu_us(endpoint.parents), time.monotonic()
    rate, failures = turn(endpoint)
    cpu_s = (machine.cpu_us(endpoint.parents) - before_us) / 1e6
    cores = cpu_s / (time.monotonic() - started)
    return Result(rate, cores, machine.pss_mib(endpoint.parents[:1]), failures)


def _none_failed(label: str, results: Sequence[Result]) -> Check:
    return Check(f"{label}: failed requests", sum(r.failures for r in results), "≤", 0)


def _fetch(file: str, http2: bool, endpoint: Endpoint) -> tuple[float, int]:
    return h2load.run(f"{endpoint.url.rstrip('/')}/{file}", _TURN_S, http2)


def http2(settings: Settings, progress: Progress) -> Report:
    names = ("auto+h2", "event", "nginx")
    report = Report([["Requests/s over HTTP/2", "Adaptive", "event", "nginx"]])
    for label, file, peer, limit in (
        ("102 bytes", "tiny.bin", "event", 1),
        ("900 kB", "large.bin", "event", 1),
        ("A small script", "small.php", "nginx", 1.2),
    ):
        progress.show(label)
        turn = functools.partial(_fetch, file, True)
        results = _take_turns(Testbed(php=True), names, turn, settings)
        share = ratio(results[0].rate, results[names.index(peer)].rate)
        report.table.append([label, *(f"{each.rate:,.0f}" for each in results)])
        report.checks.append(Check(f"{label}: over {peer}", share, "≥", limit))
        report.conditions.append(_none_failed(label, results))
    return report


def php_fpm(settings: Settings, progress: Progress) -> Report:
    progress.show("taking turns")
    testbed = dataclasses.replace(DEBIAN_POOL, fpm_workers=8)
    turn = functools.partial(_fetch, "small.php", False)
    ours, event = results = _take_turns(testbed, ("auto", "event"), turn, settings)
    return Report(
        [
            ["A small script on php-fpm", "Adaptive", "event"],
            ["Requests/s", *(f"{each.rate:,.0f}" for each in results)],
            ["httpd's MiB", *(f"{each.mib:.0f}" for each in results)],
        ],
        [
            Check("auto: rate over event", ratio(ours.rate, event.rate), "≥", 1),
            Check("auto: memory over event", ratio(ours.mib, event.mib), "≤", 1),
        ],
        [_none_failed("php-fpm", results)],
    )


#: Clients that make a full handshake for each request, without pause.
HANDSHAKING = {
    **flood(32, "/files/100.bin", 0, surge_ramp=0),
    "no_resumption": True,
    "rtt": 0,
}


def _shake_hands(endpoint: Endpoint) -> tuple[float, int]:
    load = {**endpoint.load, **HANDSHAKING, "warmup": 0.2, "duration": _TURN_S}
    with Crowd(endpoint.url, addresses=32, **load) as crowd:
        result = crowd.result()
    return result["requests_per_s"], result["failures"]


def handshakes(settings: Settings, progress: Progress) -> Report:
    header = ["New TLS connections a second", "Adaptive", "Stock", "Cores used"]
    report = Report([header])
    for label, key in (("ECDSA P-256", "ecdsa"), ("RSA-2048", "rsa")):
        progress.show(label)
        with site() as directory:
            identity = self_signed(directory, "localhost", key)
            testbed = Testbed(workers=48, identity=identity)
            results = _take_turns(testbed, ("auto", "stock"), _shake_hands, settings)
        rates = [each.rate for each in results]
        cores = "/".join(f"{each.cores:.1f}" for each in results)
        report.table.append([label, *(f"{rate:,.0f}" for rate in rates), cores])
        report.checks.append(Check(f"{label}: over stock", ratio(*rates), "≥", 0.9))
        report.conditions.append(_none_failed(label, results))
    return report
