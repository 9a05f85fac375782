# SPDX-License-Identifier: Apache-2.0
"""Browsers at the far end of a link, each with an address of its own.

The script in each page (visitor.js) reports its load time to a collector, which
holds its answer back until it is time for the next click.
"""

import contextlib
import http.server
import json
import os
import queue
import ssl
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import browsers
from support.link import DelayedLink
from support.process import ProcessGroup, find_program, wait_for

SCRIPT = Path(__file__).with_name("visitor.js")

#: A page that takes longer has failed, and counts as having taken this long.
PATIENCE_S = 60

# Set aside for benchmarks. Peers at private addresses would be protected.
_NETWORK = "198.18"
_COLLECTOR = f"https://{DelayedLink.client_address}"
# Shorter than any browser's own limit on a fetch.
_POLL_S = 20


@dataclass(frozen=True)
class Page:
    browser: str
    #: From the click to the load event.
    ms: float
    #: Whether it came, with all its images, styles and scripts.
    whole: bool
    #: The text of the form that led to it, if any.
    comment: str | None
    #: As ALPN names it.
    protocol: str = ""


class Visitor:
    def __init__(
        self,
        browser: str,
        address: str,
        prefix: Sequence[str],
        start: str,
        certificate: Path,
    ) -> None:
        self.browser, self.address = browser, address
        self._prefix, self._start, self._certificate = prefix, start, certificate
        self._process = contextlib.ExitStack()
        self._reports: queue.Queue[dict[str, Any]] = queue.Queue()
        self._click: dict[str, str] = {}
        self._has_click = threading.Event()
        #: False on an error page, which has no script to go on with.
        self.on_site = False
        #: What passed last between its page and the collector.
        self.last_step = ""

    def arrive(self) -> None:
        """Start the browser anew, and wait for its first page."""
        self.leave()
        self._reports = queue.Queue()
        self._process.enter_context(
            browsers.browse(
                self.browser,
                self._start,
                self._certificate,
                [_COLLECTOR],
                self._prefix,
            )
        )
        if not self._await_page(None).whole:
            raise RuntimeError(f"{self.browser} could not load its first page")

    def leave(self) -> None:
        self._process.close()

    def follow_link(self, path: str) -> Page:
        return self._act({"path": path})

    def send_form(self, comment: str) -> Page:
        return self._act({"comment": comment})

    def next_click(self, report: dict[str, Any] | None) -> dict[str, str] | None:
        """Called by the collector. None tells the page to ask again.

        A click stands until the next page reports, as a browser may drop a poll.
        """
        if report:
            self._has_click.clear()
            self._reports.put(report)
        click = self._click if not report and self._has_click.wait(_POLL_S) else None
        self.last_step = f"reported {report}, told {click} at {time.strftime('%T')}"
        return click

    def _act(self, click: dict[str, str]) -> Page:
        self._click = click
        self._has_click.set()
        return self._await_page(click.get("comment"))

    def _await_page(self, comment: str | None) -> Page:
        try:
            report = self._reports.get(timeout=PATIENCE_S)
        except queue.Empty:
            self.on_site = False
            return Page(self.browser, PATIENCE_S * 1000, False, comment)
        self.on_site = True
        return Page(
            self.browser,
            round(report["ms"]),
            report["whole"],
            comment,
            report["protocol"],
        )


@contextlib.contextmanager
def visitors(
    names: Sequence[str], link: DelayedLink, start: str, certificate: Path, key: Path
) -> Iterator[list[Visitor]]:
    """A visitor for each browser's name. None has arrived at start yet."""
    with contextlib.ExitStack() as stack:
        _ip(
            link.server_prefix, f"route add {_NETWORK}.0.0/16 via {link.client_address}"
        )
        with link.as_client(), open("/proc/sys/net/ipv4/ip_forward", "w") as setting:
            setting.write("1")
        group = []
        for number, name in enumerate(names):
            address, prefix = stack.enter_context(_host(number, link))
            group.append(Visitor(name, address, prefix, start, certificate))
            stack.callback(group[-1].leave)
        stack.enter_context(_collector(group, link, certificate, key))
        yield group


@contextlib.contextmanager
def _host(number: int, link: DelayedLink) -> Iterator[tuple[str, Sequence[str]]]:
    """A network namespace behind the link's end: its address, and the way in."""
    gateway, address = f"{_NETWORK}.{number}.1", f"{_NETWORK}.{number}.2"
    holder = ["unshare", "--net", "sleep", "infinity"]
    with (
        tempfile.NamedTemporaryFile(prefix="aka-") as log,
        ProcessGroup(holder, Path(log.name)) as group,
    ):
        namespace = f"/proc/{group.pid}/ns/net"
        ours = os.readlink("/proc/thread-self/ns/net")
        wait_for(lambda: os.readlink(namespace) != ours, "a namespace")
        prefix = ("nsenter", f"--net={namespace}")
        _ip(
            link.client_prefix,
            f"link add host{number} up type veth peer name eth0 netns {group.pid}",
            f"address add {gateway}/24 dev host{number}",
        )
        _ip(
            prefix,
            # Chromium drops its connections when an address appears.
            "link set eth0 addrgenmode none",
            f"address add {address}/24 dev eth0",
            "link set lo up",
            "link set eth0 up",
            f"route add default via {gateway}",
        )
        yield address, prefix


def _ip(prefix: Sequence[str], *commands: str) -> None:
    batch = [*prefix, find_program("ip"), "-batch", "-"]
    subprocess.run(batch, input="\n".join(commands), text=True, check=True)


@contextlib.contextmanager
def _collector(
    group: Sequence[Visitor], link: DelayedLink, certificate: Path, key: Path
) -> Iterator[None]:
    by_address = {visitor.address: visitor for visitor in group}

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self) -> None:
            # Browsers are stopped while they wait for an answer.
            with contextlib.suppress(OSError):
                super().handle()

        def do_POST(self) -> None:
            report = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            click = json.dumps(by_address[self.client_address[0]].next_click(report))
            self.send_response_only(200)
            self.send_header("Access-Control-Allow-Origin", "*")
            self.send_header("Content-Length", str(len(click)))
            self.end_headers()
            self.wfile.write(click.encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with link.as_client():
        server = http.server.ThreadingHTTPServer((link.client_address, 443), Handler)
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
