# SPDX-License-Identifier: Apache-2.0
"""A PHP site on prefork, with a log that tells how each request was served."""

import contextlib
import hashlib
import itertools
import json
import random
import resource
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.client import SAFARI, Client, Headers, Response, request_bytes
from support.process import descriptors, wait_for
from support.setups import GATEWAY, Server, Setup

#: With TLS, a server has two Listen lines and so an accept mutex. Without, one.
PLAIN, TLS = GATEWAY
CLOSE: Headers = {**SAFARI, "Connection": "close"}

#: More than the kernel takes for a slow reader, and less than the gateway does.
BUFFERED_BYTES = 400_000
#: More than both together.
DOWNLOAD_BYTES = 2_000_000

#: So that a sanitized build dies, and frees memory, as any other does.
PLAIN_ASAN = {"ASAN_OPTIONS": "detect_leaks=0:handle_segv=0:quarantine_size_mb=0"}

_CONFIG = r"""
SendBufferSize 32768
AddHandler application/x-httpd-php .php
php_value output_buffering 0
php_value post_max_size 0
GlobalLog site.log "%{remote}p %{aka-class}n %{aka-let-go}n %>s %O %X %U%q"
<Location /aka-status>
    SetHandler adaptive-keepalive-status
</Location>
"""

_PHP_HEAD = """<?php
$id = $_SERVER["QUERY_STRING"];
function note($id) { file_put_contents("run/ledger", "$id\\n", FILE_APPEND); }
function await_gate($id) { while (!file_exists("run/$id")) usleep(20000); }
function digest() { return sha1(file_get_contents("php://input")); }
"""
_PHP = {
    "pid.php": "echo getmypid();",
    "env.php": 'echo json_encode($_SERVER + ["digest" => digest()]);',
    "post.php": "note($id); echo digest();",
    "nap.php": 'usleep($id * 1000); echo "done";',
    "wait.php": """
        file_put_contents("run/$id.pid", getmypid());
        note($id);
        await_gate($id);
        echo "done";
    """,
    "generate.php": """
        header("Content-Length: " . filesize($id));
        echo file_get_contents($id);
    """,
}
_serial = itertools.count()


def start(serve: Callable[..., Server], setup: Setup, **options: Any) -> Server:
    """The options are Server's."""
    options.setdefault("workers", 4)
    config = _CONFIG + options.pop("config", "")
    modules = ["php", *options.pop("modules", ())]
    server = serve(setup, config=config, modules=modules, **options)
    for name, code in _PHP.items():
        publish_script(server, name, code)
    (server.docroot / "run").mkdir(exist_ok=True)
    (server.docroot / "run").chmod(0o777)
    return server


def publish_script(server: Server, name: str, code: str) -> None:
    """The code has $id, which is the query, and note() and await_gate()."""
    server.publish(name, _PHP_HEAD + code)


def publish_random(server: Server, name: str, size: int = DOWNLOAD_BYTES) -> bytes:
    content = random.Random(name).randbytes(size)
    server.publish(name, content)
    return content


def digest(content: bytes) -> str:
    return hashlib.sha1(content).hexdigest()


@dataclass(frozen=True)
class Entry:
    port: int
    held: bool
    let_go: bool
    status: int
    bytes_sent: int
    aborted: bool
    target: str


def entries(server: Server) -> list[Entry]:
    lines = (server.dir / "site.log").read_text().split("\n")[:-1]
    fields = [line.split(" ", 6) for line in lines]
    return [
        Entry(int(port), kind == "held", go == "1", int(code), int(n), end == "X", url)
        for port, kind, go, code, n, end, url in fields
    ]


def entry(server: Server, target: str) -> Entry:
    """The one line for a path and query, once it is there."""
    [found] = wait_for(
        lambda: [each for each in entries(server) if each.target == target],
        f"{target} to be logged",
    )
    return found


def await_ended(server: Server, count: int) -> None:
    """A child tells its gateway of the end only after the client has the response."""
    wait_for(lambda: server.state()["requests_total"] == count, f"{count} to end")


def new_id() -> str:
    return f"id{next(_serial)}"


def runs(server: Server) -> Counter[str]:
    """How often a script has noted each id."""
    ledger = server.docroot / "run" / "ledger"
    return Counter(ledger.read_text().split() if ledger.exists() else [])


def environment(client: Client, headers: Headers = SAFARI) -> dict[str, Any]:
    variables: dict[str, Any] = json.loads(client.request("/env.php", headers).body)
    return variables


def visit(server: Server, **options: Any) -> None:
    """A newcomer loads a file and a script. The options are Client's."""
    with server.new_client(**options) as client:
        assert client.request(headers=SAFARI).body == b"hello\n"
    with server.new_client(**options) as client:
        assert client.request("/nap.php?0", SAFARI).body == b"done"


def begin_download(
    server: Server, path: str, headers: Headers = SAFARI, **options: Any
) -> tuple[Client, Response]:
    """A connection that has read the head of its response, and then stops."""
    client = server.connect(slow_reader=True, **options)
    client.send(request_bytes(path, headers))
    return client, client.read_head()


class Gate:
    """Holds up the scripts that wait for its id, until the end of a `with`."""

    def __init__(self, server: Server) -> None:
        self.id = new_id()
        self._server = server
        self._path: Path = server.docroot / "run" / self.id

    def __enter__(self) -> "Gate":
        return self

    def __exit__(self, *_: object) -> None:
        self._path.touch()

    def enter(self, client: Client) -> int:
        """Have the client's request wait here, and return its worker's pid."""
        before = runs(self._server)[self.id]
        client.send(request_bytes(f"/wait.php?{self.id}", SAFARI))
        wait_for(lambda: runs(self._server)[self.id] > before, "the script to begin")
        return int(self._path.with_suffix(".pid").read_text())


@contextlib.contextmanager
def slow_script(server: Server, client: Client) -> Iterator[int]:
    """Yield the pid of a worker that serves the client until the `with` ends."""
    with Gate(server) as gate:
        yield gate.enter(client)
    assert client.read_response().body == b"done"


def all_workers_serve(server: Server) -> None:
    """The last is kept for quick requests, as those for the status are."""
    wait_for(lambda: len(server.children()) == server.workers, "a full pool")
    clients = [server.connect(source=f"127.0.1.{n}") for n in range(1, server.workers)]
    with Gate(server) as gate:
        for client in clients:
            gate.enter(client)
        assert server.connect().request("/aka-status").status == 200
    assert {client.read_response().body for client in clients} == {b"done"}


@contextlib.contextmanager
def steady_users(server: Server, headers: Headers = SAFARI) -> Iterator[list[str]]:
    """Users post forms until the `with` ends, and the list has those answered.

    They reconnect only when they are told to, and send nothing twice.
    """
    forms: list[str] = []
    done = threading.Event()

    def post_until_told(client: Client, pause_s: float) -> None:
        while not done.wait(pause_s):
            form = new_id()
            response = client.request(f"/post.php?{form}", headers, body=form.encode())
            assert response.body.decode() == digest(form.encode())
            forms.append(form)
            if response.announces_close:
                return

    def browse(pause_s: float) -> None:
        while not done.is_set():
            with server.new_client() as client:
                post_until_told(client, pause_s)

    with ThreadPoolExecutor(6) as pool:
        users = [pool.submit(browse, s) for s in (0.002, 0.01, 0.02, 0.05, 0.1, 0.3)]
        try:
            yield forms
        finally:
            done.set()
    for user in users:
        user.result()
    assert forms


@contextlib.contextmanager
def descriptors_allowed(count: int) -> Iterator[None]:
    """Let the test itself have that many connections."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(count, limits[0]), limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def is_running(pid: int) -> bool:
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def holders(server: Server, client: Client, among: Iterable[int]) -> list[int]:
    """Those of the processes that have the client's connection open."""
    port = client.socket.getpeername()[1]
    query = f"ss -Htne sport = :{port} dport = :{client.port}"
    listing = subprocess.check_output(query.split(), text=True)
    inode = listing.partition("ino:")[2].split()[0]

    def holds(pid: int) -> bool:
        try:
            return f"socket:[{inode}]" in descriptors(pid).values()
        except (FileNotFoundError, ProcessLookupError):
            return False

    return list(filter(holds, among))


def gateway_of(server: Server, client: Client) -> int:
    [pid] = holders(server, client, server.gateways())
    return pid


def private_kb(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0])


def gateways_kb(server: Server) -> int:
    return sum(map(private_kb, server.gateways()))
