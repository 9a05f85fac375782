# SPDX-License-Identifier: Apache-2.0
"""What the operator's tests share."""

import json
import re
import subprocess
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from support import build
from support.client import CHROME, Client, Headers
from support.httpd import Httpd
from support.process import find_program, wait_for

#: The file that operators copy, so that the tests cover it too.
SHIPPED_CONFIG = (build.ROOT / "conf/adaptive_keepalive.conf").read_text()
ALERTS = build.ROOT / "conf/prometheus-alerts.yml"
STATUS_MODULES = ("authz_host", "env")
SHOW_CLIENTS = SHIPPED_CONFIG.replace("#SetEnv", "SetEnv")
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


def fired_alerts(metrics: str, directory: Path, *, serving: bool = False) -> set[str]:
    """The shipped alerts that promtool fires if a scrape stays as it is.

    With `serving`, the count of requests alone goes on rising.
    """
    samples = re.findall(r"^(aka_(?!gap).*) (.*)", metrics, re.M)
    series = []
    for name, value in samples:
        rise = int(serving and name.startswith("aka_requests_total"))
        series.append({"series": name, "values": f"{value}+{rise}x20"})
    query = {"expr": 'ALERTS{alertstate="firing"}', "eval_time": "16m"}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [query]}
    cases = directory / "alerts.yml"
    cases.write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    # It expects none, and so lists those that it got.
    result = subprocess.run(
        [find_program("promtool"), "test", "rules", cases],
        capture_output=True,
        text=True,
        check=False,
    )
    fired = set(re.findall(r'alertname="(\w+)"', result.stdout + result.stderr))
    assert bool(fired) == bool(result.returncode), result
    return fired
