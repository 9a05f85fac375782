# SPDX-License-Identifier: Apache-2.0
"""Requests that keep a prefork child from its other connections.

Each takes a server from start(), the user who is to make the request, and a
Gate. It lasts until the gate opens, however slow the machine, and raises if its
exchange does not complete.
"""

import contextlib
import itertools
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from support.client import Client, request_bytes
from support.setups import Server, Setup
from support.sharing import User, has_ended

#: More than the socket buffers at both ends can take.
HUGE_BYTES = 8 << 20

_CONFIG = """
Options ExecCGI
AddHandler cgi-script .cgi
AddHandler application/x-httpd-php .php
ProxyPass /backend/ {backend_url}/ upgrade=websocket
"""
_PHP_HEAD = """<?php
$id = $_SERVER["QUERY_STRING"];
function note($id) { file_put_contents("run/ledger", "$id\\n", FILE_APPEND); }
function closed($id) { usleep(20000); return !file_exists("run/$id"); }
"""
_PHP = {
    "post.php": 'note($id); echo file_get_contents("php://input");',
    "wait.php": 'note($id); while (closed($id)); echo "done";',
    "sleep.php": 'note($id); sleep(10); echo "done";',
    "call.php": 'echo file_get_contents($_SERVER["HTTP_X_SELF"] . "wait.php?$id");',
    "events.php": """
        note($id);
        header("Content-Type: text/event-stream");
        do { echo "data: tick\\n\\n"; flush(); } while (closed($id));
        echo "data: done\\n\\n";
    """,
}
_CGI = """#!/bin/sh
echo "$QUERY_STRING" >>run/ledger
until [ -e "run/$QUERY_STRING" ]; do sleep 0.05; done
printf 'Content-Type: text/plain\\r\\n\\r\\ndone'
"""
_serial = itertools.count()


def start(
    serve: Callable[..., Server], setup: Setup, backend_url: str, **options: Any
) -> Server:
    """A server with PHP, CGI and a proxy. The options are Server's."""
    config = _CONFIG.format(backend_url=backend_url) + options.pop("config", "")
    modules = ["php", "cgi", "proxy", "proxy_http", *options.pop("modules", ())]
    server = serve(setup, config=config, modules=modules, **options)
    for name, code in _PHP.items():
        server.publish(name, _PHP_HEAD + code)
    server.publish("wait.cgi", _CGI, 0o755)
    server.publish("huge.html", b"")
    os.truncate(server.docroot / "huge.html", HUGE_BYTES)
    (server.docroot / "run").mkdir()
    (server.docroot / "run").chmod(0o777)
    return server


def new_id() -> str:
    return f"id{next(_serial)}"


def runs(server: Server) -> Counter[str]:
    """How often a script has begun for each id."""
    ledger = server.docroot / "run" / "ledger"
    return Counter(ledger.read_text().split() if ledger.exists() else [])


def post(user: User) -> str:
    """Post a form, and return the id that runs() counts it by."""
    form = new_id()
    assert user.request(f"/post.php?{form}", body=form.encode()).body == form.encode()
    return form


class Gate:
    """Holds up scripts and clients alike, until the end of a `with`."""

    def __init__(self, server: Server) -> None:
        self.id = new_id()
        self._path: Path = server.docroot / "run" / self.id
        self._opened = threading.Event()

    def __enter__(self) -> "Gate":
        return self

    def __exit__(self, *_: object) -> None:
        self._path.touch()
        self._opened.set()

    def wait(self, timeout_s: float | None = None) -> bool:
        return self._opened.wait(timeout_s)


Neighbour = Callable[[Server, User, Gate], None]


@contextlib.contextmanager
def running(neighbour: Neighbour, server: Server, user: User) -> Iterator[Gate]:
    """Yield the gate of a request that goes on until the end of the `with`."""
    with ThreadPoolExecutor(1) as pool:
        with Gate(server) as gate:
            request = pool.submit(neighbour, server, user, gate)
            yield gate
            assert not request.done(), f"it ended early: {request.exception()!r}"
        request.result()


def _send_in_two(user: User, gate: Gate, data: bytes, cut: int) -> bytes:
    def send(client: Client) -> None:
        client.send(data[:cut])
        while not gate.wait(0.01):
            if has_ended(client):
                return
        client.send(data[cut:])

    return user.finish(user.begin(send)).body


def php_script(server: Server, user: User, gate: Gate) -> None:
    assert user.request(f"/wait.php?{gate.id}", body=b"form").body == b"done"


def script_that_calls_its_server(server: Server, user: User, gate: Gate) -> None:
    data = request_bytes(
        f"/call.php?{gate.id}", {**user.headers, "X-Self": server.url()}
    )
    assert user.finish(user.begin(lambda client: client.send(data))).body == b"done"


def slow_request_head(server: Server, user: User, gate: Gate) -> None:
    data = request_bytes(headers=user.headers)
    assert _send_in_two(user, gate, data, data.index(b"User-Agent")) == b"hello\n"


def slow_upload(server: Server, user: User, gate: Gate) -> None:
    body = b"0123456789" * 100
    data = request_bytes(f"/post.php?{gate.id}", user.headers, body=body)
    assert _send_in_two(user, gate, data, -len(body) // 2) == body


def slow_reader(server: Server, user: User, gate: Gate) -> None:
    """The file is of the same type and directory as one that is served quickly."""
    data = request_bytes("/huge.html", user.headers)
    head = user.begin(lambda client: client.send(data))
    gate.wait()
    assert user.finish(head).body.count(0) == HUGE_BYTES


def server_sent_events(server: Server, user: User, gate: Gate) -> None:
    assert user.request(f"/events.php?{gate.id}").body.endswith(b"data: done\n\n")


def websocket(server: Server, user: User, gate: Gate) -> None:
    upgrade = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket"}
    data = request_bytes("/backend/websocket", {**user.headers, **upgrade})
    assert user.begin(lambda client: client.send(data)).status == 101
    gate.wait()
    frame = b"\x81\x82\0\0\0\0hi"
    user.client.send(frame)
    assert user.client.read(len(frame)) == frame
    user.leave()


def cgi_script(server: Server, user: User, gate: Gate) -> None:
    assert user.request(f"/wait.cgi?{gate.id}").body == b"done"


#: Those that note the gate's id in the ledger, and those that run no script.
SCRIPTS: list[Neighbour] = [
    php_script,
    script_that_calls_its_server,
    slow_upload,
    server_sent_events,
    cgi_script,
]
TRANSFERS: list[Neighbour] = [slow_request_head, slow_reader, websocket]
