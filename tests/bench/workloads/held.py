# SPDX-License-Identifier: Apache-2.0
"""What one more idle TLS connection costs the gateway, and what it costs event."""

import contextlib
import math
from pathlib import Path

from bench import machine
from bench.contenders import contender
from bench.crowd import Crowd, site
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.settings import Settings
from bench.testbed import Testbed

# The first wave makes every worker touch its memory, so that the second adds
# only what its connections need.
_WAVES = (500, 1000)
_WAVE_S = 2
_VISIT = {"objects": "1,1", "path": "/files/5000.bin", "think": 3_600_000, "rtt": 0}


def held(settings: Settings, progress: Progress) -> Report:
    report = Report([["kB an idle TLS connection", "Adaptive", "event"]])
    with site() as docroot:
        for protocol, http2, limit in (("HTTP/1.1", False, 1.1), ("HTTP/2", True, 0.5)):
            each_kb = []
            for name in ("auto+h2", "event"):
                progress.show(f"{name}, {protocol}")
                count, grown = _second_wave(name, http2, settings, docroot)
                each_kb.append(grown / 1000 / count if count else math.inf)
                what = f"{name}: {protocol} connections held"
                report.conditions.append(Check(what, count, "≥", _WAVES[1] / 2))
            report.table.append([protocol, *(f"{kb:.1f}" for kb in each_kb)])
            what = f"{protocol}: memory a connection over event"
            report.checks.append(Check(what, ratio(*each_kb), "≤", limit))
    return report


def _second_wave(
    name: str, http2: bool, settings: Settings, docroot: Path
) -> tuple[int, int]:
    """How many connections of that protocol it added, and how many bytes."""
    testbed = Testbed(timeout="120s")
    readings = []
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(testbed.httpd(contender(name), settings, docroot))
        for users in _WAVES:
            load = {"users": users, "ramp": _WAVE_S, "duration": 120, "http2": http2}
            crowd = stack.enter_context(Crowd(server.url(tls=True), **_VISIT, **load))
            crowd.await_pages(users, 60)
            readings.append(
                (
                    machine.established(server.tls_port),
                    machine.private_bytes(machine.family([server.pid])),
                )
            )
        crowd.stop()
        if http2 and not crowd.result()["http2_connections"]:
            return 0, 0
    first, second = readings
    return second[0] - first[0], second[1] - first[1]
