"""The same crowd meets stock httpd and httpd with the module, side by side."""

import contextlib
import signal
import sys

from bench.contenders import contender
from bench.crowd import site
from bench.report import markdown_table
from bench.run import Run, Sample, run_together
from bench.settings import Settings
from bench.testbed import Testbed

_LABELS = {"5s": "KeepAliveTimeout 5", "off": "KeepAlive Off", "auto": "Adaptive"}
_TESTBED = Testbed()
_USERS = 150
_WARMUP_S, _DURATION_S = 10, 30
_LINE_S = 2
_COLUMN = 21


def _print_header() -> None:
    print(
        f"Three private httpds, each prefork with {_TESTBED.workers} workers and TLS.\n"
        f"The same {_USERS} users browse each of them for {_WARMUP_S + _DURATION_S} s."
        " Only the last has the module.\n"
        '"loading" is how many of them are waiting for a page.\n'
    )
    print(
        " " * 4
        + "".join(label.rjust(_COLUMN) for label in _LABELS.values())
        + "   learned"
    )
    print(
        " " * 4 + "req/s  loading".rjust(_COLUMN) * len(_LABELS) + "   timeout",
        flush=True,
    )


def _print_progress(samples: list[Sample]) -> None:
    seconds = min(len(sample.progress) for sample in samples)
    if not seconds or seconds % _LINE_S:
        return
    line = f"{seconds:2} s"
    for sample in samples:
        recent = sample.progress[-_LINE_S:]
        rate = sum(second["requests_per_s"] for second in recent) / _LINE_S
        line += f"{rate:.0f} {recent[-1]['loading']:8}".rjust(_COLUMN)
    if state := samples[-1].state:
        line += f"{state['timeout_ms']:7.0f} ms"
    print(line, flush=True)


def _column(run: Run) -> list[str]:
    return [
        _LABELS[run.name],
        f"{run.rate:.0f}",
        "starved" if run.starved else f"{run.page_ms() / 1000:.2f} s",
        f"{run.page_ms('p95') / 1000:.2f} s",
        f"{run.crowd['served_share']:.0%}",
        str(run.crowd["connections"]),
        str(run.crowd["failures"]),
    ]


def _print_comparison(stock: Run, off: Run, ours: Run) -> None:
    names = [
        f"Last {_DURATION_S} s",
        "Requests a second",
        "Median page time",
        "95th percentile",
        "Users served",
        "Connections",
        "Failed requests",
    ]
    rows = zip(names, *map(_column, (stock, off, ours)), strict=True)
    print(f"\n{markdown_table([list(row) for row in rows])}\n")
    print(
        f"Adaptive served {ours.rate / stock.rate:.1f} times as many requests as the"
        " default timeout.\n"
        f"Its pages took {ours.page_ms() / off.page_ms():.0%} of the time that they"
        " took with KeepAlive Off."
    )


def main() -> None:
    with site() as docroot, contextlib.ExitStack() as stack:
        endpoints = [
            stack.enter_context(_TESTBED.enter(contender(name), Settings(), docroot))
            for name in _LABELS
        ]
        _print_header()
        load = {"users": _USERS, "warmup": _WARMUP_S, "duration": _DURATION_S}
        runs = run_together(endpoints, load, _print_progress)
    _print_comparison(*runs)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
