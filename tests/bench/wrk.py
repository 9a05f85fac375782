"""Runs wrk, with a browser's headers and a small file."""

import re
import subprocess

from support.httpd import Httpd
from support.process import find_program

CONNECTIONS = 8
BROWSER_HEADERS = ("Connection: keep-alive", "User-Agent: Mozilla/5.0 Chrome/131.0.0.0")


def one_second(server: Httpd) -> tuple[int, float]:
    """The number of requests, and their rate."""
    command = [find_program("wrk"), "-t1", f"-c{CONNECTIONS}", "-d1s"]
    command += [f"-H{header}" for header in BROWSER_HEADERS]
    output = subprocess.check_output(
        [*command, server.url("/files/100.bin")], text=True
    )
    totals = re.search(r"(\d+) requests in.*Requests/sec: *([\d.]+)", output, re.DOTALL)
    if not totals or "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(f"wrk had errors:\n{output}")
    return int(totals[1]), float(totals[2])
