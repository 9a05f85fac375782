# SPDX-License-Identifier: Apache-2.0
"""Sets a contender up: its server, and whatever stands between it and the users."""

import contextlib
import ctypes.util
import ipaddress
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.contenders import Contender, Role
from bench.crowd import Json
from bench.frontends import haproxy, nginx
from bench.settings import Settings
from support.httpd import Httpd
from support.link import DelayedLink
from support.process import find_program

# Each user has an address, counting up from these. Neither range is a private one.
_LOOPBACK_USERS = "127.1.0.1"
_LINK_USERS = ipaddress.ip_network("198.18.0.0/16")


@dataclass(frozen=True)
class Endpoint:
    """A running server, and how a crowd reaches it."""

    contender: Contender
    url: str
    read_state: Callable[[], Json] | None = None
    prefix: Sequence[str] = ()
    load: Mapping[str, Any] = field(default_factory=dict)
    #: Where there is one, its CPU time and memory can be measured.
    httpd: Httpd | None = None

    def state(self) -> Json | None:
        """akactl's counters, where there are any."""
        if self.read_state and self.contender.role is Role.ADAPTIVE:
            with contextlib.suppress(FileNotFoundError, subprocess.CalledProcessError):
                return {
                    name: value
                    for name, value in self.read_state().items()
                    if not isinstance(value, list | dict)
                }
        return None


@dataclass(frozen=True)
class Testbed:
    """What all the contenders of a workload have in common."""

    mpm: str = "prefork"
    workers: int = 32
    threads: int | None = None
    on_demand: bool = False
    tls: bool = True
    timeout: str = "5s"
    config: str = ""
    #: Run .php files, with mod_php or, behind nginx, php-fpm.
    php: bool = False
    #: Put HAProxy in front, with this as its http-reuse.
    balancer: str | None = None
    #: Put the users behind a link with this real round trip.
    link_rtt_ms: int = 0

    def httpd(self, contender: Contender, settings: Settings, docroot: Path) -> Httpd:
        """The contender's httpd, not yet started."""
        mpm = contender.mpm or self.mpm
        workers = contender.workers or self.workers
        two_listens = (contender.listen_lines or 1 + self.tls) == 2
        server = Httpd(
            mpm=mpm,
            host=contender.host,
            workers=workers,
            threads=self.threads or _threads(mpm, workers),
            on_demand=self.on_demand,
            tls=self.tls or two_listens,
            plain=not self.tls or two_listens,
            keepalive_timeout=contender.timeout or self.timeout,
            modules=contender.modules,
            config=f"{self.config}\n{contender.config}\n",
            env={
                **contender.env,
                **(settings.env if contender.host != "stock" else {}),
            },
            document_root=docroot,
        )
        if contender.host == "module":
            server.config += f"{settings.config}\n"
        if "qos" in contender.modules and (pcre := ctypes.util.find_library("pcre")):
            # Debian 12's mod_qos calls PCRE 1 without linking it.
            server.env = {"LD_PRELOAD": pcre}
        if self.php:
            server.modules = [*server.modules, "php"]
            server.config += "AddHandler application/x-httpd-php .php\n"
        return server

    @contextlib.contextmanager
    def enter(
        self, contender: Contender, settings: Settings, docroot: Path
    ) -> Iterator[Endpoint]:
        with contextlib.ExitStack() as stack:
            load: dict[str, Any] = {"source": _LOOPBACK_USERS, "own_addresses": True}
            if contender.name.partition("@")[0] == "nginx":
                php_workers = (contender.workers or self.workers) if self.php else 0
                url = stack.enter_context(nginx(docroot, self.tls, php_workers))
                yield Endpoint(contender, url, load=load)
                return

            server = self.httpd(contender, settings, docroot)
            prefix: Sequence[str] = ()
            if contender.role is Role.ORACLE:
                load["closing"] = "oracle"
            if self.link_rtt_ms:
                link = stack.enter_context(DelayedLink(rtt_ms=self.link_rtt_ms))
                server.address, server.prefix = link.server_address, link.server_prefix
                prefix, load["real_link"] = link.client_prefix, True
                load["source"] = _route_users(link)
            url = stack.enter_context(server).url(tls=self.tls)
            if self.balancer:
                url = stack.enter_context(haproxy(server.port, self.balancer))
            yield Endpoint(contender, url, server.state, prefix, load, server)


def _threads(mpm: str, workers: int) -> int | None:
    # Event's limits are per child, so a small pool is at its best in one.
    return workers if mpm == "event" and workers <= 64 else None


def _route_users(link: DelayedLink) -> str:
    """Give the users' addresses to the link's far end, and return the first."""
    for prefix, route in (
        (link.client_prefix, f"local {_LINK_USERS} dev lo"),
        (link.server_prefix, f"{_LINK_USERS} via {link.client_address}"),
    ):
        subprocess.run(
            [*prefix, find_program("ip"), "route", "add", *route.split()], check=True
        )
    return str(_LINK_USERS[1])
