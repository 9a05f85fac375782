# SPDX-License-Identifier: Apache-2.0
"""Sets a contender up: its server, and whatever stands between it and the users."""

import contextlib
import ipaddress
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench import machine
from bench.contenders import BASELINE, Contender, Role
from bench.crowd import Json
from bench.frontends import PROXIES, Place, Service, nginx, php_fpm
from bench.settings import Settings
from support import build
from support.httpd import Httpd
from support.link import DelayedLink
from support.process import find_program

# Each user has an address, counting up from these. Neither range is a private one.
LOOPBACK_USERS = "127.1.0.1"
_LINK_USERS = ipaddress.ip_network("198.18.0.0/16")
_LINK_RTT_MS = 40

_MOD_PHP = "AddHandler application/x-httpd-php .php\n"
_PHP_FPM = """
<FilesMatch "\\.php$">
    SetHandler "proxy:unix:{socket}|fcgi://localhost"
</FilesMatch>
"""
# Debian compresses text, and PHP applications send unknown paths to index.php.
_HOST_MODULES = ("deflate", "filter")
_HOST = """
<VirtualHost *:${{TLS_PORT}}>
    ServerName {name}
    DocumentRoot "{root}"
    SSLEngine on
    SSLCertificateFile cert.pem
    SSLCertificateKeyFile key.pem
    AddOutputFilterByType DEFLATE text/html
    DirectoryIndex index.php
    FallbackResource /index.php
</VirtualHost>
"""


@dataclass(frozen=True)
class Endpoint:
    """A running server, and how a crowd reaches it."""

    contender: Contender
    url: str
    #: These and their children are the server, for its CPU time and its memory.
    parents: Sequence[int]
    httpd: Httpd | None = None
    prefix: Sequence[str] = ()
    load: Mapping[str, Any] = field(default_factory=dict)


def state(server: Httpd | None) -> Json | None:
    """akactl's status, without its long lists."""
    if not server or server.host == "stock":
        return None
    try:
        status = server.state()
    except subprocess.CalledProcessError as error:
        return {"error": str(error)}
    return {
        key: value
        for key, value in status.items()
        if key != "top" and not isinstance(value, list)
    }


@dataclass(frozen=True)
class Testbed:
    """What all the contenders of a workload have in common."""

    mpm: str = "prefork"
    workers: int = 32
    on_demand: bool = False
    tls: bool = True
    timeout: str = "5s"
    config: str = ""
    modules: Sequence[str] = ()
    #: Run .php files.
    php: bool = False
    #: Run them in a php-fpm with this many children, for every contender.
    fpm_workers: int | None = None
    #: Virtual hosts under TLS, each with its document root or None for the usual.
    hosts: Mapping[str, Path | None] = field(default_factory=dict)
    #: A file with a key and its certificate. By default each server makes its own.
    identity: Path | None = None
    #: One of PROXIES, to put in front. It ends TLS.
    proxy: str | None = None
    #: Put the users behind a link with real delay.
    link: bool = False
    #: Put the proxy at the users' end of it.
    proxy_is_distant: bool = False

    def httpd(self, contender: Contender, settings: Settings, docroot: Path) -> Httpd:
        """The contender's httpd, not yet started."""
        mpm = contender.mpm or self.mpm
        workers = contender.workers or self.workers
        tls = self.tls and not self.proxy
        two_listens = (contender.listen_lines or 1 + self.tls) == 2
        server = Httpd(
            mpm=mpm,
            host=contender.host,
            workers=workers,
            threads=contender.threads or _threads(mpm, workers),
            on_demand=self.on_demand and contender.role is not Role.REFERENCE,
            tls=tls or two_listens,
            plain=not tls or two_listens,
            keepalive_timeout=contender.timeout or self.timeout,
            config=f"{self.config}\n{contender.config}\n",
            env={
                **contender.env,
                **(settings.env if contender.host != "stock" else {}),
            },
            document_root=docroot,
            identity=self.identity,
            modules=self.modules,
        )
        if contender.http2:
            server.modules = [*server.modules, "http2"]
            server.config += "Protocols h2 http/1.1\n"
        if contender.gateways:
            server.env = {**server.env, "AKA_GATEWAYS": str(contender.gateways)}
        if self.hosts:
            server.modules = [*server.modules, *_HOST_MODULES]
        for name, root in self._roots(docroot).items():
            server.config += _HOST.format(name=name, root=root)
        if contender.baseline:
            server.build_dir = build.BUILD / f"release-{BASELINE}/build"
        if contender.host == "module":
            server.config += f"{settings.config}\n"
        if self.php and not contender.fpm and not self.fpm_workers:
            server.modules = [*server.modules, "php"]
            server.config += _MOD_PHP
        return server

    def _roots(self, docroot: Path) -> dict[str, Path]:
        return {name: root or docroot for name, root in self.hosts.items()}

    @contextlib.contextmanager
    def enter(
        self,
        contender: Contender,
        settings: Settings,
        docroot: Path,
        link: DelayedLink | None = None,
    ) -> Iterator[Endpoint]:
        """Given a link, the server stands at its far end."""
        with contextlib.ExitStack() as stack:
            place, fpm, server = Place(self.tls, identity=self.identity), None, None
            prefix: Sequence[str] = ()
            load: dict[str, Any] = {"source": LOOPBACK_USERS}
            if contender.role is Role.ORACLE:
                load["closing"] = "oracle"
            if self.link:
                link = stack.enter_context(DelayedLink(rtt_ms=_LINK_RTT_MS))
                load |= {"real_link": True, "source": _route_users(link)}
            if link:
                place = Place(
                    self.tls, link.server_address, link.server_prefix, self.identity
                )
                prefix = link.client_prefix
            if self.fpm_workers:
                fpm = stack.enter_context(php_fpm(self.fpm_workers, on_demand=False))
            elif self.php and contender.fpm:
                fpm = stack.enter_context(php_fpm(self.workers, self.on_demand))
            if contender.host == "nginx":
                front = stack.enter_context(
                    nginx(place, docroot, fpm, self._roots(docroot))
                )
            else:
                server = self.httpd(contender, settings, docroot)
                front = self._start(stack, server, place, fpm, prefix)
            parents = [front.pid, *([fpm.pid] if fpm else [])]
            yield Endpoint(contender, front.at, parents, server, prefix, load)
            _kill_children(parents)

    def _start(
        self,
        stack: contextlib.ExitStack,
        server: Httpd,
        place: Place,
        fpm: Service | None,
        users_prefix: Sequence[str],
    ) -> Service:
        if fpm:
            server.modules = [*server.modules, "proxy", "proxy_fcgi"]
            server.config += _PHP_FPM.format(socket=fpm.at)
        server.prefix = place.prefix
        if not self.proxy:
            server.address = place.address
            return Service(stack.enter_context(server).pid, server.url(tls=self.tls))
        if self.proxy_is_distant:
            server.address, place = place.address, Place(self.tls, prefix=users_prefix)
        backend = f"{server.address}:{stack.enter_context(server).port}"
        proxy = stack.enter_context(PROXIES[self.proxy](place, backend))
        return Service(server.pid, proxy.at)


#: Up to 150 children, forked as they are needed.
DEBIAN_POOL = Testbed(workers=150, on_demand=True, php=True)


def _threads(mpm: str, workers: int) -> int | None:
    # Event's limits are per child, so a small pool is at its best in one.
    return workers if mpm == "event" and workers <= 64 else None


def _kill_children(parents: Sequence[int]) -> None:
    """Hundreds of them, or a few in a hung script, would take seconds to stop."""
    for pid in set(machine.family(parents)) - set(parents):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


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
