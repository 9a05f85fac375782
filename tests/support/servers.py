# SPDX-License-Identifier: Apache-2.0
"""Private servers other than httpd, stock or under the shim.

with OtherServer("starman", shim=True, workers=32) as server:
    urllib.request.urlopen(server.url("/index.html"))

Each serves its document root. Those that run an application from apps/ add:

    POST /upload  answers with the length of the body, and logs "upload LENGTH"
    GET /stream   sends "one", "two" and "three" as chunks, 0.3 s apart
    GET /socket   a WebSocket that answers every frame with "pong"
"""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from support import build, shim
from support.process import ProcessGroup, find_program, reserve_port, wait_for

APPS = Path(__file__).with_name("apps")

#: An idle connection holds one of a fixed number of workers.
POOLED = ("starman", "civetweb", "cpp-httplib", "webrick")
#: "libcivetweb" is civetweb with an application, which its program cannot run.
WITH_APPLICATION = ("starman", "libcivetweb", "cpp-httplib", "webrick", "python")
EVENT_DRIVEN = ("nginx", "lighttpd", "lighttpd-poll")


@dataclass
class OtherServer:
    """Start with `with`."""

    name: str
    _: KW_ONLY
    shim: bool = True
    #: Python's and the event-driven servers have no such limit.
    workers: int = 16
    #: In seconds.
    keepalive_timeout: int = 5
    #: Must be readable by "nobody". By default, docroot holds only index.html.
    document_root: Path | None = None
    #: The shim's variables.
    env: Mapping[str, str] = field(default_factory=dict)

    address = "127.0.0.1"

    def __enter__(self) -> "OtherServer":
        with contextlib.ExitStack() as stack:
            self._prepare(stack)
            command = [*self._preloading(), *_COMMANDS[self.name](self)]
            self._group = stack.enter_context(ProcessGroup(command, self._log_path))
            wait_for(self._is_ready, f"{self.name} to start", 60)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def pid(self) -> int:
        return self._group.pid

    def children(self) -> list[int]:
        return self._group.children()

    def url(self, path: str = "/") -> str:
        return f"http://{self.address}:{self.port}{path}"

    def log(self) -> str:
        """All that went to stdout and stderr."""
        return self._log_path.read_text(errors="replace")

    def uploads(self) -> list[int]:
        """The length of each body that reached the application."""
        return [int(length) for length in re.findall(r"upload (\d+)\n", self.log())]

    def state(self) -> dict[str, Any]:
        """What `akactl status --json` says of this server."""
        return shim.state(self.pid)

    def _prepare(self, stack: contextlib.ExitStack) -> None:
        self.dir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="aka-")))
        self.dir.chmod(0o755)
        self._log_path = self.dir / "output.log"
        self.port: int = stack.enter_context(reserve_port()).getsockname()[1]
        self.docroot = self.document_root or self.dir / "htdocs"
        if not self.document_root:
            self.docroot.mkdir()
            self.docroot.chmod(0o755)
            (self.docroot / "index.html").write_text("hello\n")
            (self.docroot / "index.html").chmod(0o644)

    def _preloading(self) -> list[str]:
        if not self.shim:
            return []
        # A copy, because a rebuild must not change a running server.
        library = Path(shutil.copy(build.built("libaka.so"), self.dir))
        # Or no client on this host could be a browser.
        defaults = {"AKA_SERVER": "http1", "AKA_PROTECT": "none"}
        return shim.preloading(library, defaults | dict(self.env))

    def _is_ready(self) -> bool:
        if not self._group.running():
            raise RuntimeError(f"{self.name} did not start:\n{self.log()}")
        if self.name == "starman" and len(self.children()) < self.workers:
            return False
        # A trial connection would show in the server's counters.
        listening = f":{self.port:04X} 00000000:0000 0A "
        return listening in Path("/proc/net/tcp").read_text()


def _compiled(source: str, compiler: str, *flags: str) -> str:
    program = build.BUILD / "tests" / f"{Path(source).stem}-app"
    program.parent.mkdir(parents=True, exist_ok=True)
    with (APPS / source).open() as lock:
        # Tests that run in parallel may all want it at once.
        fcntl.flock(lock, fcntl.LOCK_EX)
        changed = os.fstat(lock.fileno()).st_mtime
        if not program.exists() or program.stat().st_mtime < changed:
            command = [find_program(compiler), "-o", str(program), lock.name, *flags]
            subprocess.run(command, check=True)
    return str(program)


def _arguments(server: OtherServer) -> list[str]:
    values = (server.port, server.workers, server.keepalive_timeout, server.docroot)
    return [str(value) for value in values]


def _starman(server: OtherServer) -> list[str]:
    return [
        *("env", f"DOCUMENT_ROOT={server.docroot}", find_program("starman")),
        f"--listen={server.address}:{server.port}",
        f"--workers={server.workers}",
        f"--keepalive-timeout={server.keepalive_timeout}",
        *("--max-requests=1000000", "--backlog=4096", "--preload-app"),
        str(APPS / "starman.psgi"),
    ]


def _civetweb_options(server: OtherServer) -> list[str]:
    options = {
        "listening_ports": f"{server.address}:{server.port}",
        "document_root": server.docroot,
        "num_threads": server.workers,
        "enable_keep_alive": "yes",
        "keep_alive_timeout_ms": server.keepalive_timeout * 1000,
        "listen_backlog": 4096,
        "tcp_nodelay": 1,
    }
    return [word for name in options for word in (f"-{name}", str(options[name]))]


def _civetweb(server: OtherServer) -> list[str]:
    return [find_program("civetweb"), *_civetweb_options(server)]


def _libcivetweb(server: OtherServer) -> list[str]:
    return [_compiled("civetweb.c", "cc", "-lcivetweb"), *_civetweb_options(server)]


def _cpp_httplib(server: OtherServer) -> list[str]:
    query = [find_program("pkg-config"), "--cflags", "--libs", "cpp-httplib"]
    flags = subprocess.check_output(query, text=True).split()
    flags += ["-lssl", "-lcrypto"]  # which the header of later releases calls
    return [_compiled("httplib.cpp", "c++", *flags), *_arguments(server)]


def _webrick(server: OtherServer) -> list[str]:
    return [find_program("ruby"), str(APPS / "webrick.rb"), *_arguments(server)]


def _python(server: OtherServer) -> list[str]:
    return [sys.executable, str(APPS / "threading_server.py"), *_arguments(server)]


def _nginx(server: OtherServer) -> list[str]:
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config = server.dir / "nginx.conf"
    config.write_text(f"""
        daemon off;
        pid nginx.pid;
        events {{ worker_connections 4096; }}
        http {{
            {" ".join(f"{kind}_temp_path temp;" for kind in kinds)}
            access_log off;
            keepalive_timeout {server.keepalive_timeout};
            server {{
                listen {server.address}:{server.port};
                root "{server.docroot}";
            }}
        }}
    """)
    options = ["-p", str(server.dir), "-e", "stderr", "-c", str(config)]
    return [find_program("nginx"), *options]


def _lighttpd(server: OtherServer, handler: str = "linux-sysepoll") -> list[str]:
    config = server.dir / "lighttpd.conf"
    config.write_text(f"""
        server.bind = "{server.address}"
        server.port = {server.port}
        server.document-root = "{server.docroot}"
        server.max-keep-alive-idle = {server.keepalive_timeout}
        server.event-handler = "{handler}"
    """)
    return [find_program("lighttpd"), "-D", "-f", str(config)]


_COMMANDS: Mapping[str, Callable[[OtherServer], list[str]]] = {
    "starman": _starman,
    "civetweb": _civetweb,
    "libcivetweb": _libcivetweb,
    "cpp-httplib": _cpp_httplib,
    "webrick": _webrick,
    "python": _python,
    "nginx": _nginx,
    "lighttpd": _lighttpd,
    "lighttpd-poll": lambda server: _lighttpd(server, "poll"),
}
