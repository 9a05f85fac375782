"""What this machine is, and what it and its processes are using."""

import contextlib
import os
import platform
import re
import subprocess
from collections.abc import Iterable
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


def scheduling(pids: Iterable[int]) -> tuple[float, int]:
    """The CPU time in µs, and the turns on a CPU, of all these processes' threads."""
    cpu_ns = turns = 0
    for pid in pids:
        for task in Path(f"/proc/{pid}/task").glob("*"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                running, _, count = (task / "schedstat").read_text().split()
                cpu_ns += int(running)
                turns += int(count)
    return cpu_ns / 1000, turns


def private_bytes(pids: Iterable[int]) -> int:
    """Heap and stack in use, with pages that a fork left shared counted once."""
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return 1024 * sum(map(int, re.findall(r"Pss_Anon: *(\d+)", rollups)))


def memfd_bytes(pid: int) -> int:
    """The size of a process's memory files, which is where our shared state lives."""
    descriptors = Path(f"/proc/{pid}/fd").iterdir()
    files = [fd.stat() for fd in descriptors if os.readlink(fd).startswith("/memfd:")]
    return sum({file.st_ino: file.st_size for file in files}.values())


def established(port: int) -> int:
    """Connections to a local port that neither end has begun to close."""
    command = ["ss", "-Htn", "state", "established", "sport", f":{port}"]
    return len(subprocess.check_output(command).splitlines())
