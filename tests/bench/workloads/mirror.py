# SPDX-License-Identifier: Apache-2.0
"""Tens of thousands of connections on Debian's prefork pool, in plain HTTP."""

import contextlib
import dataclasses
import math
import time
from dataclasses import dataclass
from pathlib import Path

from bench import machine
from bench.contenders import Contender, Role, contender
from bench.crowd import Crowd, Json, publish, site
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.settings import Settings
from bench.testbed import DEBIAN_POOL, state
from support.httpd import Httpd

_DOWNLOADS, _CONNECTIONS = 20_000, 83_000
# A process may have only so many descriptors, and an address so many ports.
_CROWD_SIZE = 10_000
_ARRIVALS_PER_S = 4000
_LIMIT_S = 120

_FILE, _FILE_BYTES = "image.iso", 10_000_000
# Two cores have to carry both ends of every download.
_DOWNLOAD_MBIT = 0.016
# By then each has read more than its sockets' buffers can hold.
_SETTLE_S = 14
_NEWCOMERS, _NEWCOMERS_S = 200, 6

# The kernel's default buffers for this many would exceed net.ipv4.tcp_mem.
_TESTBED = dataclasses.replace(
    DEBIAN_POOL,
    tls=False,
    php=False,
    timeout=f"{_LIMIT_S}s",
    config="EnableSendfile On\nSendBufferSize 8192",
)
_EVENT = Contender(
    "event",
    Role.REFERENCE,
    mpm="event",
    workers=1024,
    threads=64,
    config="AsyncRequestWorkerFactor 32",
)


@dataclass(frozen=True)
class Outcome:
    #: Downloads that got bytes in the last five seconds.
    progressing: int
    failures: int
    mib: float
    machine_cpu: float
    #: The crowd's result.
    newcomers: Json
    state: Json | None

    @property
    def newcomer_ms(self) -> float:
        served = self.newcomers["pages"] == _NEWCOMERS
        return float(self.newcomers["page_ms"]["median"]) if served else math.inf


def _send(
    stack: contextlib.ExitStack, server: Httpd, users: int, net: int, **options: object
) -> list[Crowd]:
    """Users who ask once and then stay, each from an address of its own."""
    load = {
        "objects": "1,1",
        "path": "/files/100.bin",
        "think": 1_000_000,
        "rtt": 0,
        "safari_share": 0.4,
        "ramp": users / _ARRIVALS_PER_S,
        "warmup": 0,
        "duration": _LIMIT_S,
        **options,
    }
    sizes = [min(_CROWD_SIZE, users - sent) for sent in range(0, users, _CROWD_SIZE)]
    return [
        stack.enter_context(
            Crowd(
                server.url(),
                users=size,
                addresses=size,
                source=f"127.{net + number}.0.1",
                seed=net + number,
                **load,
            )
        )
        for number, size in enumerate(sizes)
    ]


def _results(crowds: list[Crowd]) -> list[Json]:
    for crowd in crowds:
        crowd.stop()
    return [crowd.result() for crowd in crowds]


def mirror(settings: Settings, progress: Progress) -> Report:
    size = int(settings.load.get("users", _DOWNLOADS))
    outcomes = {}
    with site() as docroot:
        publish(docroot / _FILE, bytes(_FILE_BYTES))
        for who in (contender("auto"), _EVENT):
            progress.show(f"{size} downloads from {who.name}")
            outcomes[who.name] = _download(who, size, settings, docroot)
    ours, event = outcomes.values()
    first_byte = ratio(ours.newcomer_ms, event.newcomer_ms)
    return Report(
        [
            ["Server", "Progressing", "Newcomer ms", "MiB"],
            *(
                [name, f"{o.progressing:,}", f"{o.newcomer_ms:.2f}", f"{o.mib:,.0f}"]
                for name, o in outcomes.items()
            ),
        ],
        [
            Check("auto: downloads progressing", ours.progressing, "≥", size),
            Check("auto: newcomer's wait over event", first_byte, "≤", 1.2),
            Check("auto: memory over event", ratio(ours.mib, event.mib), "≤", 1),
        ],
        [
            Check("auto: failed requests", ours.failures, "≤", 0),
            Check("void, as event stalled downloads", size - event.progressing, "≤", 0),
            Check("void, as event was short of CPU", event.machine_cpu, "≤", 0.85),
        ],
        data=outcomes,
    )


def _download(who: Contender, size: int, settings: Settings, docroot: Path) -> Outcome:
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(_TESTBED.httpd(who, settings, docroot))
        slowly = {"path": f"/{_FILE}", "read_rate": _DOWNLOAD_MBIT}
        downloads = _send(stack, server, size, 2, **slowly)
        time.sleep(size / _ARRIVALS_PER_S + _SETTLE_S)
        cpu = machine.CpuMeter()
        briefly = {"ramp": _NEWCOMERS_S, "duration": _NEWCOMERS_S + 2, "pages": 1}
        newcomers = _send(stack, server, _NEWCOMERS, 1, **briefly)[0].result()
        busy, mib = cpu.busy_share(), machine.pss_mib([server.pid])
        status = state(server)
        results = _results(downloads)
    return Outcome(
        sum(result["receiving"] for result in results),
        sum(result["failures"] for result in (newcomers, *results)),
        mib,
        busy,
        newcomers,
        status,
    )


def connections(settings: Settings, progress: Progress) -> Report:
    """As many as the most that HEAnet's mirror reports from a test."""
    size = int(settings.load.get("users", _CONNECTIONS))
    with site() as docroot, contextlib.ExitStack() as stack:
        progress.show(f"{size} connections")
        server = stack.enter_context(
            _TESTBED.httpd(contender("auto"), settings, docroot)
        )
        crowds = _send(stack, server, size, 1)
        _await_served(crowds, size)
        held, mib = machine.established(server.port), machine.pss_mib([server.pid])
        full = [
            limit
            for used, limit in machine.descriptor_use([server.pid])
            if used > 0.8 * limit
        ]
        status = state(server)
        served = sum(result["pages"] for result in _results(crowds))
    report = Report(
        [
            ["Server", "Clients", "Served", "Held", "MiB"],
            ["auto", f"{size:,}", f"{served:,}", f"{held:,}", f"{mib:,.0f}"],
        ],
        [
            Check("auto: clients served", served, "≥", size),
            Check("auto: connections held", held, "≥", size),
        ],
        data={"state": status},
    )
    if held < size:
        report.findings.append(
            f"the limit met was {full[0]:,} descriptors a process."
            if full
            else "no process was near its limit on descriptors."
        )
    return report


def _await_served(crowds: list[Crowd], size: int) -> None:
    """Until all are, or for five seconds none has been."""
    counts: list[int] = []
    while len(counts) < 6 or counts[-1] > counts[-6]:
        time.sleep(1)
        counts.append(sum(crowd.pages() + crowd.failures() for crowd in crowds))
        if counts[-1] >= size:
            return
