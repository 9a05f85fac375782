# SPDX-License-Identifier: Apache-2.0
"""PHP pages that take memory, and tell where and when they ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from support.client import CHROME, Headers
from support.parallel import in_parallel
from support.setups import Server

PHP_OPTIONS: dict[str, Any] = {
    "modules": ["php"],
    "config": "AddHandler application/x-httpd-php .php\nphp_value memory_limit -1",
}

_PAGES = {
    "page.php": """
        $began = hrtime(true);
        $block = str_repeat("x", $_GET["mb"] << 20);
        usleep($_GET["ms"] * 1000);
        echo getmypid(), " $began ", hrtime(true);
    """,
    # PHP keeps the heap of small values for the next request.
    "grow.php": """
        for ($i = 0; $i < $_GET["mb"] << 10; $i++) $kept[] = str_repeat("x", 990);
        echo getmypid();
    """,
    "self.php": """
        usleep(300000);
        echo file_get_contents("http://127.0.0.1:$_GET[port]/index.html");
    """,
}


def publish_pages(server: Server) -> None:
    for name, code in _PAGES.items():
        server.publish(name, f"<?php {code}")


def fetch(server: Server, path: str, headers: Headers = CHROME) -> bytes:
    with server.new_client() as client:
        response = client.request(path, headers)
    assert response.status == 200, response
    return response.body


@dataclass(frozen=True)
class Run:
    pid: int
    began_ns: int
    ended_ns: int


def surge(
    server: Server, clients: int, mb: int, ms: int = 200, headers: Headers = CHROME
) -> list[Run]:
    """Have that many clients ask for one page each, all at once."""

    def visit(_: int) -> Run:
        body = fetch(server, f"/page.php?mb={mb}&ms={ms}", headers)
        return Run(*map(int, body.split()))

    return in_parallel(visit, range(clients))


def most_at_once(runs: Sequence[Run]) -> int:
    return max(
        sum(other.began_ns <= run.began_ns < other.ended_ns for other in runs)
        for run in runs
    )
