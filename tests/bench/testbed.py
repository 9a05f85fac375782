"""Sets a contender up: its server, and whatever stands between it and the users."""

import contextlib
import ctypes.util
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

PHP_PAGE = "/page.php"


@dataclass(frozen=True)
class Endpoint:
    """A running server, and how a crowd reaches it."""

    contender: Contender
    url: str
    read_state: Callable[[], Json] | None = None
    prefix: Sequence[str] = ()
    load: Mapping[str, Any] = field(default_factory=dict)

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
    #: Serve PHP_PAGE, which takes this long, through mod_php.
    php_ms: int = 0
    #: Put HAProxy in front, with this as its http-reuse.
    balancer: str | None = None
    #: Put the users behind a link with this real round trip.
    link_rtt_ms: int = 0

    def httpd(self, contender: Contender, settings: Settings, docroot: Path) -> Httpd:
        """The contender's httpd, not yet started."""
        mpm = contender.mpm or self.mpm
        server = Httpd(
            mpm=mpm,
            host=contender.host,
            workers=self.workers,
            threads=self.threads or _threads(mpm, self.workers),
            on_demand=self.on_demand,
            tls=self.tls,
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
        if self.php_ms:
            _add_php(server, docroot, self.php_ms)
        return server

    @contextlib.contextmanager
    def enter(
        self, contender: Contender, settings: Settings, docroot: Path
    ) -> Iterator[Endpoint]:
        with contextlib.ExitStack() as stack:
            if contender.name == "nginx":
                yield Endpoint(contender, stack.enter_context(nginx(docroot, self.tls)))
                return

            server = self.httpd(contender, settings, docroot)
            prefix: Sequence[str] = ()
            load: dict[str, Any] = {}
            if contender.role is Role.ORACLE:
                load["closing"] = "oracle"
            if self.link_rtt_ms:
                link = stack.enter_context(DelayedLink(rtt_ms=self.link_rtt_ms))
                server.address, server.prefix = link.server_address, link.server_prefix
                prefix, load["real_link"] = link.client_prefix, True
            url = stack.enter_context(server).url(tls=self.tls)
            if self.balancer:
                url = stack.enter_context(haproxy(server.port, self.balancer))
            yield Endpoint(contender, url, server.state, prefix, load)


def _threads(mpm: str, workers: int) -> int | None:
    # Event's limits are per child, so a small pool is at its best in one.
    return workers if mpm == "event" and workers <= 64 else None


def _add_php(server: Httpd, docroot: Path, page_ms: int) -> None:
    page = docroot / PHP_PAGE.lstrip("/")
    page.write_text(f"<?php usleep({page_ms * 1000}); echo str_repeat('x', 20000);\n")
    page.chmod(0o644)
    server.modules = [*server.modules, "php"]
    server.config += "AddHandler application/x-httpd-php .php\n"
