# SPDX-License-Identifier: Apache-2.0
"""Runs h2load."""

import re
import subprocess

from support.process import find_program

_HTTP2 = ["--clients=8", "--max-concurrent-streams=16"]
_HTTP1 = ["--clients=16", "--h1"]
_WARMUP_MS = 200


def run(url: str, seconds: float, http2: bool) -> tuple[float, int]:
    """Requests a second, and how many failed. The wrong protocol fails them all."""
    timing = [f"--duration={seconds * 1000:.0f}ms", f"--warm-up-time={_WARMUP_MS}ms"]
    command = [find_program("h2load"), *(_HTTP2 if http2 else _HTTP1), *timing, url]
    output = subprocess.check_output(command, text=True, timeout=seconds + 30)
    counts = re.search(r"(\d+) succeeded, (\d+) failed", output)
    if not counts:
        raise RuntimeError(f"h2load failed:\n{output}")
    succeeded, failed = map(int, counts.groups())
    if http2 and "Application protocol: h2" not in output:
        return 0, succeeded + failed
    return succeeded / seconds, failed
