# SPDX-License-Identifier: Apache-2.0
"""A PHP site whose requests do as they are told, and keep a journal.

A request at a closed gate waits as for a stuck store. So a test can fill the
pool, look at who got in, and depend on no speed.
"""

import contextlib
import fcntl
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import urlencode

from support.client import CHROME, Client, request_bytes
from support.process import wait_for
from support.setups import Server, Setup

GATEWAY = Setup("prefork", gateway=True)

_CONFIG = """
AliasMatch ^/(?!index.html|large|status) ${DOCROOT}/work.php
AddHandler application/x-httpd-php .php
php_value memory_limit -1
<Location /status>
    SetHandler adaptive-keepalive-status
</Location>
"""


class Entry(NamedTuple):
    what: str
    tag: str
    mb: int
    pid: int


class Site:
    """Every path runs work.php, but /index.html, /large and /status."""

    def __init__(
        self, serve: Callable[..., Server], setup: Setup = GATEWAY, **options: Any
    ) -> None:
        options["config"] = _CONFIG + options.get("config", "")
        options["modules"] = ["alias", "php", *options.get("modules", ())]
        self.server = serve(setup, **options)
        script = Path(__file__).with_name("apps") / "work.php"
        self.server.publish("work.php", script.read_text())
        self.server.publish("journal", "", 0o666)
        self._gates: dict[str, IO[str]] = {}
        self._numbers = itertools.count()

    def close_gate(self, name: str) -> None:
        self.server.publish(name, "")
        self._gates[name] = (self.server.docroot / name).open()
        fcntl.flock(self._gates[name], fcntl.LOCK_EX)

    def open_gates(self) -> None:
        while self._gates:
            gate = self._gates.popitem()[1]
            fcntl.flock(gate, fcntl.LOCK_UN)
            gate.close()

    def send(
        self,
        path: str,
        *,
        source: str | None = None,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        preface: bytes = b"",
        **work: object,
    ) -> Client:
        """From a new address, unless one is given. A * is a new word."""
        n = next(self._numbers)
        client = self.server.connect(source=source or f"127.9.{n // 250}.{n % 250 + 1}")
        client.socket.settimeout(60)
        if "gate" in work and work["gate"] not in self._gates:
            self.close_gate(str(work["gate"]))
        fields = {
            **CHROME,
            "X-Work": urlencode({"tag": path, **work}),
            **(headers or {}),
        }
        target = path.replace("*", "".join(chr(ord("a") + int(d)) for d in str(n)))
        client.send(preface + request_bytes(target, fields, body=body))
        return client

    def burst(self, count: int, path: str, **options: Any) -> list[Client]:
        return [self.send(path, **options) for _ in range(count)]

    def get(self, path: str, **options: Any) -> None:
        assert_answered([self.send(path, **options)])

    @contextlib.contextmanager
    def crowd(self, clients: int, path: str, work: dict[str, Any]) -> Iterator[None]:
        """Each asks again as soon as it is answered. `work` may be changed."""
        stop = threading.Event()

        def ask() -> None:
            while not stop.is_set():
                self.get(path, **work)

        with ThreadPoolExecutor(clients) as pool:
            futures = [pool.submit(ask) for _ in range(clients)]
            try:
                yield
            finally:
                stop.set()
        for future in futures:
            future.result()

    def journal(self) -> list[Entry]:
        lines = (self.server.docroot / "journal").read_text().split("\n")[:-1]
        return [Entry(w, t, int(m), int(p)) for w, t, m, p in map(str.split, lines)]

    def started(self, tag: str) -> int:
        return sum(entry[:2] == ("start", tag) for entry in self.journal())

    def await_started(self, tag: str, count: int) -> None:
        wait_for(lambda: self.started(tag) >= count, f"{count} of {tag} to start")

    def await_queued(self, count: int) -> None:
        def is_reached() -> bool:
            return bool(self.server.state()["gateway"]["queued"] == count)

        wait_for(is_reached, f"{count} to be queued")

    def most_at_once(self, tag: str) -> int:
        return self._peak(lambda entry: entry.tag == tag)

    def peak_mb(self) -> int:
        """The most that the scripts have held between them."""
        return self._peak(lambda entry: entry.mb)

    def _peak(self, size: Callable[[Entry], int]) -> int:
        signs = {"start": 1, "end": -1}
        return max(
            itertools.accumulate(signs[e.what] * size(e) for e in self.journal()),
            default=0,
        )


def assert_answered(clients: Sequence[Client]) -> None:
    statuses = [client.read_response().status for client in clients]
    assert statuses == [200] * len(clients)
    for client in clients:
        client.close()
