# SPDX-License-Identifier: Apache-2.0
"""Runs build/crowd.

with Crowd(server.url(tls=True), users=75, warmup=2, duration=5) as crowd:
    print(crowd.result()["page_ms"]["median"])
"""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from support import build
from support.process import ProcessGroup, wait_for

Json = dict[str, Any]

_PHP_PAGE = Path(__file__).with_name("page.php")
_ANY_URL = Path(__file__).with_name("index.php")
# The same script under several names, since a server tells requests apart by path.
_SCRIPTS = ("page.php", "search.php", "store.php", "stream.php")


@contextlib.contextmanager
def site() -> Iterator[Path]:
    """A document root with the files that the crowd asks for."""
    with tempfile.TemporaryDirectory(prefix="aka-site-") as name:
        Path(name).chmod(0o755)
        subprocess.run([build.built("crowd"), "--write-site", name], check=True)
        for script in _SCRIPTS:
            publish(Path(name, script), _PHP_PAGE.read_bytes())
        publish(Path(name, _ANY_URL.name), _ANY_URL.read_bytes())
        yield Path(name)


def publish(file: Path, content: bytes) -> None:
    file.write_bytes(content)
    file.chmod(0o644)
    # PHP does not cache a script that was written in the last two seconds.
    os.utime(file, (0, time.time() - 60))


def php(script: str = "page.php", **query: int | str) -> str:
    """The path of a PHP page. page.php explains the parameters."""
    return f"/{script}?{urlencode(query, safe='*')}"


class Crowd:
    """Keywords are the options of `crowd --help`; a flag is True or False."""

    def __init__(self, url: str, prefix: Sequence[str] = (), /, **options: Any) -> None:
        self._command = [*prefix, str(build.built("crowd")), "--progress", url]
        for name, value in options.items():
            flag = "--" + name.replace("_", "-")
            if value is not False:
                self._command.append(flag if value is True else f"{flag}={value}")

    def __enter__(self) -> "Crowd":
        with contextlib.ExitStack() as stack:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="aka-"))
            self._output = Path(directory, "output")
            self._group = stack.enter_context(ProcessGroup(self._command, self._output))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def running(self) -> bool:
        return self._group.running()

    def stop(self) -> None:
        """End the run early. It still has a result."""
        self._group.stop()

    def progress(self) -> list[Json]:
        """One entry for each second so far."""
        lines = self._output.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith('{"elapsed_s"')]

    def pages_each_second(self) -> list[int]:
        return [second["pages"] for second in self.progress()]

    def pages(self) -> int:
        """Pages finished so far, warm-up included."""
        return sum(self.pages_each_second())

    def failures(self) -> int:
        return max((second["failures"] for second in self.progress()), default=0)

    def await_second(self, second: int) -> None:
        wait_for(lambda: len(self.progress()) >= second, "the crowd", second + 30)

    def await_pages(self, count: int, timeout_s: float) -> None:
        """Wait until this many have been finished or have failed."""
        wait_for(lambda: self.pages() + self.failures() >= count, "pages", timeout_s)

    def result(self, timeout_s: float = 3600) -> Json:
        wait_for(lambda: not self.running(), "the crowd to finish", timeout_s)
        output = self._output.read_text()
        start = output.find('{"users"')
        if start < 0:
            raise RuntimeError(f"the crowd failed:\n{output[-2000:]}")
        result: Json = json.loads(output[start:])
        return result
