# SPDX-License-Identifier: Apache-2.0
"""Stock HTTP libraries, pausing between requests while the pool is short.

Each program in programs/ is run as

    PROGRAM CERTIFICATE AGENT METHOD URL PAUSE_MS...

It makes a request after each pause, through one connection pool and with AGENT
as its User-Agent, and prints each status. It fails at the first error.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from support import access_log
from support.client import CHROME
from support.parallel import in_parallel
from support.pressure import pressure
from support.process import find_program
from support.setups import Server

#: Turns the arguments above into a command.
Program = Callable[[Sequence[str]], list[str]]

_PROGRAMS = Path(__file__).with_name("programs")
_JARS = ("httpclient5", "httpcore5", "httpcore5-h2", "slf4j-api", "slf4j-nop")


def _program(*command: str | Path) -> Program:
    return lambda arguments: [*map(str, command), *arguments]


def python_requests() -> Program:
    return _program(sys.executable, _PROGRAMS / "requests_client.py")


def node() -> Program:
    return _program(find_program("node"), _PROGRAMS / "node_client.js")


def node_fetch() -> Program:
    command = _program(find_program("node"), _PROGRAMS / "node_fetch.js")
    return lambda args: ["env", f"NODE_EXTRA_CA_CERTS={args[0]}", *command(args)]


def go(scratch: Path) -> Program:
    command = [find_program("go"), "build", "-o", "client"]
    subprocess.run([*command, _PROGRAMS / "go_client.go"], cwd=scratch, check=True)
    return _program(scratch / "client")


def _javac(scratch: Path, name: str, *options: str) -> None:
    sources = [_PROGRAMS / f"{each}.java" for each in (name, "Trust")]
    command = [find_program("javac"), *options, "-d", str(scratch)]
    subprocess.run([*command, *sources], check=True)


def java(scratch: Path) -> Program:
    jars = [f"/usr/share/java/{name}.jar" for name in _JARS]
    classpath = ["-cp", os.pathsep.join([str(scratch), *jars])]
    _javac(scratch, "JavaClient", *classpath)
    return _program(find_program("java"), *classpath, "JavaClient")


def java_net_http(scratch: Path, name: str = "JdkClient") -> Program:
    _javac(scratch, name)
    # Without the optimising compiler, which would take longer than the test.
    java = find_program("java"), "-XX:TieredStopAtLevel=1"
    return _program(*java, "-cp", scratch, name)


def curl(backend_url: str) -> Program:
    return functools.partial(_curl_command, backend_url)


def _curl_command(backend_url: str, arguments: Sequence[str]) -> list[str]:
    certificate, agent, method, url, *pauses = arguments
    common = ["--noproxy", "*", "--no-progress-meter", "--output", os.devnull]
    request = [
        *common,
        "--user-agent",
        agent,
        "--write-out",
        "%{http_code}\n",
    ]
    if url.startswith("https:"):
        request += ["--cacert", certificate]
    if method == "POST":
        request += ["--data", "form"]
    command = [find_program("curl"), "--disable", "--fail-early"]
    for pause_ms in pauses:
        # curl cannot sleep, but it can wait for another server.
        command += [*common, f"{backend_url}/slow?{int(pause_ms) / 1000}", "--next"]
        command += [*request, url, "--next"]
    return command[:-1]


def run(
    program: Program,
    server: Server,
    agent: str,
    method: str,
    path: str,
    pauses_ms: Sequence[int],
) -> None:
    """Raises unless every request succeeds."""
    url = server.url(path, tls=server.tls)
    arguments = [str(server.certificate), agent, method, url, *map(str, pauses_ms)]
    result = subprocess.run(
        program(arguments), capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, f"{agent}: {result.stderr}"
    assert result.stdout.split() == ["200"] * len(pauses_ms), agent


def server_options(keepalive_timeout_s: int) -> dict[str, Any]:
    return {
        "workers": 32,
        "threads": 32,
        "keepalive_timeout": keepalive_timeout_s,
        "config": access_log.CONFIG,
    }


def assert_kept(
    server: Server, programs: Mapping[str, Program], pauses_ms: Sequence[int]
) -> None:
    """Every request succeeds, and each program needs only one connection."""

    def post(name: str) -> None:
        run(programs[name], server, name, "POST", "/echo", pauses_ms)

    in_parallel(post, programs)
    server.stop()
    log = access_log.read(server)
    for name in programs:
        entries = [entry for entry in log if entry.agent == name]
        survived, _ = access_log.pauses_by_fate(entries, pauses_ms)
        assert survived == list(pauses_ms[1:]), name


def assert_unharmed(
    server: Server, programs: Mapping[str, Program], pauses_ms: Sequence[int]
) -> None:
    """Every request succeeds, and no connection that was kept is taken back.

    Most libraries notice a close and reconnect, so that an early close fails a
    request only once in a long while. The log shows it every time. Each
    borrows Chrome's name, as scrapers do.
    """
    runs = {
        f"{CHROME['User-Agent']} {number}-{method}": (program, method)
        for number, program in enumerate(programs.values())
        for method in ("GET", "POST")
    }

    def sweep(agent: str) -> None:
        program, method = runs[agent]
        path = "/echo" if method == "POST" else "/index.html"
        run(program, server, agent, method, path, pauses_ms)

    with pressure(server):
        in_parallel(sweep, runs)
        learned_ms = server.state()["timeout_ms"]
    server.stop()

    # Some libraries give a connection up a second before they must.
    expiry_ms = 1000 * (int(server.keepalive_timeout) - 1.5)
    log, all_survived = access_log.read(server), []
    for agent in runs:
        entries = [entry for entry in log if entry.agent == agent]
        survived, lost = access_log.pauses_by_fate(entries, pauses_ms)
        assert [pause_ms for pause_ms in lost if pause_ms <= expiry_ms] == [], agent
        all_survived += survived
    assert max(all_survived) > learned_ms, "no connection was kept long enough to tell"
