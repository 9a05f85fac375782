# SPDX-License-Identifier: Apache-2.0
"""Child processes that cannot outlive the program that started them."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# The shell's read ends when our end of the pipe closes, as it does however we
# die. PR_SET_PDEATHSIG would fire as soon as the starting *thread* ends.
_GUARD = 'read -r _; kill -s TERM -- "-$0" && sleep 2; kill -s KILL -- "-$0"'


def wait_for(probe: Callable[[], T | None], what: str, timeout_s: float = 30) -> T:
    """Return the first true value that probe gives, or raise TimeoutError."""
    deadline = time.monotonic() + timeout_s
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        time.sleep(0.02)
    return value


def seconds(action: Callable[[], object]) -> float:
    """How long it takes."""
    started = time.monotonic()
    action()
    return time.monotonic() - started


def descriptors(pid: int) -> dict[int, str]:
    """What each of a process's descriptors stands for."""
    targets = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets[int(link.name)] = os.readlink(link)
    return targets


def find_program(name: str) -> str:
    """Find a program, also in the sbin directories that a user's PATH lacks."""
    search = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    if path := shutil.which(name, path=search):
        return path
    raise FileNotFoundError(f"{name} is not installed; see scripts/install-deps")


def reserve_port() -> socket.socket:
    """Return a socket whose port is kept for a server until it is closed.

    The kernel hands a bound port to nobody else, yet a server that sets
    SO_REUSEADDR may listen on it, so parallel runs never race for a port.
    """
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return holder


class ProcessGroup:
    """A command and its descendants, with their output appended to a file."""

    def __init__(self, command: Sequence[str], output: Path) -> None:
        with output.open("ab") as sink:
            self._leader = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                cwd=output.parent,
                start_new_session=True,
            )
        self.pid = self._leader.pid
        self._guard = subprocess.Popen(
            ["sh", "-c", _GUARD, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __enter__(self) -> "ProcessGroup":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def running(self) -> bool:
        return self._leader.poll() is None

    def wait(self) -> int:
        """The exit status of a leader that is about to end."""
        return self._leader.wait(30)

    def children(self) -> list[int]:
        return children_of(self.pid)

    def sleeping_threads(self) -> int:
        """How many threads the descendants have, or 0 unless all of them sleep."""
        try:
            states = [s for pid in _descendants(self.pid) for s in thread_states(pid)]
        except OSError:
            return 0
        return len(states) if set(states) == {"S"} else 0

    def stop(self) -> None:
        if self._guard.returncode is not None:
            return
        self._leader.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._leader.wait(15)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._leader.wait()
        self._guard.kill()
        self._guard.communicate()


def children_of(parent: int) -> list[int]:
    """Without those that have exited."""
    lists = Path(f"/proc/{parent}/task").glob("*/children")
    pids = [pid for path in lists for pid in path.read_text().split()]
    return [int(pid) for pid in pids if _is_alive(pid)]


def thread_states(pid: int) -> list[str]:
    return [_state(thread) for thread in Path(f"/proc/{pid}/task").iterdir()]


def _descendants(parent: int) -> list[int]:
    return [
        pid for child in children_of(parent) for pid in (child, *_descendants(child))
    ]


def _state(task: Path) -> str:
    return (task / "stat").read_text().rpartition(")")[2].split()[0]


def _is_alive(pid: str) -> bool:
    try:
        return _state(Path("/proc", pid)) != "Z"
    except OSError:
        return False
