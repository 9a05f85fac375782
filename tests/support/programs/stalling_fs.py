# SPDX-License-Identifier: Apache-2.0
"""stalling_fs.py MOUNT CONTROL: a FUSE file system with one large file of zeros.

While CONTROL/stall exists, each operation creates CONTROL/stalled and waits.
"""

import errno
import stat
import sys
import time
from pathlib import Path

import fusepy  # type: ignore[import-not-found]

MOUNT, CONTROL = sys.argv[1], Path(sys.argv[2])
SIZE = 50_000_000


def stall() -> None:
    while (CONTROL / "stall").exists():
        (CONTROL / "stalled").touch()
        time.sleep(0.02)


class Stalling(fusepy.Operations):  # type: ignore[misc]
    def getattr(self, path: str, *_: object) -> dict[str, int]:
        stall()
        if path == "/":
            return {"st_mode": stat.S_IFDIR | 0o555}
        if path == "/file":
            return {"st_mode": stat.S_IFREG | 0o444, "st_size": SIZE}
        raise fusepy.FuseOSError(errno.ENOENT)

    def read(self, _path: str, size: int, offset: int, _handle: int) -> bytes:
        stall()
        return bytes(min(size, SIZE - offset))

    def flush(self, *_: object) -> None:
        stall()

    def statfs(self, _path: str) -> dict[str, int]:
        stall()
        return {}


fusepy.FUSE(Stalling(), MOUNT, foreground=True, allow_other=True, attr_timeout=0)
