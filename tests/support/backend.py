# SPDX-License-Identifier: Apache-2.0
"""An origin server for mod_proxy, PHP and curl to wait on."""

import contextlib
import socketserver
import threading
import time
from collections.abc import Iterator


class _Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            while request_line := self.rfile.readline():
                headers = b"".join(iter(lambda: self.rfile.readline().strip(), b""))
                path, _, query = request_line.split()[1].partition(b"?")
                if path == b"/websocket":
                    self._echo()
                else:
                    self._dawdle(float(query))
                if b"connection: close" in headers.lower():
                    return

    def _dawdle(self, seconds: float) -> None:
        time.sleep(seconds / 2)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nsl")
        time.sleep(seconds / 2)
        self.wfile.write(b"ow")

    def _echo(self) -> None:
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\n"
            b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        )
        while data := self.request.recv(4096):
            self.wfile.write(data)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


@contextlib.contextmanager
def backend() -> Iterator[str]:
    """Yield the URL of a server with two resources.

    /slow?SECONDS takes that long to say "slow", and /websocket echoes.
    """
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
