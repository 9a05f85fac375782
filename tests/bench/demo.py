# SPDX-License-Identifier: Apache-2.0
"""The same crowd meets a small PHP site four times, side by side."""

import signal
import sys

from bench import headline
from bench.crowd import site
from bench.run import RUN_LENGTH, Sample
from bench.settings import Settings
from bench.workloads.sharing import SMALL_POOL

_LINE_S = 2
_COLUMN = 18


def _print_header() -> None:
    users, seconds = SMALL_POOL.load["users"], sum(RUN_LENGTH.values())
    print(
        f"Four private httpds, each prefork with mod_php and TLS. The same {users}\n"
        f"users browse each for {seconds} s, with up to six connections apiece.\n"
        f"Three have {SMALL_POOL.testbed.workers} workers."
        " Ample is stock, with one for every connection.\n"
        '"loading" is how many users are waiting for a page.\n'
    )
    print(" " * 4 + "".join(label.rjust(_COLUMN) for label in headline.LABELS.values()))
    print(" " * 4 + "req/s  loading".rjust(_COLUMN) * len(headline.LABELS), flush=True)


def _print_progress(samples: list[Sample]) -> None:
    seconds = min(len(sample.progress) for sample in samples)
    if not seconds or seconds % _LINE_S:
        return
    line = f"{seconds:2} s"
    for sample in samples:
        recent = sample.progress[-_LINE_S:]
        rate = sum(second["requests_per_s"] for second in recent) / _LINE_S
        line += f"{rate:.0f} {recent[-1]['loading']:8}".rjust(_COLUMN)
    print(line, flush=True)


def main() -> None:
    _print_header()
    with site() as docroot:
        runs = SMALL_POOL.run_batch(
            list(headline.LABELS), Settings(), docroot, _print_progress
        )
    print(f"\nThe last {RUN_LENGTH['duration']} s:\n")
    print(headline.table({run.name: run for run in runs}))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
