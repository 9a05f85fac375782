# SPDX-License-Identifier: Apache-2.0
"""A download mirror: slow downloads and idle browsers fill it, and newcomers arrive."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import machine
from bench.contenders import contender
from bench.crowd import Crowd, Json, site
from bench.progress import Progress
from bench.report import Check, Report
from bench.settings import Settings
from bench.testbed import Testbed
from support import build
from support.httpd import Httpd
from support.process import wait_for

_SIZE = 20_000
_DOWNLOAD_SHARE = 0.1
_DOWNLOAD_PATH = "/image.iso"
_DOWNLOAD_MBIT = 0.5
# Every download is under way until the last newcomer has come.
_DOWNLOAD_S = 15
_SETTLE_S = 3
_ARRIVALS_PER_S = 3000
_NEWCOMERS, _NEWCOMERS_S = 150, 5
_LIMIT_S = 120

# conf/mirror.conf's threads a child, and its event pool.
_WORKER_THREADS, _EVENT_THREADS, _EVENT_WORKERS = 250, 64, 1024


@dataclass(frozen=True)
class Outcome:
    mpm: str
    connections: int
    name: str
    #: These three are taken just before the newcomers arrive.
    held: int
    private_bytes: int
    shared_bytes: int
    #: The crowds' results.
    downloads: Json
    browsers: Json
    newcomers: Json

    @property
    def label(self) -> str:
        return f"{self.name} on {self.mpm}"

    @property
    def downloads_cut(self) -> int:
        return int(self.downloads["users"] - self.downloads["pages"])

    def newcomer_ms(self, statistic: str) -> float:
        if self.newcomers["pages"] < _NEWCOMERS:
            return float("inf")
        return float(self.newcomers["page_ms"][statistic])


def mirror(settings: Settings, progress: Progress) -> Report:
    size = int(settings.load.get("users", _SIZE))
    with site() as docroot:
        _write_download(docroot)
        outcomes = [
            _measure(mpm, size, name, settings, docroot, progress)
            for mpm in ("worker", "event")
            for name in ("stock", "auto")
        ]
    header = [
        "Server",
        "Held",
        "Newcomer ms",
        "p95",
        "Downloads cut",
        "Heap MB",
        "Shared KB",
    ]
    report = Report([header, *map(_row, outcomes)], data=outcomes)
    for stock, ours in zip(outcomes[::2], outcomes[1::2], strict=True):
        report.checks.append(
            Check(f"{ours.label}: downloads cut", ours.downloads_cut, "≤", 0)
        )
        report.conditions += _conditions(ours)
        report.checks += _memory_checks(stock, ours)
    return report


def _row(outcome: Outcome) -> list[str]:
    return [
        outcome.label,
        str(outcome.held),
        f"{outcome.newcomer_ms('median'):.1f}",
        f"{outcome.newcomer_ms('p95'):.1f}",
        str(outcome.downloads_cut),
        f"{outcome.private_bytes / 1e6:.0f}",
        f"{outcome.shared_bytes / 1e3:.0f}",
    ]


def _conditions(ours: Outcome) -> Iterator[Check]:
    yield Check(f"{ours.label}: share held", ours.held / ours.connections, "≥", 0.95)
    yield Check(
        f"{ours.label}: newcomers served", ours.newcomers["pages"], "≥", _NEWCOMERS
    )
    yield Check(f"{ours.label}: failed browsers", ours.browsers["failures"], "≤", 0)


def _memory_checks(stock: Outcome, ours: Outcome) -> Iterator[Check]:
    extra = round((ours.private_bytes - stock.private_bytes) / ours.connections)
    yield Check(f"{ours.label}: extra bytes a connection", extra, "<", 1024)
    if ours.mpm == "worker":
        each = round(ours.shared_bytes / ours.connections) or None
        yield Check(f"{ours.label}: shared bytes a worker", each, "<", 256)


def _httpd(mpm: str, size: int, name: str, settings: Settings, docroot: Path) -> Httpd:
    """The shipped settings, with the pool started whole and the browsers left to idle.

    On worker, the pool is just as large as the crowd, so that no worker is free.
    """
    workers, threads = (
        (size, _WORKER_THREADS) if mpm == "worker" else (_EVENT_WORKERS, _EVENT_THREADS)
    )
    config = f"""
        Include "{build.ROOT / "conf/mirror.conf"}"
        MaxRequestWorkers {workers}
        StartServers {workers // threads}
        KeepAliveTimeout {_LIMIT_S}
    """
    testbed = Testbed(mpm, workers, threads, tls=False, config=config)
    return testbed.httpd(contender(name), settings, docroot)


def _measure(
    mpm: str,
    size: int,
    name: str,
    settings: Settings,
    docroot: Path,
    progress: Progress,
) -> Outcome:
    downloaders = int(size * _DOWNLOAD_SHARE)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(_httpd(mpm, size, name, settings, docroot))

        def send(users: int, source: str, **options: Any) -> Crowd:
            # An address for each crowd, as one has only so many ports.
            load = {
                "path": "/files/5000.bin",
                "ramp": users / _ARRIVALS_PER_S,
                **options,
            }
            once = {"objects": "1,1", "think": 3_600_000, "rtt": 0, "warmup": 0}
            crowd = Crowd(
                server.url(),
                users=users,
                source=source,
                duration=_LIMIT_S,
                **once,
                **load,
            )
            return stack.enter_context(crowd)

        def await_pages(crowd: Crowd, users: int, who: str) -> None:
            while crowd.running() and crowd.pages() + crowd.failures() < users:
                progress.show(
                    f"{name} on {mpm}, {size}: {crowd.pages()} of {users} {who}"
                )
                time.sleep(0.2)

        browsers = send(size - downloaders, "127.0.0.3")
        await_pages(browsers, size - downloaders, "browsers")
        downloads = send(
            downloaders,
            "127.0.0.2",
            path=_DOWNLOAD_PATH,
            read_rate=_DOWNLOAD_MBIT,
            closing="oracle",
        )
        wait_for(
            lambda: len(downloads.progress()) >= _SETTLE_S, "the downloads to start"
        )
        held = machine.established(server.port)
        private = machine.private_bytes([server.pid, *server.children()])
        shared = machine.memfd_bytes(server.pid)

        newcomers = send(_NEWCOMERS, "127.0.0.4", ramp=_NEWCOMERS_S)
        await_pages(newcomers, _NEWCOMERS, "newcomers")
        await_pages(downloads, downloaders, "downloads")
        crowds = (downloads, browsers, newcomers)
        for crowd in crowds:
            crowd.stop()
        return Outcome(
            mpm, size, name, held, private, shared, *(c.result() for c in crowds)
        )


def _write_download(docroot: Path) -> None:
    file = docroot / _DOWNLOAD_PATH.lstrip("/")
    file.write_bytes(bytes(int(_DOWNLOAD_S * _DOWNLOAD_MBIT * 1e6 / 8)))
    file.chmod(0o644)
