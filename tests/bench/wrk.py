# SPDX-License-Identifier: Apache-2.0
"""Runs wrk against several servers in turns."""

import contextlib
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from support.process import find_program, wait_for

_CONNECTIONS = 16
_WARMUP_S = 0.4


def _requests_sent(wrk: subprocess.Popen[str]) -> int:
    """wrk makes one write for each, and reports nothing until it ends."""
    return int(Path(f"/proc/{wrk.pid}/io").read_text().split("syscw:")[1].split()[0])


def _take_turns(
    wrks: Sequence[subprocess.Popen[str]], seconds: float, turn_s: float
) -> list[float]:
    before = [_requests_sent(wrk) for wrk in wrks]
    spent_s = [0.0 for _ in wrks]
    while sum(spent_s) < seconds:
        for i, wrk in enumerate(wrks):
            started = time.monotonic()
            wrk.send_signal(signal.SIGCONT)
            time.sleep(turn_s)
            wrk.send_signal(signal.SIGSTOP)
            spent_s[i] += time.monotonic() - started
    return [(_requests_sent(w) - before[i]) / spent_s[i] for i, w in enumerate(wrks)]


def _finish(wrk: subprocess.Popen[str]) -> int:
    """The number of requests that failed."""
    wrk.send_signal(signal.SIGCONT)

    def has_ended() -> bool:
        # Only one that reaches its main thread ends its sleep.
        wrk.send_signal(signal.SIGINT)
        return wrk.poll() is not None

    wait_for(has_ended, "wrk to end")
    output = wrk.communicate()[0]
    if "requests in" not in output:
        raise RuntimeError(f"wrk failed:\n{output}")
    errors = [
        line for line in output.splitlines() if "Non-2xx" in line or "errors" in line
    ]
    words = " ".join(errors).replace(",", " ").split()
    return sum(int(word) for word in words if word.isdigit())


def in_turns(
    urls: Sequence[str], seconds: float, turn_s: float, headers: Sequence[str]
) -> tuple[list[float], int]:
    """Each URL's requests a second, and the failed requests of all.

    A virtual machine's speed varies by a tenth from one second to the next.
    Short turns give every server the same share of that.
    """
    command = [find_program("wrk"), "-t1", f"-c{_CONNECTIONS}", "-d60s", "-T60s"]
    command += [f"-H{header}" for header in headers]
    with contextlib.ExitStack() as stack:
        wrks = []
        for url in urls:
            wrk = subprocess.Popen([*command, url], stdout=subprocess.PIPE, text=True)
            wrks.append(stack.enter_context(wrk))
            stack.callback(wrk.kill)
        time.sleep(_WARMUP_S)
        for wrk in wrks:
            wrk.send_signal(signal.SIGSTOP)
        rates = _take_turns(wrks, seconds, turn_s)
        return rates, sum(map(_finish, wrks))
