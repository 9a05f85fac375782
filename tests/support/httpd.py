# SPDX-License-Identifier: Apache-2.0
"""A private httpd in a temporary directory.

with Httpd(mpm="worker", host="shim", workers=32) as server:
    urllib.request.urlopen(server.url("/index.html"))
    print(server.state()["timeout_ms"])
"""

import contextlib
import json
import math
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support import build
from support.process import ProcessGroup, children_of, reserve_port, wait_for

MPMS = ("prefork", "worker", "event")
HOSTS = ("stock", "module", "shim", "both")

MODULE = "mod_adaptive_keepalive.so"
SHIM = "libaka.so"

_OURS = "adaptive_keepalive"
_BASE_MODULES = ("unixd", "log_config", "authz_core", "mime", "dir")
_AS_INIT = ("unshare", "--pid", "--kill-child", "--mount-proc", "setsid")
_READY = "resuming normal operations"
_ROUTINE_LOG_LINE = re.compile(
    r"^\[[^]]*\] \[\w*:(notice|info|debug|trace\d)\] (?!.*exit signal)"
    # Remarks on a full pool, which is what these servers are for.
    r"|AH(00161|00286|00287|00288|00484|03490|10159):"
    r"|\[adaptive_keepalive:warn\].* AKA00(10|61):"
    # The machine's OpenSSL is some patch releases behind mod_ssl's.
    r"|AH01882:"
)


@dataclass(kw_only=True)
class Httpd:
    """Start with `with`. Fields may be changed before a graceful()."""

    mpm: str = "prefork"
    host: str = "module"
    #: MaxRequestWorkers.
    workers: int = 16
    #: ThreadsPerChild; by default the largest of 8, 4, 2, 1 to divide workers.
    threads: int | None = None
    #: Grow the pool as Debian's settings do, instead of starting all of it.
    on_demand: bool = False
    #: Serve TLS on tls_port, beside plain HTTP on port.
    tls: bool = True
    #: Without it, tls_port is the only listener, and there is no accept mutex.
    plain: bool = True
    keepalive_timeout: str | int = 5
    #: Short names such as "status" or "php", loaded in this order. Ours comes
    #: last, unless "adaptive_keepalive" is among them to mark its place.
    modules: Sequence[str] = ()
    #: Goes last in the main server's section, so it overrides the defaults.
    #: It may use ${DIR}, ${DOCROOT}, ${ADDRESS}, ${PORT} and ${TLS_PORT}.
    config: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    #: Must be readable by "nobody". By default, docroot holds only index.html.
    document_root: Path | None = None
    #: A file with a key and its certificate. By default, new ones are made.
    identity: Path | None = None
    address: str = "127.0.0.1"
    #: A command that execs its arguments, such as `ip netns exec NAME`.
    prefix: Sequence[str] = ()
    #: Be the first process of a PID namespace, as in a container. Needs root.
    is_init: bool = False
    #: Where the module, the shim and akactl come from.
    build_dir: Path = build.BUILD

    def __enter__(self) -> "Httpd":
        with contextlib.ExitStack() as stack:
            self._prepare(stack)
            self._group = stack.enter_context(
                ProcessGroup(self._command("-DFOREGROUND"), self.error_log_path)
            )
            # httpd has forked its first children by the time it says it is ready.
            self._await_start(1)
            wait_for(self._workers_are_ready, "the workers", 120)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def pid(self) -> int:
        return self._group.children()[0] if self.is_init else self._group.pid

    @property
    def user(self) -> pwd.struct_passwd | None:
        """Whom the children run as, if not as ourselves."""
        return pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def children(self) -> list[int]:
        """The MPM's children. The parent's gateways are not among them."""
        return [pid for pid in children_of(self.pid) if not _is_gateway(pid)]

    def gateways(self) -> list[int]:
        """The gateways, standing by or not, of this and earlier configurations."""
        return [pid for pid in children_of(self.pid) if _is_gateway(pid)]

    def url(self, path: str = "/", *, tls: bool = False) -> str:
        scheme, port = ("https", self.tls_port) if tls else ("http", self.port)
        return f"{scheme}://{self._literal_address}:{port}{path}"

    def graceful(self) -> None:
        """Write the configuration anew, restart, and wait for the parent."""
        if self.build_dir != self._installed:
            self._install()
        self._write_config()
        starts = self.error_log().count(_READY)
        os.kill(self.pid, signal.SIGUSR1)
        self._await_start(starts + 1)

    def await_rest(self, timeout_s: float = 30) -> None:
        """Wait for a moment in which no child has anything to do."""
        wait_for(self._group.sleeping_threads, "children to rest", timeout_s)

    def stop(self) -> None:
        """Stop the server early, keeping its directory and so its logs."""
        # Even a stock child can crash if SIGTERM finds it closing a connection,
        # and a fork of mpm_itk's then finds mod_ssl's lock gone.
        if self._group.running():
            with contextlib.suppress(TimeoutError):
                self.await_rest(3)
            if self.is_init:
                self.end_by(signal.SIGTERM)
        self._group.stop()

    def end_by(self, number: int) -> int:
        """Signal the parent alone, and return its exit status."""
        os.kill(self.pid, number)
        return self._group.wait()

    def configtest(self, option: str = "-t") -> subprocess.CompletedProcess[str]:
        """Run `httpd -t` or the like, on a server that has not been started."""
        with contextlib.ExitStack() as stack:
            self._prepare(stack)
            return subprocess.run(
                self._command(option),
                capture_output=True,
                text=True,
                timeout=60,
                check=False,
            )

    def error_log(self) -> str:
        """The error log, and whatever went to stdout or stderr before it."""
        return self.error_log_path.read_text(errors="replace")

    def unexpected_log_lines(self, *expected: str) -> list[str]:
        """Warnings, errors, crashes and stray output that match no pattern."""
        return [
            line
            for line in self.error_log().splitlines()
            if not _ROUTINE_LOG_LINE.search(line)
            and not any(re.search(pattern, line) for pattern in expected)
        ]

    def state(self) -> dict[str, Any]:
        """What `akactl status --json` says of this server."""
        command = [str(self._built("akactl")), "status", "--json", str(self.pid)]
        state: dict[str, Any] = json.loads(subprocess.check_output(command, timeout=30))
        return state

    @property
    def _literal_address(self) -> str:
        return f"[{self.address}]" if ":" in self.address else self.address

    @property
    def _threads(self) -> int:
        if self.mpm == "prefork":
            return 1
        return self.threads or math.gcd(self.workers, 8)

    @property
    def _first_children(self) -> int:
        children = self.workers // self._threads
        if self.on_demand:
            return min(children, 5 if self.mpm == "prefork" else 2)
        return children

    def _workers_are_ready(self) -> bool:
        """The first requests would otherwise meet a pool that is still smaller.

        Event even drops what no thread is free for.
        """
        threads = self._first_children * (self._threads + 2)
        return self._group.sleeping_threads() >= (threads if self.mpm == "event" else 1)

    def _prepare(self, stack: contextlib.ExitStack) -> None:
        if self.mpm not in MPMS or self.host not in HOSTS:
            raise ValueError(f"mpm is one of {MPMS}, and host one of {HOSTS}")
        self.dir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="aka-")))
        self.dir.chmod(0o755)
        self.config_path = self.dir / "httpd.conf"
        self.error_log_path = self.dir / "error.log"
        self.pid_file = self.dir / "httpd.pid"
        self.certificate = self.dir / "cert.pem"
        self.port: int = stack.enter_context(reserve_port()).getsockname()[1]
        self.tls_port: int = stack.enter_context(reserve_port()).getsockname()[1]
        self.docroot = self.document_root or self._make_docroot()
        if self.identity:
            shutil.copy(self.identity, self.certificate)
            shutil.copy(self.identity, self.dir / "key.pem")
        elif self.tls:
            self._make_certificate()
        self._install()
        self._write_config()

    def _built(self, name: str) -> Path:
        return build.built(name, self.build_dir)

    def _install(self) -> None:
        # Copies, because the children's user may not see into the checkout,
        # and because a rebuild must not change a running server.
        for name in self._products():
            (self.dir / name).unlink(missing_ok=True)
            shutil.copy(self._built(name), self.dir)
        self._installed = self.build_dir

    def _products(self) -> list[str]:
        choices = {"module": [MODULE], "shim": [SHIM], "both": [MODULE, SHIM]}
        return choices.get(self.host, [])

    def _make_docroot(self) -> Path:
        docroot = self.dir / "htdocs"
        docroot.mkdir()
        docroot.chmod(0o755)
        (docroot / "index.html").write_text("hello\n")
        (docroot / "index.html").chmod(0o644)
        return docroot

    def _make_certificate(self) -> None:
        options = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
            " -keyout key.pem -out cert.pem -subj /CN=localhost"
            " -addext basicConstraints=critical,CA:FALSE"
            f" -addext subjectAltName=DNS:localhost,IP:{self.address}"
        )
        subprocess.run(
            ["openssl", *options.split()], cwd=self.dir, capture_output=True, check=True
        )

    def _command(self, *options: str) -> list[str]:
        env = dict(self.env)
        preload: list[str] = []
        if products := self._products():
            preload += build.sanitizer_runtime(self._built(products[0]))
        if preload:
            # httpd leaves its pools to exit(), which looks like a leak.
            env.setdefault("ASAN_OPTIONS", "detect_leaks=0")
        if SHIM in products:
            preload.append(str(self.dir / SHIM))
        if preload:
            env["LD_PRELOAD"] = " ".join([*preload, *env.get("LD_PRELOAD", "").split()])
        return [
            *(_AS_INIT if self.is_init else ()),
            *self.prefix,
            "env",
            *(f"{name}={value}" for name, value in env.items()),
            *(str(build.httpd_program()), "-f", str(self.config_path), *options),
        ]

    def _await_start(self, starts: int) -> None:
        def started() -> bool:
            if not self._group.running():
                raise RuntimeError(f"httpd did not start:\n{self.error_log()}")
            return self.error_log().count(_READY) >= starts

        wait_for(started, "httpd to start", 120)

    def _write_config(self) -> None:
        lines = [
            *self._module_lines(),
            *self._server_lines(),
            *self._pool_lines(),
            *(self._tls_lines() if self.tls else []),
            self.config,
        ]
        self.config_path.write_text("\n".join(lines) + "\n")

    def _module_lines(self) -> list[str]:
        names = [f"mpm_{self.mpm}", *_BASE_MODULES, *self.modules]
        if self.tls:
            names += ["socache_shmcb", "ssl"]
        paths = {
            name: self.dir / MODULE if name == _OURS else _module_path(name)
            for name in [*names, _OURS]
            if name not in build.static_modules()
        }
        if MODULE not in self._products():
            del paths[_OURS]
        return [f'LoadModule {name}_module "{path}"' for name, path in paths.items()]

    def _server_lines(self) -> list[str]:
        lines = [
            f'Define DIR "{self.dir}"',
            f'Define DOCROOT "{self.docroot}"',
            f"Define ADDRESS {self._literal_address}",
            f"Define PORT {self.port}",
            f"Define TLS_PORT {self.tls_port}",
            'ServerRoot "${DIR}"',
            'DefaultRuntimeDir "${DIR}"',
            f'PidFile "{self.pid_file}"',
            f'ErrorLog "{self.error_log_path}"',
            "ServerName localhost",
            *(["Listen ${ADDRESS}:${PORT}"] if self.plain else []),
            "ListenBacklog 4096",
            'DocumentRoot "${DOCROOT}"',
            "<Directory />\n    AllowOverride None\n</Directory>",
            "TypesConfig /dev/null",
            "AddType text/html .html",
            "KeepAlive On",
            f"KeepAliveTimeout {self.keepalive_timeout}",
            "MaxKeepAliveRequests 0",
        ]
        if user := self.user:
            lines += [f"User #{user.pw_uid}", f"Group #{user.pw_gid}"]
        return lines

    def _pool_lines(self) -> list[str]:
        children = self.workers // self._threads
        if self.mpm == "prefork":
            low, high = (5, 10) if self.on_demand else (children, children + 1)
            sizes = {
                "ServerLimit": children,
                "MinSpareServers": low,
                "MaxSpareServers": high,
            }
        else:
            full = (self.workers, self.workers + self._threads)
            low, high = (self._threads, 3 * self._threads) if self.on_demand else full
            sizes = {
                # Leaves scoreboard slots for children that are stopping.
                "ServerLimit": 2 * children + 2,
                "ThreadLimit": self._threads,
                "ThreadsPerChild": self._threads,
                "MinSpareThreads": low,
                "MaxSpareThreads": high,
            }
        sizes |= {
            "StartServers": self._first_children,
            "MaxRequestWorkers": self.workers,
        }
        return [f"{directive} {value}" for directive, value in sizes.items()]

    def _tls_lines(self) -> list[str]:
        return [
            "Listen ${ADDRESS}:${TLS_PORT} https",
            "SSLSessionCache shmcb:ssl-cache(512000)",
            "<VirtualHost *:${TLS_PORT}>",
            "    ServerName localhost",
            "    SSLEngine on",
            "    SSLCertificateFile cert.pem",
            "    SSLCertificateKeyFile key.pem",
            "</VirtualHost>",
        ]


def _is_gateway(pid: int) -> bool:
    """A fork has its parent's name at first. It takes its own before it sleeps."""

    def has_slept() -> bool:
        status = Path(f"/proc/{pid}/status").read_text()
        return "\nvoluntary_ctxt_switches:\t0\n" not in status

    try:
        wait_for(has_slept, f"process {pid} to start")
        return Path(f"/proc/{pid}/comm").read_text() == "aka-gateway\n"
    except (FileNotFoundError, ProcessLookupError):
        return False


def _module_path(name: str) -> Path:
    directory = build.httpd_modules_dir()
    # mpm_itk's file has no prefix, and PHP's is named after its version.
    usual = directory / f"mod_{name}.so", directory / f"{name}.so"
    for path in (*usual, *directory.glob(f"lib{name}*.so")):
        if path.exists():
            return path
    raise FileNotFoundError(f"no mod_{name} in {directory}; see scripts/install-deps")
