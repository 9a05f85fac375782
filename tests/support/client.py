# SPDX-License-Identifier: Apache-2.0
"""An HTTP/1 client that controls every byte, and never retries or reconnects."""

import collections
import contextlib
import functools
import select
import socket
import ssl
import struct
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

Headers = Mapping[str, str]

_WEBKIT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"
_BROWSER: Headers = {
    "Connection": "keep-alive",
    "Accept-Language": "en-US,en;q=0.9",
    "Upgrade-Insecure-Requests": "1",
}
CHROME: Headers = {
    **_BROWSER,
    "User-Agent": f"{_WEBKIT} Chrome/120.0.0.0 Safari/537.36",
}
FIREFOX: Headers = {
    **_BROWSER,
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/128.0",
}
SAFARI: Headers = {
    **_BROWSER,
    "User-Agent": f"{_WEBKIT} Version/17.4 Safari/605.1.15",
}
IOS_CHROME: Headers = {
    **_BROWSER,
    "User-Agent": f"{_WEBKIT} CriOS/120.0.0.0 Mobile/15E148 Safari/604.1",
}
SCRIPT: Headers = {"Connection": "keep-alive", "User-Agent": "python-requests/2.31"}
PROXIED: Headers = {**CHROME, "X-Forwarded-For": "192.0.2.1"}

# Far beyond any wait that a test means, and short of the ceiling they use.
PATIENCE_S = 20


class Closed(ConnectionError):
    """The server ended the connection where more was expected."""


@dataclass
class Response:
    status: int
    #: Names are in lower case. The values of a repeated one are joined.
    headers: dict[str, str]
    body: bytes = b""

    @property
    def announces_close(self) -> bool:
        return "close" in self.headers.get("connection", "").lower()


def request_bytes(
    path: str = "/index.html",
    headers: Headers = CHROME,
    *,
    body: bytes | None = None,
    method: str | None = None,
    version: str = "1.1",
) -> bytes:
    """A GET, or a POST if there is a body."""
    fields = {"Host": "localhost", **headers}
    if body is not None:
        fields["Content-Length"] = str(len(body))
    method = method or ("GET" if body is None else "POST")
    lines = [f"{method} {path} HTTP/{version}"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return "\r\n".join([*lines, "", ""]).encode() + (body or b"")


@functools.lru_cache(maxsize=8)
def _tls_context(certificate: Path, alpn: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(certificate)
    context.set_alpn_protocols([alpn])
    # A system's openssl.cnf may prefer a curve that is many times slower.
    context.set_ecdh_curve("prime256v1")
    return context


class Client:
    """One connection. Given a certificate it speaks TLS, from the first send.

    TLS runs over memory buffers, so that a test can send part of a record and
    can tell close_notify from a bare FIN.
    """

    def __init__(
        self,
        address: tuple[str, int],
        certificate: Path | None = None,
        *,
        source: str | None = None,
        slow_reader: bool = False,
        alpn: str = "http/1.1",
        context: ssl.SSLContext | None = None,
        server_name: str | None = None,
        session: ssl.SSLSession | None = None,
    ) -> None:
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.socket = socket.socket(family)
        self.socket.settimeout(PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if slow_reader:
            # What we do not read then stays in the server's send buffer.
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
        if source:
            self.socket.bind((source, 0))
        self._sent_at = time.monotonic()
        self.socket.connect(address)
        self.saw_close_notify = False
        self._received = bytearray()
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = None
        self._shaken = False
        if certificate:
            self._tls = (context or _tls_context(certificate, alpn)).wrap_bio(
                self._incoming, self._outgoing, False, server_name, session
            )

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()

    def reset(self) -> None:
        """Leave with an RST, as a killed program with unread input does."""
        no_linger = struct.pack("ii", 1, 0)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        self.close()

    @property
    def port(self) -> int:
        return int(self.socket.getsockname()[1])

    @property
    def tls(self) -> ssl.SSLObject:
        assert self._tls
        return self._tls

    def advance_handshake(self) -> bytes:
        """Our next flight of the TLS handshake, for the caller to send."""
        assert self._tls
        while True:
            try:
                self._tls.do_handshake()
                self._shaken = True
            except ssl.SSLWantReadError:
                if not self._outgoing.pending:
                    self._incoming.write(self._recv_or_raise())
                    continue
            return self._outgoing.read()

    def handshake(self) -> None:
        while self._tls and not self._shaken:
            self.socket.sendall(self.advance_handshake())

    def encode(self, data: bytes) -> bytes:
        """What data looks like on the wire. The caller must send all of it."""
        if not self._tls:
            return data
        self.handshake()
        self._tls.write(data)
        return self._outgoing.read()

    def send(self, data: bytes) -> None:
        wire = self.encode(data)
        self._sent_at = time.monotonic()
        self.socket.sendall(wire)

    def since_send_s(self) -> float:
        """An upper bound on how long the server can have seen us idle."""
        return time.monotonic() - self._sent_at

    def request(
        self,
        path: str = "/index.html",
        headers: Headers = CHROME,
        *,
        body: bytes | None = None,
    ) -> Response:
        self.send(request_bytes(path, headers, body=body))
        return self.read_response()

    def read(self, size: int) -> bytes:
        while len(self._received) < size:
            self._fill()
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def read_to_end(self) -> bytes:
        """All that comes until the server closes or resets the connection."""
        with contextlib.suppress(ConnectionError):
            while True:
                self._fill()
        return self.read(len(self._received))

    def absorb(self, within_s: float) -> None:
        """Take in what has come, for a later read."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        if poller.poll(within_s * 1000):
            self._fill()

    def read_head(self) -> Response:
        status, *fields = self._read_until(b"\r\n\r\n").decode().split("\r\n")
        values = collections.defaultdict(list)
        for name, _, value in (field.partition(":") for field in fields):
            values[name.lower()].append(value.strip())
        headers = {name: ", ".join(parts) for name, parts in values.items()}
        return Response(int(status.split()[1]), headers)

    def read_body(self, response: Response) -> bytes:
        if response.headers.get("transfer-encoding") != "chunked":
            return self.read(int(response.headers.get("content-length", 0)))
        body = b""
        while size := int(self._read_until(b"\r\n"), 16):
            body += self.read(size + 2)[:-2]
        self._read_until(b"\r\n")
        return body

    def read_response(self) -> Response:
        response = self.read_head()
        response.body = self.read_body(response)
        return response

    def is_open(self) -> bool:
        """Whether the server has neither closed nor sent anything unasked."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return not (self._received or self.saw_close_notify or poller.poll(0))

    def wait_closed(self) -> float:
        """Wait for an orderly, silent close, and return since_send_s()."""
        while data := self.socket.recv(65536):
            self._accept(data)
        assert not self._received, f"unasked for: {bytes(self._received[:200])!r}"
        return self.since_send_s()

    def _read_until(self, delimiter: bytes) -> bytes:
        while (end := self._received.find(delimiter)) < 0:
            self._fill()
        return self.read(end + len(delimiter))[:end]

    def _fill(self) -> None:
        self._accept(self._recv_or_raise())

    def _recv_or_raise(self) -> bytes:
        if data := self.socket.recv(262144):
            return data
        raise Closed(f"closed with {len(self._received)} bytes of a message read")

    def _accept(self, wire: bytes) -> None:
        if not self._tls:
            self._received += wire
            return
        self._incoming.write(wire)
        try:
            while data := self._tls.read(65536):
                self._received += data
        except ssl.SSLWantReadError:
            if self._outgoing.pending:
                self.renegotiate(self._outgoing.read())
            return
        self.saw_close_notify = True

    def renegotiate(self, flight: bytes) -> None:
        """Send our part of a handshake that the server began after the first."""
        self.socket.sendall(flight)
