# SPDX-License-Identifier: Apache-2.0
"""The status handler and mod_status report the same figures in every format."""

import json
import re
import subprocess

import pytest

from live.operator.tools import (
    AWKWARD_NAME,
    AWKWARD_VHOST,
    SHIPPED_CONFIG,
    STATUS,
    STATUS_MODULES,
    akactl,
    get,
    report,
    reuse,
)
from support import build
from support.client import PROXIED
from support.process import find_program
from support.setups import Server, Setup, pinned

TABLES = (build.ROOT / "include/aka/state/counters.h").read_text()
COUNTERS = re.findall(r'X\(\w+, "(\w+)"', TABLES.partition("AKA_USAGE_TABLE")[0])

# The reports are fetched from a vhost that is off, so they count nothing.
CONFIG = f"""
{SHIPPED_CONFIG}
{AWKWARD_VHOST}
<Location /server-status>
    SetHandler server-status
</Location>
<VirtualHost *:${{PORT}}>
    ServerName monitor
    AdaptiveKeepAlive Off
</VirtualHost>
<VirtualHost *:${{PORT}}>
    ServerName localhost
</VirtualHost>
"""


@pytest.fixture(scope="module")
def server():
    with Server(
        Setup("worker"),
        policy=pinned("1500ms"),
        modules=["status", *STATUS_MODULES],
        config=CONFIG,
    ) as server:
        server.visit().wait_closed()
        proxy = server.visit(PROXIED)
        for _ in range(3):
            reuse(server, proxy, PROXIED)
        yield server
        assert not server.unexpected_log_lines()


def samples(exposition):
    lines = (line for line in exposition.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in (x.rsplit(" ", 1) for x in lines)}


def test_json_tells_what_happened(server):
    state = json.loads(report(server, "json"))
    expected = {
        "host": "module",
        "mode": "on",
        "policy": "knee",
        "active": True,
        "timeout_ms": 1500,
        "workers": server.workers,
        "requests_total": 5,
        "gaps_total": 3,
        "closed_early_total": 1,
        "closed_announced_total": 0,
        "protected_total": 1,
    }
    assert {key: state[key] for key in expected} == expected
    assert "closed after 1.5 s instead of 60 s" in state["reason"]
    assert 50 < state["saved_seconds_total"] <= 58.5
    assert sum(gap["count"] for gap in state["gap_histogram"]) == 3
    assert [(vhost["mode"], vhost["active"]) for vhost in state["vhosts"]] == [
        ("observe", True),
        ("off", False),
    ]


def test_every_format_has_every_counter(server):
    state = json.loads(report(server, "json"))
    metrics = samples(report(server, "prometheus"))
    auto = get(server.url("/server-status?auto")).splitlines()
    from_akactl = server.state()
    assert len(COUNTERS) > 10
    for key in COUNTERS:
        assert metrics[f"aka_{key}"] == from_akactl[key] == state[key]
        assert f"AdaptiveKeepAlive{key.title().replace('_', '')}: {state[key]}" in auto
        assert all(key in vhost for vhost in state["vhosts"])


def test_mod_status_has_the_verdict(server):
    section = get(server.url("/server-status")).partition("Adaptive keep-alive")[2]
    assert server.state()["verdict"] in section


def test_the_manual_names_exactly_the_metrics(server):
    manual = (build.ROOT / "docs/monitoring.md").read_text()
    documented = set(re.findall(r"`(aka_\w+)`", manual))
    exposed = re.findall(r"^# TYPE (\w+)", report(server, "prometheus"), re.M)
    assert documented == set(exposed)


def test_promtool_accepts_both_sources(server):
    from_akactl = akactl("status", "--prometheus", server.pid).stdout
    for text in (report(server, "prometheus"), from_akactl):
        assert samples(text)["aka_timeout_seconds"] == 1.5
        subprocess.run(
            [find_program("promtool"), "check", "metrics"],
            input=text.encode(),
            check=True,
        )


def test_a_name_stays_text(server):
    name = f"{AWKWARD_NAME}:1"
    assert json.loads(report(server, "json"))["vhosts"][0]["name"] == name
    assert f"aka_active{{vhost={json.dumps(name)}}} 1" in report(server, "prometheus")
    auto = get(server.url("/server-status?auto"))
    assert f"AdaptiveKeepAliveVhost[0]Name: {name}\n" in auto
    assert "<h2>&#60;b&#62;&#34;x&#39;&#38;amp;" in report(server)


@pytest.mark.parametrize(
    ("query", "content_type"),
    [
        ("", "text/html"),
        ("jsonp", "text/html"),
        ("a=b&&json", "application/json"),
        # As Prometheus sends a parameter.
        ("prometheus=", "text/plain; version=0.0.4"),
    ],
)
def test_the_query_picks_the_format(server, query, content_type):
    response = server.connect().request(f"{STATUS}?{query}", {"Host": "monitor"})
    assert response.headers["content-type"].startswith(content_type)
    assert response.headers["cache-control"] == "no-store"


def test_only_a_number_becomes_a_refresh(server):
    def refresh(value):
        path = f"{STATUS}?refresh={value}"
        return (
            server.connect().request(path, {"Host": "monitor"}).headers.get("refresh")
        )

    assert [refresh(v) for v in ("2", "3;url=/x", "-1", "x")] == ["2", "3", None, None]


def test_it_takes_no_post(server):
    response = server.connect().request(STATUS, {"Host": "monitor"}, body=b"")
    assert response.status == 405


def test_the_shipped_example_refuses_remote_clients(serve):
    server = serve(
        Setup("event"),
        modules=["remoteip", *STATUS_MODULES],
        config=f"{SHIPPED_CONFIG}\nRemoteIPHeader X-Forwarded-For",
        logs=["AH01630"],
    )
    remote = {"X-Forwarded-For": "198.51.100.7"}
    assert server.connect().request(STATUS, remote).status == 403
    assert server.connect().request(STATUS).status == 200
