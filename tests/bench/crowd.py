# SPDX-License-Identifier: Apache-2.0
"""Runs build/crowd.

with Crowd(server.url(tls=True), users=75, warmup=2, duration=5) as crowd:
    print(crowd.result()["page_ms"]["median"])
"""

import contextlib
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from support import build
from support.process import ProcessGroup, wait_for

Json = dict[str, Any]

_PHP_PAGE = Path(__file__).with_name("page.php")


@contextlib.contextmanager
def site() -> Iterator[Path]:
    """A document root with the files that the crowd asks for."""
    with tempfile.TemporaryDirectory(prefix="aka-site-") as name:
        Path(name).chmod(0o755)
        subprocess.run([build.built("crowd"), "--write-site", name], check=True)
        shutil.copyfile(_PHP_PAGE, Path(name, _PHP_PAGE.name))
        Path(name, _PHP_PAGE.name).chmod(0o644)
        yield Path(name)


def php_page(**query: int) -> str:
    """The path of the site's PHP page. The script explains its parameters."""
    return f"/{_PHP_PAGE.name}?{urlencode(query)}"


class Crowd:
    """Keywords are the options of `crowd --help`; True stands for a flag."""

    def __init__(self, url: str, prefix: Sequence[str] = (), /, **options: Any) -> None:
        self._command = [*prefix, str(build.built("crowd")), "--progress", url]
        for name, value in options.items():
            flag = "--" + name.replace("_", "-")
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

    def pages(self) -> int:
        """Pages finished so far, warm-up included."""
        return sum(second["pages"] for second in self.progress())

    def failures(self) -> int:
        return max((second["failures"] for second in self.progress()), default=0)

    def result(self, timeout_s: float = 3600) -> Json:
        wait_for(lambda: not self.running(), "the crowd to finish", timeout_s)
        output = self._output.read_text()
        start = output.find('{"users"')
        if start < 0:
            raise RuntimeError(f"the crowd failed:\n{output[-2000:]}")
        result: Json = json.loads(output[start:])
        return result
