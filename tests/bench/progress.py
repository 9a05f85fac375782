# SPDX-License-Identifier: Apache-2.0
"""Says on stderr that a benchmark is getting on."""

import shutil
import sys
import time

from bench.run import Sample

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

    def show(self, text: str) -> None:
        line = f"{self._label}: {text}"
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\x1b[K{line[:width]}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._logged >= _LOG_INTERVAL_S:
            self._logged = time.monotonic()
            print(line, file=sys.stderr, flush=True)

    def watch(self, samples: list[Sample]) -> None:
        rates = ", ".join(
            f"{sample.name} {sample.progress[-1]['requests_per_s']:.0f}"
            for sample in samples
            if sample.progress
        )
        self.show(f"{len(samples[0].progress)} s, requests/s: {rates}")
