# SPDX-License-Identifier: Apache-2.0
"""Clients that stall wherever a connection is quiet without being idle.

Each takes a server that was given options(), and a function that waits for
STALL_S, and raises if its exchange does not complete. Where it can, it stalls
on a reused connection, as that is when a host is looking for an idle wait.
"""

from collections.abc import Callable
from typing import Any

from support.client import CHROME, Client, request_bytes
from support.http2 import Http2Client
from support.process import wait_for
from support.setups import LARGE_BODY, Server, Setup

Pause = Callable[[], None]
Stall = Callable[[Server, Pause], None]

#: The shortest keep-alive timeout that these clients can work with.
TIMEOUT_S = 0.1
STALL_S = 1.3

_REQUEST = request_bytes()
_UPLOAD = b"0123456789" * 100
_SLOW_CGI = """#!/bin/sh
sleep "$QUERY_STRING"
printf 'Content-Type: text/plain\\r\\n\\r\\nslow'
"""


def options(setup: Setup, backend_url: str) -> dict[str, Any]:
    config = [
        "Options ExecCGI",
        "AddHandler cgi-script .cgi",
        f"ProxyPass /backend/ {backend_url}/ upgrade=websocket",
    ]
    modules = ["cgi", "proxy", "proxy_http"]
    if setup.mpm != "prefork":
        config += ["Protocols h2 h2c http/1.1", "H2Direct on"]
        modules.append("http2")
    return {"config": "\n".join(config), "modules": modules}


def stalls_for(setup: Setup) -> list[Stall]:
    stalls: list[Stall] = [
        late_first_request,
        split_request_line,
        slow_headers,
        slow_upload,
        slow_chunked_upload,
        unread_upload,
        expect_100_continue,
        half_a_pipelined_request,
        stray_crlf_before_a_split_request,
        slow_download,
        slow_cgi_script,
        slow_proxy_backend,
        websocket,
    ]
    if setup.tls:
        stalls += [split_client_hello, late_tls_finished]
        stalls += [half_a_tls_record, half_a_pipelined_tls_record]
    if setup.mpm != "prefork":
        stalls.append(http2)
    return stalls


def reused(
    server: Server, data: bytes, wire_bytes: int | None = None, **options: Any
) -> tuple[Client, bytes]:
    """Begin a second request with data, before the connection may be closed.

    Sends only wire_bytes of it if that is given, and returns the rest.
    """

    def attempt() -> tuple[Client, bytes] | None:
        client = server.connect(**options)
        response = client.request()
        wire = client.encode(data)
        cut = wire_bytes or len(wire)
        client.socket.sendall(wire[:cut])
        if client.since_send_s() < 0.9 * TIMEOUT_S and not response.announces_close:
            return client, wire[cut:]
        # A busy machine held us up, so a close would be no fault of the server.
        client.close()
        return None

    return wait_for(attempt, "a chance to send two requests in quick succession")


def begin_upload(server: Server) -> Callable[[], None]:
    """Keep a worker in a request until the function that this returns is called."""
    client = server.connect()
    post = request_bytes("/echo", {**CHROME, "Expect": "100-continue"}, body=_UPLOAD)
    client.send(post.removesuffix(_UPLOAD))
    assert client.read_head().status == 100

    def finish() -> None:
        with client:
            client.send(_UPLOAD)
            _expect(client, _UPLOAD)

    return finish


def _expect(client: Client, body: bytes = b"hello\n") -> None:
    response = client.read_response()
    assert response.status == 200
    assert response.body == body


def _split(server: Server, pause: Pause, data: bytes, cut: int) -> Client:
    client, _ = reused(server, data[:cut])
    pause()
    client.send(data[cut:])
    return client


def late_first_request(server: Server, pause: Pause) -> None:
    client = server.connect()
    client.handshake()
    pause()
    client.send(_REQUEST)
    _expect(client)


def split_request_line(server: Server, pause: Pause) -> None:
    _expect(_split(server, pause, _REQUEST, len("GET /in")))


def slow_headers(server: Server, pause: Pause) -> None:
    _expect(_split(server, pause, _REQUEST, _REQUEST.index(b"User-Agent")))


def slow_upload(server: Server, pause: Pause) -> None:
    post = request_bytes("/echo", body=_UPLOAD)
    _expect(_split(server, pause, post, -len(_UPLOAD) // 2), _UPLOAD)


def slow_chunked_upload(server: Server, pause: Pause) -> None:
    headers = {**CHROME, "Transfer-Encoding": "chunked"}
    first = request_bytes("/echo", headers, method="POST") + b"2\r\nsl\r\n"
    _expect(_split(server, pause, first + b"2\r\now\r\n0\r\n\r\n", len(first)), b"slow")


def unread_upload(server: Server, pause: Pause) -> None:
    """A browser's GET whose body httpd only reads in order to discard it."""
    get = request_bytes(body=_UPLOAD, method="GET")
    _expect(_split(server, pause, get, -len(_UPLOAD)))


def expect_100_continue(server: Server, pause: Pause) -> None:
    post = request_bytes("/echo", {**CHROME, "Expect": "100-continue"}, body=_UPLOAD)
    client, _ = reused(server, post.removesuffix(_UPLOAD))
    assert client.read_head().status == 100
    pause()
    client.send(_UPLOAD)
    _expect(client, _UPLOAD)


def half_a_pipelined_request(server: Server, pause: Pause) -> None:
    client = _split(server, pause, _REQUEST * 2, len(_REQUEST) + len("GET /in"))
    _expect(client)
    _expect(client)


def stray_crlf_before_a_split_request(server: Server, pause: Pause) -> None:
    _expect(_split(server, pause, b"\r\n" + _REQUEST, len("\r\nGET /in")))


def slow_download(server: Server, pause: Pause) -> None:
    """httpd is done with this response long before the client has it."""
    client, _ = reused(server, request_bytes("/large"), slow_reader=True)
    head = client.read_head()
    pause()
    client.send(_REQUEST)
    assert client.read_body(head) == LARGE_BODY
    if not head.announces_close:
        _expect(client)


def slow_cgi_script(server: Server, pause: Pause) -> None:
    server.publish("slow.cgi", _SLOW_CGI, 0o755)
    client, _ = reused(server, request_bytes(f"/slow.cgi?{STALL_S}"))
    pause()
    _expect(client, b"slow")


def slow_proxy_backend(server: Server, pause: Pause) -> None:
    client, _ = reused(server, request_bytes(f"/backend/slow?{STALL_S}"))
    pause()
    _expect(client, b"slow")


def websocket(server: Server, pause: Pause) -> None:
    headers = {**CHROME, "Connection": "keep-alive, Upgrade", "Upgrade": "websocket"}
    client, _ = reused(server, request_bytes("/backend/websocket", headers))
    assert client.read_head().status == 101
    frame = b"\x81\x82\0\0\0\0hi"
    client.send(frame)
    assert client.read(len(frame)) == frame
    pause()
    client.send(frame)
    assert client.read(len(frame)) == frame
    client.close()


def split_client_hello(server: Server, pause: Pause) -> None:
    client = server.connect()
    hello = client.advance_handshake()
    client.socket.sendall(hello[:20])
    pause()
    client.socket.sendall(hello[20:])
    client.send(_REQUEST)
    _expect(client)


def late_tls_finished(server: Server, pause: Pause) -> None:
    client = server.connect()
    client.socket.sendall(client.advance_handshake())
    finished = client.advance_handshake()
    pause()
    client.socket.sendall(finished)
    client.send(_REQUEST)
    _expect(client)


def half_a_tls_record(server: Server, pause: Pause) -> None:
    client, rest = reused(server, _REQUEST, wire_bytes=20)
    pause()
    client.socket.sendall(rest)
    _expect(client)


def half_a_pipelined_tls_record(server: Server, pause: Pause) -> None:
    """OpenSSL swallows the fragment, so neither httpd nor the socket has it."""
    client = server.connect()
    first, second = client.encode(_REQUEST), client.encode(_REQUEST)
    client.socket.sendall(first + second[:20])
    response = client.read_response()
    pause()
    if not response.announces_close:
        client.socket.sendall(second[20:])
        _expect(client)


def http2(server: Server, pause: Pause) -> None:
    client = Http2Client(server)
    assert client.get("/index.html") == b"hello\n"
    pause()
    assert client.get("/index.html") == b"hello\n"
    client.close()
