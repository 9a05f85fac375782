# SPDX-License-Identifier: Apache-2.0
"""Runs wrk against a small file."""

import contextlib
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from support.httpd import Httpd
from support.process import find_program

CONNECTIONS = 8
BROWSER_HEADERS = ("Connection: keep-alive", "User-Agent: Mozilla/5.0 Chrome/131.0.0.0")

# Shorter than the shortest timeout, so that the waiting server does nothing.
_TURN_S = 0.02


def _command(server: Httpd, seconds: int, headers: Sequence[str]) -> list[str]:
    command = [find_program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s"]
    command += [f"-H{header}" for header in headers]
    return [*command, server.url("/files/100.bin")]


def one_second(server: Httpd) -> int:
    """The number of requests."""
    output = subprocess.check_output(_command(server, 1, BROWSER_HEADERS), text=True)
    totals = re.search(r"(\d+) requests in.*Requests/sec: *[\d.]+", output, re.DOTALL)
    if not totals or "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(f"wrk had errors:\n{output}")
    return int(totals[1])


def _requests_sent(wrk: subprocess.Popen[str]) -> int:
    """wrk makes one write for each, and reports nothing until it ends."""
    return int(Path(f"/proc/{wrk.pid}/io").read_text().split("syscw:")[1].split()[0])


def _take_turns(wrks: Sequence[subprocess.Popen[str]], seconds: float) -> list[float]:
    before = [_requests_sent(wrk) for wrk in wrks]
    spent_s = [0.0 for _ in wrks]
    while sum(spent_s) < seconds:
        for i, wrk in enumerate(wrks):
            started = time.monotonic()
            wrk.send_signal(signal.SIGCONT)
            time.sleep(_TURN_S)
            wrk.send_signal(signal.SIGSTOP)
            spent_s[i] += time.monotonic() - started
    return [(_requests_sent(w) - before[i]) / spent_s[i] for i, w in enumerate(wrks)]


def in_turns(
    servers: Sequence[Httpd], seconds: int, headers: Sequence[str]
) -> list[float]:
    """Each server's requests a second, with only one of them loaded at a time.

    A virtual machine's speed varies by a tenth from one second to the next.
    Turns this short give every server the same share of that.
    """
    with contextlib.ExitStack() as stack:
        wrks = []
        for server in servers:
            command = _command(server, seconds + 10, headers)
            wrk = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            wrks.append(stack.enter_context(wrk))
            stack.callback(wrk.kill)
            time.sleep(_TURN_S)
            wrk.send_signal(signal.SIGSTOP)
        _take_turns(wrks, 0.5)
        return _take_turns(wrks, seconds)
