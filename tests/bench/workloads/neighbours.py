# SPDX-License-Identifier: Apache-2.0
"""Clients and sites that are costly to a gateway, and so could slow all the others.

Each table has the same columns, so that the documentation can join them.
"""

import contextlib
import dataclasses
import http.client
import os
import resource
import socket
import ssl
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import machine
from bench.contenders import contender
from bench.crowd import Crowd, php, publish, site
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.scenario import Scenario
from bench.settings import Settings
from bench.targets import no_failures, versus
from bench.testbed import DEBIAN_POOL, LOOPBACK_USERS, Testbed
from bench.workloads.floods import ONE_REQUEST
from bench.workloads.rates import HANDSHAKING
from support.certificates import TLS_1_3, client_context, self_signed
from support.httpd import Httpd
from support.process import wait_for

_HEADER = ["", "Adaptive", "Stock"]
_NAMES = ("auto", "stock")
_FILE = "/files/100.bin"
_AT_ONCE = {"rtt": 0, "pause": 0, "think": 0, "ramp": 0, "safari_share": 0}


def _row(label: str, values: Sequence[float], digits: int = 1) -> list[str]:
    return [label, *(f"{value:,.{digits}f}" for value in values)]


def _with_key(
    scenario: Scenario, key: str, settings: Settings, progress: Progress
) -> Report:
    with tempfile.TemporaryDirectory(prefix="aka-") as directory:
        identity = self_signed(Path(directory), "localhost", key)
        testbed = dataclasses.replace(scenario.testbed, identity=identity)
        return dataclasses.replace(scenario, testbed=testbed)(settings, progress)


_VISITOR = {**_AT_ONCE, "users": 1, "objects": "1,1", "path": _FILE, "think": 20}
_HANDSHAKES = Scenario(
    _NAMES,
    {**_VISITOR, "warmup": 2, "duration": 3},
    [versus("auto", "mean page time", "≤", 3, "stock")],
    Testbed(workers=48),
    [no_failures],
    {"handshakes": {**HANDSHAKING, "surge": "1,600"}},
    table=lambda runs: [
        _HEADER,
        _row(
            "A visitor's mean ms, beside 32 clients' RSA-4096 handshakes",
            [run.page_ms("mean") for run in runs.values()],
        ),
    ],
)


def costly_handshakes(settings: Settings, progress: Progress) -> Report:
    return _with_key(_HANDSHAKES, "rsa4096", settings, progress)


_HOSTS = [f"site{number}.test" for number in range(1000)]
_MANY_NAMES = Scenario(
    _NAMES,
    {
        **_AT_ONCE,
        "users": 8,
        "objects": "20,20",
        "page_path": " ".join(host + _FILE for host in _HOSTS),
        "path": _FILE,
        "closing": "oracle",
        "warmup": 0,
        "duration": 5,
    },
    [versus("auto", "CPU a request", "≤", 1.2, "stock")],
    Testbed(workers=16, hosts=dict.fromkeys(_HOSTS)),
    [no_failures],
    table=lambda runs: [
        _HEADER,
        _row(
            "CPU µs a request, with 1,000 TLS names",
            [run.request_cpu_us for run in runs.values()],
            digits=0,
        ),
    ],
)


def many_names(settings: Settings, progress: Progress) -> Report:
    return _with_key(_MANY_NAMES, "rsa", settings, progress)


_RECORD_CLIENTS, _RECORDS = 8, 200_000


def tiny_records(settings: Settings, progress: Progress) -> Report:
    times = []
    with site() as docroot:
        for name in _NAMES:
            progress.show(name)
            with Testbed().httpd(contender(name), settings, docroot) as server:
                times.append(_ms_beside_tiny_records(server))
    return Report(
        [
            _HEADER,
            _row(
                "A visitor's median ms, beside 8 clients' one-byte TLS records", times
            ),
        ],
        [Check("auto: a visitor's ms", times[0], "≤", 5)],
    )


def _ms_beside_tiny_records(server: Httpd) -> float:
    context = client_context(TLS_1_3)
    visitor = http.client.HTTPSConnection(
        server.address, server.tls_port, timeout=30, context=context
    )

    def visit_ms() -> float:
        time.sleep(0.01)
        started = time.monotonic()
        visitor.request("GET", _FILE)
        if len(visitor.getresponse().read()) != 100:
            raise RuntimeError("the visitor got a wrong answer")
        return 1000 * (time.monotonic() - started)

    with contextlib.closing(visitor), ThreadPoolExecutor(_RECORD_CLIENTS) as threads:
        uploads = [_Upload(server, context) for _ in range(_RECORD_CLIENTS)]
        visit_ms()
        sending = [threads.submit(upload.send) for upload in uploads]
        times = [visit_ms()]
        while not any(future.done() for future in sending):
            times.append(visit_ms())
        for future in sending:
            future.result()
    return statistics.median(times)


class _Upload:
    """A request with a record for each byte of its body.

    It is encrypted beforehand, or the client would be slower than the server.
    """

    def __init__(self, server: Httpd, context: ssl.SSLContext) -> None:
        self._socket = socket.create_connection((server.address, server.tls_port), 60)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing)
        while not self._tls.version():
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                self._exchange()
        head = f"POST {_FILE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {_RECORDS}"
        self._tls.write(f"{head}\r\n\r\n".encode())
        self._socket.sendall(self._outgoing.read())
        for _ in range(_RECORDS):
            self._tls.write(b"x")

    def send(self) -> None:
        """Returns once the server has read it all, and answered."""
        with self._socket:
            answer = b""
            while not answer:
                self._exchange()
                with contextlib.suppress(ssl.SSLWantReadError):
                    answer = self._tls.read()
        if not answer.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"an upload was answered with {answer!r}")

    def _exchange(self) -> None:
        self._socket.sendall(self._outgoing.read())
        if not (received := self._socket.recv(65536)):
            raise ConnectionError("the server closed an upload's connection")
        self._incoming.write(received)


_LARGE_FILE, _LARGE_BYTES = "large.bin", 200_000_000
_DOWNLOADS, _DOWNLOAD_ROUNDS = 3, 3
# Each is mounted on "root" in a private namespace, which ends with its server.
_MOUNTS = {
    "overlayfs": "mount -t overlay -olowerdir=lower,upperdir=up,workdir=work no root",
    "tmpfs": "mount -t tmpfs no root && cp -p lower/* root",
}


def cannot_mount() -> str | None:
    if os.geteuid() != 0:
        return "mounting needs root"
    probe = subprocess.run(
        ["unshare", "--mount", "true"], capture_output=True, check=False
    )
    return "mount namespaces are not permitted" if probe.returncode else None


def file_systems(settings: Settings, progress: Progress) -> Report:
    report = Report([_HEADER])
    with site() as directory:
        lower = directory / "lower"
        lower.mkdir()
        publish(lower / _LARGE_FILE, bytes(_LARGE_BYTES))
        for system, mount in _MOUNTS.items():
            progress.show(system)
            with contextlib.ExitStack() as stack:
                servers = [
                    stack.enter_context(_serving(name, mount, lower, settings))
                    for name in _NAMES
                ]
                rounds = [list(map(_ms_a_gb, servers)) for _ in range(_DOWNLOAD_ROUNDS)]
            costs = [statistics.median(each) for each in zip(*rounds, strict=True)]
            report.table.append(_row(f"CPU ms a GB, from {system}", costs, digits=0))
            report.checks.append(
                Check(f"{system}: CPU over stock", ratio(*costs), "≤", 1.1)
            )
    return report


@contextlib.contextmanager
def _serving(name: str, mount: str, lower: Path, settings: Settings) -> Iterator[Httpd]:
    with site() as home:
        (home / "lower").symlink_to(lower)
        for part in ("up", "work", "root"):
            (home / part).mkdir()
        server = Testbed(tls=False).httpd(contender(name), settings, home / "root")
        script = f'cd "$0" && {mount} && exec "$@"'
        server.prefix = ["unshare", "--mount", "sh", "-c", script, str(home)]
        with server:
            yield server


def _ms_a_gb(server: Httpd) -> float:
    load = {**_VISITOR, "path": f"/{_LARGE_FILE}", "pages": _DOWNLOADS, "warmup": 0}
    before_us = machine.cpu_us([server.pid])
    with Crowd(server.url(), **load) as crowd:
        if crowd.result()["requests"] != _DOWNLOADS:
            raise RuntimeError(f"a download failed:\n{server.error_log()}")
    gigabytes = _DOWNLOADS * _LARGE_BYTES / 1e9
    return (machine.cpu_us([server.pid]) - before_us) / 1000 / gigabytes


_HELLOS, _BUDGET_MIB, _PAGES_AFTER = 12_000, 200, 80
_HELD_S, _RECOVERY_S = 3, 24
_KEPT_MIB = _BUDGET_MIB / 10
# Two full records of a ClientHello that says it has 60,000 bytes.
_RECORD = b"\x16\x03\x01\x40\x00"
_HELLO = b"\x01" + (60_000).to_bytes(3, "big") + b"\x03\x03"
_PART_OF_A_HELLO = _RECORD + _HELLO.ljust(16384, b"\0") + _RECORD + bytes(16384)


def stopped_hellos(settings: Settings, progress: Progress) -> Report:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    results = []
    with site() as docroot:
        for name in (f"auto-{_BUDGET_MIB}M", "stock"):
            progress.show(name)
            with DEBIAN_POOL.httpd(contender(name), settings, docroot) as server:
                results.append(_meet_hellos(server))
    peak, kept, served = zip(*results, strict=True)
    return Report(
        [
            _HEADER,
            _row("Peak MiB, while 12,000 clients stop inside a hello", peak, digits=0),
            _row("MiB not given back once they have left", kept, digits=0),
        ],
        [
            Check("auto: peak MiB", peak[0], "≤", _BUDGET_MIB),
            Check("auto: MiB not given back", kept[0], "≤", _KEPT_MIB),
            Check("auto: pages served afterwards", served[0], "≥", _PAGES_AFTER),
        ],
    )


def _meet_hellos(server: Httpd) -> tuple[float, float, int]:
    """The peak MiB, the MiB that stay in use, and the pages served afterwards."""
    before_mib = machine.pss_mib([server.pid])

    def kept_mib() -> float:
        return max(machine.pss_mib([server.pid]) - before_mib, 0)

    with (
        machine.sampling_memory([server.pid]) as samples,
        contextlib.ExitStack() as stack,
    ):
        for number in range(_HELLOS):
            client = stack.enter_context(socket.socket())
            client.setblocking(False)
            client.bind((f"127.3.{number // 250}.{number % 250 + 1}", 0))
            client.connect_ex((server.address, server.tls_port))
            # A server that has no room for it does not have to listen.
            with contextlib.suppress(OSError):
                client.send(_PART_OF_A_HELLO)
            time.sleep(0.0001)
        time.sleep(_HELD_S)
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: kept_mib() <= _KEPT_MIB, "memory", _RECOVERY_S)
    kept = kept_mib()
    load = {**ONE_REQUEST, "path": php(ms=20), "users": _PAGES_AFTER, "pages": 1}
    load |= {"source": LOOPBACK_USERS, "addresses": _PAGES_AFTER}
    with Crowd(server.url(tls=True), **load, ramp=1, warmup=0, duration=4) as crowd:
        return max(mib for _, mib in samples), kept, crowd.result()["pages"]
