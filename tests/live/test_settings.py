# SPDX-License-Identifier: Apache-2.0
"""Settings that are accepted, and what happens to those that are not."""

import os
import re
import subprocess
import sys
import time

import pytest

from support import build
from support.httpd import SHIM, Httpd
from support.setups import Setup, pinned

# The directive, the shim's variable, the value, the part of it that is wrong,
# and a word from the account of what is allowed.
MODE = ("AdaptiveKeepAlive", "AKA_MODE")
POLICY = ("AdaptiveKeepAlivePolicy", "AKA_POLICY")
MIN = ("AdaptiveKeepAliveMin", "AKA_MIN")
PROTECT = ("AdaptiveKeepAliveProtect", "AKA_PROTECT")
SHARE, MEMORY = "AdaptiveKeepAliveShare", "AdaptiveKeepAliveMemory"
MAX = "AdaptiveKeepAliveMax"
BAD = [
    (*MODE, "Maybe", "Maybe", "observe"),
    (*POLICY, "elbow", "elbow", "knee"),
    (*POLICY, "knee window=9", "9", "10"),
    (*POLICY, "knee window=100001", "100001", "10"),
    (*POLICY, "knee alpha=1.5", "1.5", "0"),
    (*POLICY, "knee target=nan", "nan", "0"),
    (*POLICY, "knee start=soon", "soon", "ms"),
    (*POLICY, "knee depth=3", "depth", "window"),
    (*POLICY, "auto window=100", "window=100", "knee"),
    (*MIN, "-1s", "-1s", "ms"),
    (*MIN, "5fortnights", "5fortnights", "ms"),
    (*MIN, "99999999999999999999", "99999999999999999999", "ms"),
    (*PROTECT, "10.0.0.0/33", "10.0.0.0/33", "private"),
    (*PROTECT, "::1 balancer.example", "balancer.example", "getent"),
    (*PROTECT, "10.0.0.0/0.0.0.255", "10.0.0.0/0.0.0.255", "255.0.0.0"),
]
bad_settings = pytest.mark.parametrize(
    ("directive", "variable", "value", "culprit", "allowed"),
    BAD,
    ids=[f"{row[1]}={row[2]}" for row in BAD],
)
both_hosts = pytest.mark.parametrize(
    "setup", [Setup("prefork", "module"), Setup("prefork", "shim")]
)


@bad_settings
def test_a_bad_directive_fails_the_config_test(
    directive, variable, value, culprit, allowed
):
    result = Httpd(tls=False, config=f"{directive} {value}").configtest()
    assert result.returncode == 1
    message = result.stderr.splitlines()[-1]
    assert directive in message
    assert culprit in message
    assert allowed in message.replace(culprit, "", 1).lower()


@pytest.mark.parametrize(
    ("variable", "value", "culprit", "allowed"),
    {row[1]: row[1:] for row in BAD}.values(),
)
def test_a_bad_variable_is_reported_once_and_leaves_the_server_stock(
    serve, variable, value, culprit, allowed
):
    env = {"AKA_POLICY": pinned("100ms"), variable: value}
    server = serve(Setup("prefork", "shim"), env=env, workers=2, logs=[variable])
    client = server.visit()
    time.sleep(0.4)
    assert client.is_open()

    (message,) = server.unexpected_log_lines()
    assert culprit in message
    assert allowed in message.replace(culprit, "", 1).lower()


@pytest.mark.parametrize(
    "directive", [MODE[0], POLICY[0], MIN[0], PROTECT[0], SHARE, MEMORY, MAX]
)
def test_a_directive_needs_a_value(directive):
    result = Httpd(tls=False, config=directive).configtest()
    assert result.returncode == 1
    assert directive in result.stderr


def in_vhost(directive):
    return f"<VirtualHost *:${{PORT}}>\n{directive}\n</VirtualHost>"


@pytest.mark.parametrize("directive", [f"{SHARE} Off", f"{MEMORY} 1.5G"])
def test_sharing_and_memory_are_set_for_the_whole_server(directive):
    assert Httpd(tls=False, config=directive).configtest().stderr == "Syntax OK\n"
    result = Httpd(tls=False, config=in_vhost(directive)).configtest()
    assert result.returncode == 1
    assert "cannot occur within <VirtualHost>" in result.stderr


@pytest.mark.parametrize("place", [str, in_vhost])
def test_the_maximum_is_a_duration(place):
    good = Httpd(tls=False, config=place(f"{MAX} 5")).configtest()
    bad = Httpd(tls=False, config=place(f"{MAX} 2m")).configtest()
    assert good.stderr == "Syntax OK\n"
    assert bad.returncode == 1
    assert re.search(f"{MAX}: bad value '2m'.* 2min", bad.stderr)


def test_a_size_needs_its_unit():
    result = Httpd(tls=False, config=f"{MEMORY} 700").configtest()
    assert result.returncode == 1
    assert "700M" in result.stderr


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        (f"{MIN[0]} 200", r"AKA0020: .* 200 seconds\. Write 200ms"),
        (f"LogLevel crit\n{MIN[0]} 200", "AKA0020: "),
        (f"{POLICY[0]} knee bin=50", "AKA0020: .* Write 50ms"),
        (f"{MIN[0]} 3s\nKeepAliveTimeout 2", r"AKA0021: .*Timeout \(2 seconds\)"),
        (in_vhost(f"{MIN[0]} 3s\nKeepAliveTimeout 2"), "AKA0021: "),
        (f"{MAX} 2s", r"AKA0023: .*Timeout \(5 seconds\)"),
        (in_vhost(f"{MAX} 2s"), r"AKA0023: .*Timeout \(5 seconds\)"),
    ],
)
def test_the_config_test_warns_of_a_likely_mistake(config, warning):
    result = Httpd(tls=False, config=config).configtest()
    line, verdict = result.stderr.splitlines()
    assert (result.returncode, verdict) == (0, "Syntax OK")
    assert re.search(rf"{warning}.*line \d+ of .*httpd\.conf", line)


def test_a_floor_that_suits_one_vhost_is_no_mistake():
    config = f"{MIN[0]} 20s\n{in_vhost('KeepAliveTimeout 60')}"
    assert Httpd(tls=False, config=config).configtest().stderr == "Syntax OK\n"


@both_hosts
def test_a_start_warns_once_and_takes_the_value_as_written(serve, setup):
    server = serve(setup, minimum="20", workers=2, logs=["Write 20ms"])
    server.visit()
    assert len(server.unexpected_log_lines()) == 1
    assert server.state()["floor_ms"] == 20_000


@pytest.mark.parametrize(
    "peers", ["127.9", "127.9.0.", "127.8/15", "127.9/255.255.0.0"]
)
@both_hosts
def test_ranges_are_taken_as_httpd_takes_them(serve, setup, peers):
    server = serve(setup, policy=pinned("100ms"), protect=peers, workers=4)
    inside = server.visit(source="127.9.0.1")
    server.visit(source="127.10.0.1").wait_closed()
    time.sleep(0.2)
    assert inside.is_open()


def test_directives_are_refused_per_directory():
    config = "<Location />\nAdaptiveKeepAlive Off\n</Location>"
    result = Httpd(tls=False, config=config).configtest()
    assert result.returncode == 1
    assert "AdaptiveKeepAlive" in result.stderr


@pytest.mark.parametrize(
    ("duration", "ms"),
    [
        ("400ms", 400),
        ("0.5S", 500),
        ("3", 3000),
        ("2min", 120_000),
        ("2mi", 120_000),
        ("2sec", 2000),
        ("500msec", 500),
        ("0.5h", 1_800_000),
    ],
)
@both_hosts
def test_durations(serve, setup, duration, ms):
    server = serve(setup, policy=pinned(duration), keepalive_timeout=2000, workers=2)
    # The shim learns the ceiling from the first wait that it sees.
    client = server.visit()
    time.sleep(0.05)
    client.close()
    assert server.state()["timeout_ms"] == ms


# Not for the shim: APR 1.7.5 overflows so long a wait before the shim sees it.
def test_the_module_takes_an_hour(serve):
    server = serve(
        Setup("prefork"), policy=pinned("1h"), keepalive_timeout=7200, workers=2
    )
    server.visit()
    assert server.state()["timeout_ms"] == 3_600_000


@both_hosts
def test_words_ignore_case_and_lists_take_commas(serve, setup):
    policy = "KNEE,Window=100000, START=250MS"
    server = serve(setup, mode="oBSERVE", policy=policy, protect="PRIVATE,::1")
    state = server.state()
    assert (state["mode"].lower(), state["policy"]) == ("observe", "knee")
    assert state["timeout_ms"] == 250


@both_hosts
def test_no_setting_is_required(serve, setup):
    state = serve(setup).state()
    assert (state["mode"].lower(), state["policy"]) == ("on", "auto")


# Waits as httpd does between requests, but is not httpd.
OTHER_PROGRAM = r"""
import select, socket, time
listener = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(listener.getsockname())
served, _ = listener.accept()
client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
served.recv(4096)
served.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
poller = select.poll()
poller.register(served, select.POLLIN)
started = time.monotonic()
print(poller.poll(600), time.monotonic() - started > 0.59)
"""


def test_the_shim_changes_nothing_in_another_program():
    shim = build.built(SHIM)
    env = {**os.environ, **build.loading_env(shim, shim), "AKA_POLICY": pinned("100ms")}
    command = [sys.executable, "-c", OTHER_PROGRAM]
    result = subprocess.run(command, env=env, capture_output=True, check=True)
    assert (result.stdout, result.stderr) == (b"[] True\n", b"")
