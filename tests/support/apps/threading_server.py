# SPDX-License-Identifier: Apache-2.0
"""The application that servers.py describes, for Python's ThreadingHTTPServer."""

import functools
import os
import sys
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # Without a timeout, it would block in recv() and never poll.
    timeout = float(sys.argv[3])

    def do_GET(self) -> None:
        routes = {"/stream": self.stream, "/socket": self.websocket}
        routes.get(self.path, super().do_GET)()

    def do_POST(self) -> None:
        length = str(len(self.rfile.read(int(self.headers["Content-Length"]))))
        os.write(2, f"upload {length}\n".encode())
        self.send_response(200)
        self.send_header("Content-Length", str(len(length)))
        self.end_headers()
        self.wfile.write(length.encode())

    def stream(self) -> None:
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in (b"one", b"two", b"three"):
            time.sleep(0.3)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def websocket(self) -> None:
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.end_headers()
        while self.connection.recv(4096):
            self.wfile.write(b"\x81\x04pong")

    def log_message(self, format: str, *args: object) -> None:
        """The output is for uploads only."""


class Server(ThreadingHTTPServer):
    request_queue_size = 4096


if __name__ == "__main__":
    handler = functools.partial(Handler, directory=sys.argv[4])
    Server(("127.0.0.1", int(sys.argv[1])), handler).serve_forever()
