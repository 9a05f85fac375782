# SPDX-License-Identifier: Apache-2.0
"""A small PHP site, and the kinds of traffic that take one down."""

import contextlib
import itertools
import os
import random
import socket
import string
import threading
from collections.abc import Callable, Iterator
from typing import Any

from live.operator.tools import SHIPPED_CONFIG, STATUS_MODULES
from support.client import CHROME, request_bytes
from support.setups import Server

CLOSE = {**CHROME, "Connection": "close"}
ONE_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
OPTIONS: dict[str, Any] = {
    "modules": ["php", *STATUS_MODULES],
    "config": f"""
        {SHIPPED_CONFIG}
        AddHandler application/x-httpd-php .php
        php_value memory_limit -1
        SendBufferSize 65536
    """,
}

#: Each takes as long as the file "database" says, in milliseconds.
PAGES = ("home", "news", "cart", "about")

# By CPU time: a loop on the clock would end as soon on a CPU that is shared.
_COMPUTE = """
    function cpu_ms() {
        $used = getrusage();
        return ($used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"]) * 1000
            + ($used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"]) / 1000;
    }
    function compute($ms) { for ($end = cpu_ms() + $ms; cpu_ms() < $end;); }
"""

_PAGE = """
    while (file_exists("lock")) usleep(100000);
    usleep(1000 * file_get_contents("database"));
    if (file_exists("costly")) compute(40);
"""

_SCRIPTS = {
    **dict.fromkeys(PAGES, _PAGE),
    "search": "usleep(700000);",
    "store": 'while (!file_exists("over")) usleep(250000);',
    "export": 'for ($i = 0; $i < 4000; $i++) echo str_repeat("x", 16000);',
    "report": '$rows = str_repeat("x", 60 << 20); usleep(700000);',
    "render": "compute(150);",
}


class Site:
    """Clients that go on until the `with` block ends."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._over = threading.Event()
        self._threads: list[threading.Thread] = []
        self._addresses = (
            f"127.{10 + n // 250 % 200}.{n % 250}.1" for n in itertools.count()
        )
        self._lock = threading.Lock()
        self.set_database_ms(10)
        for name, code in _SCRIPTS.items():
            server.publish(f"{name}.php", f"<?php {_COMPUTE} {code}")

    def __enter__(self) -> "Site":
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self.server.publish("over", "")
        (self.server.docroot / "lock").unlink(missing_ok=True)
        self.set_database_ms(0)
        for thread in self._threads:
            thread.join()

    def set_database_ms(self, duration_ms: int) -> None:
        self.server.publish("database.new", str(duration_ms))
        (self.server.docroot / "database.new").rename(self.server.docroot / "database")

    def new_address(self) -> str:
        with self._lock:
            return next(self._addresses)

    def ask(
        self, count: int, path: str, source: str | None = None, reads: bool = True
    ) -> None:
        """Clients that ask again when answered, by default from a new network.

        In the path, {word} is a new word each time. The first requests are all sent
        before any thread starts, since the queue gives its last worker to a trickle.
        """

        def send() -> socket.socket:
            return self._send(path, source or self.new_address())

        def client(first: socket.socket) -> Callable[[], None]:
            sent = [first]
            return lambda: self._read(sent.pop() if sent else send(), reads)

        for first in [send() for _ in range(count)]:
            self._repeat(client(first))

    def browse(self, count: int, pause_s: float = 0.2) -> None:
        """Visitors, who load a page and a file, and pause."""

        def visitor(pages: Iterator[str], source: str) -> Callable[[], None]:
            def visit() -> None:
                self._read(self._send(f"/{next(pages)}.php", source))
                self._read(self._send("/index.html", source))
                self._over.wait(pause_s)

            return visit

        for number in range(count):
            pages = itertools.islice(itertools.cycle(PAGES), number, None)
            self._repeat(visitor(pages, self.new_address()))

    def _repeat(self, action: Callable[[], None]) -> None:
        def run() -> None:
            action()
            while not self._over.is_set():
                action()

        self._threads.append(threading.Thread(target=run))
        self._threads[-1].start()

    def _send(self, path: str, source: str) -> socket.socket:
        client = socket.create_connection(self.server.endpoint, 30, (source, 0))
        word = "".join(random.choices(string.ascii_lowercase, k=8))
        client.sendall(request_bytes(path.format(word=word), CLOSE))
        return client

    def _read(self, client: socket.socket, reads: bool = True) -> None:
        with client:
            client.settimeout(0.25)
            while not self._over.wait(0 if reads else 0.25):
                with contextlib.suppress(TimeoutError):
                    if not client.recv(65536 if reads else 1000):
                        return
