# SPDX-License-Identifier: Apache-2.0
"""Things that go wrong with a running server."""

import contextlib
import os
import resource
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

from support.httpd import Httpd
from support.process import thread_states, wait_for

#: The parent's remark on a child that we killed, and on nothing else.
KILLED = r"exit signal Killed"


def kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def stopped(pid: int) -> Iterator[None]:
    """Keep a process from running, as a debugger or heavy swapping does."""
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: set(thread_states(pid)) == {"T"}, "every thread to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def descriptors_left(server: Httpd, spare: int) -> Iterator[None]:
    """Let each of the present children open only this many more files."""
    children = server.children()
    for child in children:
        with contextlib.suppress(FileNotFoundError):
            used = {int(fd.name) for fd in Path(f"/proc/{child}/fd").iterdir()}
            free = [fd for fd in range(len(used) + spare + 1) if fd not in used]
            _limit_descriptors(server, child, free[spare])
    try:
        yield
    finally:
        inherited, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        for child in set(children) & set(server.children()):
            _limit_descriptors(server, child, inherited)


def _limit_descriptors(server: Httpd, child: int, limit: int) -> None:
    # In a container, even root may only set the limits of its own user.
    user = server.user
    result = subprocess.run(
        ["prlimit", f"--pid={child}", f"--nofile={limit}:"],
        user=user.pw_uid if user else None,
        group=user.pw_gid if user else None,
        capture_output=True,
        check=False,
    )
    assert result.returncode == 0 or child not in server.children(), result.stderr
