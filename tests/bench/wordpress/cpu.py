# SPDX-License-Identifier: Apache-2.0
"""The server's CPU time for a WordPress page with its assets, beside stock's."""

import contextlib
import http.client
import itertools
import re
import ssl
from collections.abc import Sequence

from bench import machine
from bench.contenders import contender
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.settings import Settings
from bench.wordpress.blog import POSTS, URL, blog
from bench.wordpress.run import blog_httpd
from support.client import CHROME
from support.httpd import Httpd

_WORKERS, _CONNECTIONS = 12, 6
# The warm-up reaches every child.
_WARMUP_PAGES, _PAGES = 2 * _WORKERS, 100
_HEADERS = {**CHROME, "Host": URL.removeprefix("https://")}
_ASSET = re.compile(rf"{URL}(/[^'\"]+\.(?:css|js|jpg|ttf|woff2))\b")


def cpu(settings: Settings, progress: Progress) -> Report:
    progress.show("installing WordPress")
    with blog() as installed, contextlib.ExitStack() as stack:
        servers = {
            name: stack.enter_context(
                blog_httpd(contender(name), settings, installed, _WORKERS, tls=True)
            )
            for name in ("auto", "stock")
        }
        progress.show("loading pages")
        assets = _ASSET.findall(_visit(servers["stock"], ["/post-0/"], "identity"))
        assets = sorted(set(assets))
        _take_turns(list(servers.values()), assets, _WARMUP_PAGES)
        before = {name: machine.cpu_us([s.pid]) for name, s in servers.items()}
        _take_turns(list(servers.values()), assets, _PAGES)
        page_ms = {
            name: (machine.cpu_us([server.pid]) - before[name]) / 1000 / _PAGES
            for name, server in servers.items()
        }
    return Report(
        [["Server", "CPU ms a page"], *([n, f"{ms:.1f}"] for n, ms in page_ms.items())],
        [Check("auto: CPU over stock", ratio(*page_ms.values()), "≤", 1)],
        [Check("assets a page", len(assets), "≥", 10)],
        data={"page_ms": page_ms, "assets": assets},
    )


def _take_turns(servers: Sequence[Httpd], assets: Sequence[str], pages: int) -> None:
    for number, server in itertools.product(range(pages), servers):
        _visit(server, [f"/post-{number % POSTS}/", *assets], "gzip")


def _visit(server: Httpd, paths: Sequence[str], encoding: str) -> str:
    """Fetch them over new connections, as a new visitor does. Returns the first."""
    context = ssl.create_default_context(cafile=server.certificate)
    bodies = []
    with contextlib.ExitStack() as stack:
        connections = [
            http.client.HTTPSConnection(
                server.address, server.tls_port, context=context
            )
            for _ in range(_CONNECTIONS)
        ]
        for connection in connections:
            stack.callback(connection.close)
        for path, connection in zip(paths, itertools.cycle(connections)):
            headers = {**_HEADERS, "Accept-Encoding": encoding}
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            bodies.append(response.read())
            if response.status != 200:
                raise RuntimeError(f"{path} gave {response.status}")
    return bodies[0].decode(errors="replace")
