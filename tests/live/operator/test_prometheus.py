# SPDX-License-Identifier: Apache-2.0
"""A real Prometheus, with the manual's scrape job and the shipped alerts."""

import contextlib
import json
import re
import subprocess
import urllib.parse
from pathlib import Path

from live.operator.tools import (
    ALERTS,
    AWKWARD_NAME,
    AWKWARD_VHOST,
    SHIPPED_CONFIG,
    STATUS_MODULES,
    get,
)
from support import build
from support.process import ProcessGroup, find_program, reserve_port, wait_for
from support.setups import Setup, pinned


def configuration(targets):
    manual = (build.ROOT / "docs/monitoring.md").read_text()
    job = re.search(r"```yaml\n(scrape_configs:.*?)```", manual, re.S)[1]
    job = re.sub(r"targets: .*", f"targets: {json.dumps(targets)}", job)
    return f"global: {{scrape_interval: 250ms}}\nrule_files: ['{ALERTS}']\n{job}"


@contextlib.contextmanager
def prometheus(directory, targets):
    """Yields a function that evaluates a query, with no result until it is up."""
    (directory / "prometheus.yml").write_text(configuration(targets))
    with reserve_port() as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"

        def query(expression):
            url = (
                f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}"
            )
            with contextlib.suppress(OSError):
                return json.loads(get(url))["data"]["result"]
            return []

        command = [
            find_program("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
        with ProcessGroup(command, directory / "log"):
            yield query


def test_a_fleet_is_told_apart(serve, tmp_path):
    timeouts = {}
    for mpm, timeout_s in (("prefork", 0.3), ("event", 0.7)):
        server = serve(
            Setup(mpm),
            workers=4,
            policy=pinned(f"{timeout_s}s"),
            modules=STATUS_MODULES,
            config=SHIPPED_CONFIG + AWKWARD_VHOST,
        )
        timeouts[f"127.0.0.1:{server.port}"] = timeout_s

    with prometheus(tmp_path, list(timeouts)) as query:
        wait_for(lambda: len(query("aka_requests_total > 0")) == 2, "scrapes", 90)
        scraped = query('aka_timeout_seconds{vhost=""}')
        assert {
            s["metric"]["instance"]: float(s["value"][1]) for s in scraped
        } == timeouts
        names = {s["metric"]["vhost"] for s in query('aka_active{vhost!=""}')}
        assert names == {f"{AWKWARD_NAME}:1"}
        for metric in set(re.findall(r"aka_\w+", ALERTS.read_text())):
            assert query(metric), f"the alerts use {metric}, which nothing exposes"


def test_the_alerts_fire_when_they_should():
    cases = Path(__file__).with_name("alerts_test.yml")
    subprocess.run([find_program("promtool"), "test", "rules", cases], check=True)
