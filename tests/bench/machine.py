# SPDX-License-Identifier: Apache-2.0
"""What this machine is, and what it and its processes are using."""

import contextlib
import os
import platform
import re
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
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


def family(parents: Iterable[int]) -> list[int]:
    """These processes and their children, among which are the gateways."""
    pids = []
    for parent in parents:
        children = Path(f"/proc/{parent}/task/{parent}/children").read_text()
        pids += [parent, *map(int, children.split())]
    return pids


def cpu_us(parents: Sequence[int]) -> float:
    """The CPU time of these processes and their children, living or not."""
    ticks = running_ns = 0
    for parent in parents:
        fields = Path(f"/proc/{parent}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[13]) + int(fields[14])
    for pid in family(parents):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for task in Path(f"/proc/{pid}/task").iterdir():
                running_ns += int((task / "schedstat").read_text().split()[0])
    return running_ns / 1000 + ticks * 1e6 / os.sysconf("SC_CLK_TCK")


def pss_mib(parents: Iterable[int]) -> float:
    """The proportional set size, in which a shared page counts once in all."""
    return round(_rollup_bytes(family(parents), "Pss") / 2**20, 1)


@contextlib.contextmanager
def sampling_memory(
    parents: Sequence[int], core_share: float = 0.1
) -> Iterator[list[tuple[float, float]]]:
    """Yield a list that fills with seconds, and the proportional set size in MiB."""
    samples: list[tuple[float, float]] = []
    over = threading.Event()

    def sample() -> None:
        started, pause_s = time.monotonic(), 0.0
        while not over.wait(pause_s):
            before_s = time.thread_time()
            mib = pss_mib(parents)
            samples.append((round(time.monotonic() - started, 2), mib))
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


def descriptor_use(parents: Iterable[int]) -> list[tuple[int, int]]:
    """For each process, how many descriptors it has open and how many it may."""
    uses = []
    for pid in family(parents):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            limits = Path(f"/proc/{pid}/limits").read_text()
            limit = int(limits.partition("Max open files")[2].split()[0])
            uses.append((len(os.listdir(f"/proc/{pid}/fd")), limit))
    return uses


def established(port: int) -> int:
    """Connections to a local port that neither end has begun to close."""
    command = ["ss", "-Htn", "state", "established", "sport", f":{port}"]
    return len(subprocess.check_output(command).splitlines())
