# SPDX-License-Identifier: Apache-2.0
"""What the operator's tests share."""

import subprocess
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from support import build
from support.client import CHROME, Client, Headers
from support.httpd import Httpd
from support.process import wait_for

#: The file that operators copy, so that the tests cover it too.
SHIPPED_CONFIG = (build.ROOT / "conf/adaptive_keepalive.conf").read_text()
STATUS_MODULES = ("authz_host",)
STATUS = "/adaptive-keepalive-status"

#: Breaks out of an HTML element, a JSON string or a label, if it can.
AWKWARD_NAME = "<b>\"x'&amp;\\n%s"
AWKWARD_VHOST = f"""
<VirtualHost 127.0.0.9:1>
    ServerName {AWKWARD_NAME}
    AdaptiveKeepAlive Observe
</VirtualHost>
"""

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url: str) -> str:
    with _DIRECT.open(url, timeout=30) as response:
        body: bytes = response.read()
    return body.decode()


def report(server: Httpd, query: str = "") -> str:
    return get(server.url(f"{STATUS}?{query}"))


def reuse(server: Httpd, client: Client, headers: Headers = CHROME) -> None:
    """Make one gap. A request that came before the server's wait would make none."""
    wait_for(lambda: server.state()["workers_idle"], "the server to wait")
    client.request(headers=headers)


def akactl(
    *arguments: object, prefix: Sequence[str] = (), program: Path | None = None
) -> subprocess.CompletedProcess[str]:
    command = [*prefix, program or build.built("akactl"), *arguments]
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


def text_of(command: str, server: Httpd) -> str:
    """What akactl prints, on one line and with single spaces."""
    result = akactl(command, server.pid)
    assert result.returncode == 0, result.stderr
    return " ".join(result.stdout.split())
