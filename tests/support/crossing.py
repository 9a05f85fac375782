# SPDX-License-Identifier: Apache-2.0
"""A TLS server whose close crosses a request, as httpd's does only by chance.

It answers /crossed with a close the first time, and properly after that.
"""

import contextlib
import http.server
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Arrival:
    """A request for /crossed."""

    method: str
    body: bytes
    #: "used" before, opened "ahead" of need, or "new" for this request.
    connection: str


@dataclass
class Crossing:
    origin: str = ""
    arrivals: list[Arrival] = field(default_factory=list)


@contextlib.contextmanager
def crossing(
    certificate: Path,
    key: Path,
    close_notify: bool,
    on_first: Callable[[], None] | None,
) -> Iterator[Crossing]:
    """on_first, if given, is called after the first handshake.

    A page that waits for it knows that it has a connection, which is then the one
    that counts as opened ahead of need.
    """
    record = Crossing()
    first = threading.Lock()

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self) -> None:
            # A browser ends a connection in any way that it likes.
            with contextlib.suppress(OSError):
                self.connection.do_handshake()
                self.history = "new"
                if on_first and first.acquire(blocking=False):
                    self.history = "ahead"
                    on_first()
                super().handle()

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path == "/crossed":
                record.arrivals.append(Arrival(self.command, body, self.history))
                if len(record.arrivals) == 1:
                    self.close_connection = True
                    _close(self.connection, close_notify)
                    return
            self.history = "used"
            self.send_response_only(200)
            self.send_header("Cache-Control", "no-store")
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_POST

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        record.origin = f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield record
        finally:
            server.shutdown()


def _close(connection: ssl.SSLSocket, close_notify: bool) -> None:
    if close_notify:
        # Otherwise the FIN would wait for the browser's own close_notify.
        connection.setblocking(False)
        with contextlib.suppress(ssl.SSLWantReadError):
            connection.unwrap()
    connection.shutdown(socket.SHUT_WR)
