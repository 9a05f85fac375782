# SPDX-License-Identifier: Apache-2.0
"""What one more idle TLS connection costs the gateway, and what it costs event."""

import contextlib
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
    results = {}
    with site() as docroot:
        for name in ("auto", "event"):
            progress.show(name)
            results[name] = _second_wave(name, settings, docroot)
    each_kb = {
        name: ratio(grown / 1000, count) or 0
        for name, (count, grown) in results.items()
    }
    rows = [[name, str(results[name][0]), f"{kb:.1f}"] for name, kb in each_kb.items()]
    ours, event = each_kb.values()
    return Report(
        [["Server", "Connections added", "kB each"], *rows],
        [
            Check(
                "auto: memory a connection over event",
                ratio(ours, event),
                "≤",
                1.1,
            )
        ],
        [
            Check(f"{name}: connections held", count, "≥", _WAVES[1] / 2)
            for name, (count, _) in results.items()
        ],
        data=results,
    )


def _second_wave(name: str, settings: Settings, docroot: Path) -> tuple[int, int]:
    """How many connections it added, and how many bytes."""
    testbed = Testbed(timeout="120s")
    readings = []
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(testbed.httpd(contender(name), settings, docroot))
        for users in _WAVES:
            load = {"users": users, "ramp": _WAVE_S, "duration": 120}
            crowd = stack.enter_context(Crowd(server.url(tls=True), **_VISIT, **load))
            crowd.await_pages(users, 60)
            readings.append(
                (
                    machine.established(server.tls_port),
                    machine.private_bytes([server.pid]),
                )
            )
    first, second = readings
    return second[0] - first[0], second[1] - first[1]
