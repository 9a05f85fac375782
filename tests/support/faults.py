"""Things that go wrong with a running server."""

import contextlib
import os
import resource
import signal
from collections.abc import Iterator
from pathlib import Path

from support.httpd import Httpd

#: The parent's remark on a child that we killed, and on nothing else.
KILLED = r"exit signal Killed"


def kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def descriptors_left(server: Httpd, spare: int) -> Iterator[None]:
    """Let each of the present children open only this many more files."""
    limits = {}
    for child in server.children():
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            used = {int(fd.name) for fd in Path(f"/proc/{child}/fd").iterdir()}
            free = [fd for fd in range(len(used) + spare + 1) if fd not in used]
            _, hard = limits[child] = resource.prlimit(child, resource.RLIMIT_NOFILE)
            resource.prlimit(child, resource.RLIMIT_NOFILE, (free[spare], hard))
    try:
        yield
    finally:
        for child in set(limits) & set(server.children()):
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(child, resource.RLIMIT_NOFILE, limits[child])
