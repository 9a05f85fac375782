# SPDX-License-Identifier: Apache-2.0
"""The same crowd meets a PHP site three times, side by side."""

import dataclasses
import signal
import sys

from bench.crowd import php, site
from bench.report import markdown_table
from bench.run import USUAL_LOAD, Run, Sample
from bench.settings import Settings
from bench.summary import page_time
from bench.workloads.gateway import HEADLINE

_LABELS = {"stock": "Stock", "off": "KeepAlive Off", "auto": "Adaptive"}
# Smaller than the benchmark's, so that stock's full pool fits a small machine.
_PAGE_MB = 4
_DEMO = dataclasses.replace(
    HEADLINE, load={**HEADLINE.load, "page_path": php(ms=80, mb=_PAGE_MB)}
)
_LINE_S = 2
_COLUMN = 24


def _print_header() -> None:
    seconds = USUAL_LOAD["warmup"] + USUAL_LOAD["duration"]
    print(
        "Three private httpds, each prefork with mod_php, TLS and Debian's pool of\n"
        f"up to {_DEMO.testbed.workers} children. The same {_DEMO.load['users']} users"
        f" browse each for {seconds} s, with up to six\nconnections apiece, and"
        f" {USUAL_LOAD['safari_share']:.0%} of them use Safari."
        f" A page takes {_PAGE_MB} MB.\n"
        '"loading" is how many users are waiting for a page.\n'
    )
    print(" " * 4 + "".join(label.rjust(_COLUMN) for label in _LABELS.values()))
    print(" " * 4 + "req/s  loading    MiB".rjust(_COLUMN) * len(_LABELS), flush=True)


def _print_progress(samples: list[Sample]) -> None:
    seconds = min(len(sample.progress) for sample in samples)
    if not seconds or seconds % _LINE_S:
        return
    line = f"{seconds:2} s"
    for sample in samples:
        recent = sample.progress[-_LINE_S:]
        rate = sum(second["requests_per_s"] for second in recent) / _LINE_S
        line += f"{rate:.0f} {recent[-1]['loading']:8} {sample.mib:6.0f}".rjust(_COLUMN)
    print(line, flush=True)


def _column(run: Run) -> list[str]:
    return [
        _LABELS[run.name],
        page_time(run),
        f"{run.page_ms('p95'):,.0f}",
        f"{run.peak_mib:,.0f}",
        f"{run.rate:.0f}",
        f"{run.crowd['served_share']:.0%}",
        str(run.crowd["failures"]),
    ]


def main() -> None:
    _print_header()
    with site() as docroot:
        runs = _DEMO.run_batch(list(_LABELS), Settings(), docroot, _print_progress)
    names = ["", "Median page, ms", "95th percentile, ms", "Peak memory, MiB"]
    names += ["Requests a second", "Users served", "Failed requests"]
    print(f"\nThe last {USUAL_LOAD['duration']} s:\n")
    rows = zip(names, *map(_column, runs), strict=True)
    print(markdown_table([list(row) for row in rows]))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
