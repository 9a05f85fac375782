"""Says on stderr that a benchmark is getting on."""

import shutil
import sys
import time

from bench.heat import Glimpse

_LOG_INTERVAL_S = 10


class Progress:
    """One line that rewrites itself on a terminal, and a line now and then in a log."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._logged = time.monotonic()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def say(self, text: str) -> None:
        line = f"{self._label}: {text}"
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\x1b[K{line[:width]}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._logged >= _LOG_INTERVAL_S:
            self._logged = time.monotonic()
            print(line, file=sys.stderr, flush=True)

    def watch(self, glimpses: list[Glimpse]) -> None:
        rates = ", ".join(
            f"{glimpse.name} {glimpse.progress[-1]['requests_per_s']:.0f}"
            for glimpse in glimpses
            if glimpse.progress
        )
        self.say(f"{len(glimpses[0].progress)} s, requests/s: {rates}")
