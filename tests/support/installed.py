# SPDX-License-Identifier: Apache-2.0
"""Building, installing and running the product outside the checkout."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support import build
from support.client import Client
from support.httpd import Httpd

JOBS = f"-j{os.cpu_count() or 1}"

VERSION = (build.ROOT / "include/aka/version.h").read_text().split('"')[1]
#: The release that an upgrade starts from. mk/tests.mk builds it.
OLD_VERSION, OLD_COMMIT = "0.3.0", "03a8270"

#: Closes soon, so that a close shows that the installed product is at work.
POLICY = "knee start=200ms window=100000"

# A make that runs these tests passes its own variables down in these.
_INHERITED = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "BUILD", "DESTDIR", "PREFIX")


def run(*command: object, cwd: Path | None = None, **variables: object) -> str:
    """The output of a command that must succeed."""
    env = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=env | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        check=False,
    )
    if result.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{result.stdout[-4000:]}")
    return result.stdout


def old_file(path: str) -> str:
    return run("git", "show", f"{OLD_COMMIT}:{path}", cwd=build.ROOT)


@contextlib.contextmanager
def public_directory() -> Iterator[Path]:
    """Unlike pytest's, one that a server's user can enter."""
    with tempfile.TemporaryDirectory(prefix="aka-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def files_under(root: Path) -> set[str]:
    return {
        f"/{path.relative_to(root)}" for path in root.rglob("*") if not path.is_dir()
    }


def check_at_work(server: Httpd, akactl: Path, host: str) -> None:
    """Fails unless `host` closes an idle connection, and that akactl says so."""
    with Client((server.address, server.port)) as client:
        assert client.request().status == 200
        assert client.wait_closed() < 10
    state: dict[str, Any] = json.loads(run(akactl, "status", "--json", server.pid))
    assert (state["host"], state["closed_early_total"]) == (host, 1)
    assert not server.unexpected_log_lines()


def stock_httpd(**options: Any) -> Httpd:
    """A server that takes nothing from the checkout's build directory."""
    return Httpd(host="stock", tls=False, workers=4, keepalive_timeout=60, **options)
