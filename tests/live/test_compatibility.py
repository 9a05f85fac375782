# SPDX-License-Identifier: Apache-2.0
"""The names that 0.1.0 published. More may be added, and none may go."""

import json
import re
import subprocess

import pytest

from live.operator.tools import (
    SHIPPED_CONFIG,
    STATUS_MODULES,
    akactl,
    get,
    report,
    reuse,
)
from support import build
from support.client import CHROME, PROXIED, SCRIPT
from support.setups import Server, Setup

KNEE = "knee window=500 bin=20ms target=0.1 alpha=0.5 start=2s"
PEERS = "private 127.0.0.9, 198.51.100.0/24 2001:db8::/32"

COUNTERS = """
    requests_total gaps_total idle_seconds_total connections_total closed_early_total
    closed_announced_total closed_by_client_total expired_total protected_total
    left_alone_total lingers_skipped_total saved_seconds_total would_reconnect_total
"""
VHOST_KEYS = f"""
    name mode policy activity active learned timeout_ms floor_ms ceiling_ms {COUNTERS}
"""
SERVER_KEYS = """
    workers workers_occupied workers_idle workers_short queue_length queue_delay_ms
    announce_ratio age_ms
"""
GAUGES = """
    info active learned timeout_seconds floor_seconds ceiling_seconds workers
    workers_occupied workers_idle workers_short queue_length queue_delay_seconds
    announce_ratio age_seconds
"""

CONFIG = f"""
{SHIPPED_CONFIG}
<Location /server-status>
    SetHandler server-status
</Location>
<VirtualHost 127.0.0.9:1>
    ServerName apart
    AdaptiveKeepAlive Observe
</VirtualHost>
"""


def missing(names, present):
    return [name for name in names.split() if name not in present]


@pytest.fixture(scope="module")
def server():
    modules = ["status", *STATUS_MODULES]
    with Server(Setup("worker"), modules=modules, config=CONFIG) as server:
        reuse(server, server.visit())
        yield server


@pytest.mark.parametrize("host", ["module", "shim"])
def test_directives_and_variables(serve, host):
    server = serve(
        Setup("prefork", host),
        mode="Observe",
        policy=KNEE,
        minimum="0.3s",
        protect=PEERS,
        env={"AKA_SERVER": "httpd"},
    )
    reuse(server, server.visit(source="127.0.0.9"))
    state = server.state()
    expected = {
        "host": host,
        "model": "blocking",
        "mode": "observe",
        "policy": "knee",
        "activity": "observing",
        "timeout_ms": 2000,
        "floor_ms": 300,
        "protected_total": 1,
    }
    assert {key: state[key] for key in expected} == expected


def test_request_notes_and_the_opt_out_variable(serve):
    config = """
        SetEnvIf X-Exempt . no-adaptive-keepalive
        CustomLog notes.log "%{usec}t %{aka-class}n %{aka-timeout-ms}n"
    """
    server = serve(
        Setup("prefork"), protect="127.0.0.9", modules=["setenvif"], config=config
    )
    for headers in (CHROME, SCRIPT, PROXIED, {"X-Exempt": "yes"}):
        server.visit(headers, source="127.0.0.2")
    server.visit(source="127.0.0.9")
    server.stop()

    lines = sorted((server.dir / "notes.log").read_text().splitlines())
    _, classes, timeouts_ms = zip(*map(str.split, lines), strict=True)
    assert classes == ("browser", "other", "proxy", "stock", "address")
    assert all(int(timeout_ms) > 0 for timeout_ms in timeouts_ms)


def test_json_keys(server):
    for state in (json.loads(report(server, "json")), server.state()):
        assert not missing(f"version host model vhosts {SERVER_KEYS}", state)
        for vhost in (state, state["vhosts"][0]):
            assert not missing(f"{VHOST_KEYS} reason gap_histogram", vhost)
        assert not missing("from_ms to_ms count", state["gap_histogram"][0])


def test_mod_status_keys(server):
    def spelled(keys):
        return keys.title().replace("_", "")

    auto = get(server.url("/server-status?auto"))
    main = re.findall(r"^AdaptiveKeepAlive(\w+): ", auto, re.M)
    vhost = re.findall(r"^AdaptiveKeepAliveVhost\[0\](\w+): ", auto, re.M)
    assert not missing(spelled(VHOST_KEYS + SERVER_KEYS), main)
    assert not missing(spelled(VHOST_KEYS), vhost)


def test_metric_names_types_and_labels(server):
    from_akactl = akactl("status", "--prometheus", server.pid).stdout
    types = {"gauge": GAUGES, "counter": COUNTERS, "histogram": "gap_seconds"}
    for text in (report(server, "prometheus"), from_akactl):
        for kind, names in types.items():
            assert not missing(names, re.findall(rf"# TYPE aka_(\w+) {kind}\n", text))
        labels = re.findall(r'(\w+)="', re.search(r"aka_info\{vhost.*", text)[0])
        assert not missing("vhost version host model mode policy", labels)


@pytest.mark.parametrize("flag", ["-h", "--help", "-V", "--version"])
def test_akactl_s_flags_that_need_no_server(flag):
    result = akactl(flag)
    assert (result.returncode, result.stderr) == (0, "")
    assert "akactl" in result.stdout


def test_akactl_status_takes_a_pid_or_a_pid_file(server):
    for target in (server.pid, server.children()[0], server.pid_file):
        assert akactl("status", target).returncode == 0


@pytest.mark.parametrize("flag", ["-n", "--interval"])
def test_akactl_watch_takes_an_interval(server, flag):
    command = [build.built("akactl"), "watch", flag, "100ms", str(server.pid)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        first_line = watch.stdout.readline()
        watch.terminate()
    assert first_line
