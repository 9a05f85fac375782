# SPDX-License-Identifier: Apache-2.0
"""The same bytes go to stock httpd and through the gateway, and all is compared."""

import contextlib
import re
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from ipaddress import ip_network
from typing import Any

from support import gateway
from support.client import PATIENCE_S, Client
from support.setups import CEILING_S, Server, Setup

_FIELDS = r"%a %{c}a %A %v %V %H %u %>s %B \"%r\" %{Host}i"
_TLS_FIELDS = "%{HTTPS}x %{SSL_PROTOCOL}x %{SSL_CIPHER}x %{SSL_TLS_SNI}x"
# In a pipeline httpd logs a request when it flushes it, so these depend on timing.
_STEP_FIELDS = "%k %X"
# Under TLS these count the handshake too, whose size varies.
_PLAIN_STEP_FIELDS = "%I %O"

_SAME_KEY = 'cp "$0/cert.pem" "$0/key.pem" . && exec "$@"'

_VARIES = [
    rb"(?<=\r\nDate: )[^\r]+",
    # In the order of a hash table with a random seed.
    rb"(?<=\r\nAllow: )[^\r]+",
    rb'(?<="REQUEST_TIME":)\d+',
    rb'(?<="SSL_SESSION_ID":")[0-9a-f]+',
]
#: Of a fixed length, unlike $_SERVER itself with its fraction of a second.
_ENVIRONMENT = """
    unset($_SERVER["REQUEST_TIME_FLOAT"]);
    ksort($_SERVER);
    echo json_encode($_SERVER + ["digest" => digest()], JSON_INVALID_UTF8_SUBSTITUTE);
"""


@dataclass(frozen=True)
class Talk:
    """What a client sends. It then reads until the server closes."""

    pieces: Sequence[bytes]
    pause_s: float = 0.005
    #: Each piece is a request, and is sent when the one before has been logged.
    in_step: bool = False
    half_close: bool = False
    #: Goes before the TLS handshake.
    preamble: bytes = b""


@dataclass(frozen=True)
class Outcome:
    received: list[bytes]
    close_notify: bool
    log: Sequence[str] = ()

    @property
    def statuses(self) -> list[int]:
        found = re.findall(rb"HTTP/1\.1 (\d{3}) ", b"\n".join(self.received))
        return [int(status) for status in found]


class Twins:
    """Two servers with one configuration and one document root."""

    def __init__(
        self, serve: Callable[..., Server], setup: Setup, **options: Any
    ) -> None:
        if setup.tls:
            fields = f"{_FIELDS} {_TLS_FIELDS} | {_STEP_FIELDS}"
        else:
            fields = f"{_FIELDS} | {_STEP_FIELDS} {_PLAIN_STEP_FIELDS}"
        log = f'GlobalLog twin.log "%{{c}}a:%{{remote}}p {fields}"\n'
        # A file's ETag is weak for the first second of its life.
        options["config"] = f"{log}FileETag None\n{options.get('config', '')}"
        options.setdefault("workers", 8)
        # Otherwise the Keep-Alive header differs on purpose.
        options.setdefault("maximum", options.get("keepalive_timeout", CEILING_S))
        # The two error logs are compared instead.
        options["logs"] = [r"AH\d{5}", "SSL Library Error", "php:error"]
        self.ours = gateway.start(serve, setup, **options)
        options["document_root"] = self.ours.docroot
        if setup.tls:
            options["prefix"] = ["sh", "-c", _SAME_KEY, str(self.ours.dir)]
        self.stock = gateway.start(serve, replace(setup, host="stock"), **options)
        gateway.publish_script(self.ours, "env.php", _ENVIRONMENT)
        self._seen: dict[tuple[int, str], tuple[str, Talk, Outcome]] = {}

    def play(self, server: Server, name: str, talk: Talk, client: Client) -> None:
        """Hold a talk with one of the two, for compare() to judge."""
        client.socket.sendall(talk.preamble)
        client.handshake()
        port = client.port
        peer = f"{client.socket.getsockname()[0]}:{port}"
        # A server that has refused a request need not read the rest.
        with contextlib.suppress(OSError):
            for n, piece in enumerate(talk.pieces):
                time.sleep(talk.pause_s if n else 0)
                while talk.in_step and len(_log(server)[peer]) < n:
                    assert client.since_send_s() < PATIENCE_S, f"{name}: no log line"
                    client.absorb(0.005)
                # Stock may look for more input after it has logged, and counts
                # a byte that it then finds in %I.
                if talk.in_step and n and server is self.stock:
                    server.await_rest()
                client.send(piece)
            if talk.half_close:
                client.socket.shutdown(socket.SHUT_WR)
        try:
            received = _normalise(client.read_to_end(), server, port)
        except TimeoutError:
            raise AssertionError(f"{name}: {server.host} did not close") from None
        with contextlib.suppress(OSError):
            client.socket.shutdown(socket.SHUT_WR)
        outcome = Outcome(re.split(rb'\r\n|,"', received), client.saw_close_notify)
        self._seen[server.pid, name] = peer, talk, outcome

    def run(self, talks: Mapping[str, Talk], at_once: int = 2) -> dict[str, Outcome]:
        # A port may come again, so each talk has an address of its own.
        sources = dict(zip(talks, ip_network("127.2.0.0/16").hosts(), strict=False))

        def play(job: tuple[str, Server]) -> None:
            name, server = job
            self.play(
                server, name, talks[name], server.connect(source=str(sources[name]))
            )

        jobs = [(name, server) for name in talks for server in (self.stock, self.ours)]
        with ThreadPoolExecutor(2 * at_once) as pool:
            list(pool.map(play, jobs))
        return self.compare()

    def compare(self) -> dict[str, Outcome]:
        """Stop both, and return what came of each talk if they agree on it."""
        self.stock.stop()
        self.ours.stop()
        stock, ours = self._outcomes(self.stock), self._outcomes(self.ours)
        assert_same(stock, ours, _only)
        assert _complaints(self.ours) == _complaints(self.stock)
        return ours

    def _outcomes(self, server: Server) -> dict[str, Outcome]:
        log = _log(server)
        return {
            name: replace(outcome, log=_comparable(log[peer], talk))
            for (pid, name), (peer, talk, outcome) in self._seen.items()
            if pid == server.pid
        }


def _log(server: Server) -> dict[str, list[str]]:
    """By the client's address and port."""
    by_peer = defaultdict(list)
    for line in (server.dir / "twin.log").read_text().split("\n")[:-1]:
        peer, _, rest = line.partition(" ")
        by_peer[peer].append(rest)
    return by_peer


def _comparable(lines: list[str], talk: Talk) -> list[str]:
    """Sorted, as a child may log a request after another has logged the next."""
    return sorted(line if talk.in_step else line.rpartition("|")[0] for line in lines)


def _normalise(received: bytes, server: Server, client_port: int) -> bytes:
    for pattern in _VARIES:
        received = re.sub(pattern, lambda found: b"*" * len(found[0]), received)
    for name, port in {b"CLIENT": client_port, b"SERVER": server.endpoint[1]}.items():
        received = re.sub(rb'(?:(?<=[":])|(?<=Port ))%d\b' % port, name, received)
    return received


def _complaints(server: Server) -> list[str]:
    return sorted(re.findall(r"AH\d{5}", "\n".join(server.unexpected_log_lines())))


def assert_same(
    stock: Mapping[str, Any],
    ours: Mapping[str, Any],
    only: Callable[[Any, Any], object],
) -> None:
    """`only` shows what its first outcome has that the second lacks."""
    differences = [
        f"{name}:\n  stock {only(stock[name], ours[name])}"
        f"\n  ours  {only(ours[name], stock[name])}"
        for name in stock
        if stock[name] != ours[name]
    ]
    assert not differences, "\n".join(differences)


def _only(one: Outcome, other: Outcome) -> str:
    lines = [line[:120] for line in one.received if line not in other.received]
    log = [line[:200] for line in one.log if line not in other.log]
    return f"{one.statuses} close_notify={one.close_notify} {lines[:8]} {log}"
