"""What this machine is, and what it and its processes are using."""

import os
import platform
import re
import subprocess
from pathlib import Path

from support import build


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    banner = subprocess.check_output([build.httpd_program(), "-v"], text=True)
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release().partition('-')[0]}, "
        f"{banner.splitlines()[0].partition(': ')[2]}"
    )


class CpuMeter:
    """Measures all the CPUs, from the moment it is made."""

    def __init__(self) -> None:
        self._idle, self._total = _ticks()

    def busy_share(self) -> float:
        idle, total = _ticks()
        return round(1 - (idle - self._idle) / max(total - self._total, 1), 3)


def _ticks() -> tuple[int, int]:
    fields = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return fields[3] + fields[4], sum(fields)
