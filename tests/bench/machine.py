# SPDX-License-Identifier: Apache-2.0
"""What this machine is, and what it and its processes are using."""

import contextlib
import os
import platform
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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


def cpu_us(pids: Sequence[int]) -> float:
    """CPU time of a parent, which comes first, and its children, living or not."""
    fields = Path(f"/proc/{pids[0]}/stat").read_text().rpartition(")")[2].split()
    reaped_s = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return scheduling(pids)[0] + reaped_s * 1e6


def pss_bytes(pids: Iterable[int]) -> int:
    """The proportional set size, in which a shared page counts once in all."""
    return _rollup_bytes(pids, "Pss")


@contextlib.contextmanager
def sampling_memory(
    pids: Callable[[], list[int]], core_share: float = 0.1
) -> Iterator[list[tuple[float, float]]]:
    """Yield a list that fills with seconds, and the proportional set size in MiB."""
    samples: list[tuple[float, float]] = []
    over = threading.Event()

    def sample() -> None:
        started, pause_s = time.monotonic(), 0.0
        while not over.wait(pause_s):
            before_s = time.thread_time()
            mib = pss_bytes(pids()) / 2**20
            samples.append((round(time.monotonic() - started, 2), round(mib, 1)))
            # The kernel walks every page, so a large pool is read less often.
            pause_s = max(0.1, (time.thread_time() - before_s) / core_share)

    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(sample)
        try:
            yield samples
        finally:
            over.set()
        sampler.result()


def private_bytes(pids: Iterable[int]) -> int:
    """Heap and stack in use, with pages that a fork left shared counted once."""
    return _rollup_bytes(pids, "Pss_Anon")


def _rollup_bytes(pids: Iterable[int], field: str) -> int:
    total_kb = 0
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
            total_kb += sum(map(int, re.findall(rf"\n{field}: *(\d+)", rollup)))
    return 1024 * total_kb


def memfd_bytes(pid: int) -> int:
    """The size of a process's memory files, which is where our shared state lives."""
    descriptors = Path(f"/proc/{pid}/fd").iterdir()
    files = [fd.stat() for fd in descriptors if os.readlink(fd).startswith("/memfd:")]
    return sum({file.st_ino: file.st_size for file in files}.values())


def established(port: int) -> int:
    """Connections to a local port that neither end has begun to close."""
    command = ["ss", "-Htn", "state", "established", "sport", f":{port}"]
    return len(subprocess.check_output(command).splitlines())
