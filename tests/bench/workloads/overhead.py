"""What the module and the shim cost a server whose only limit is its CPU."""

import contextlib
import statistics

from bench import wrk
from bench.contenders import contender
from bench.crowd import site
from bench.progress import Progress
from bench.report import Check, Report
from bench.settings import Settings
from bench.stage import Stage

_ROUNDS = 30
# Where a process happens to lie in memory is worth a few percent, so the
# servers are started afresh every few rounds.
_ROUNDS_PER_START = 3
_NOISE_LIMIT = 0.03

# Two stock servers are compared too, to show the noise.
_SERVERS = {
    "prefork stock": ("prefork", "stock"),
    "prefork stock again": ("prefork", "stock"),
    "prefork module": ("prefork", "auto"),
    "prefork shim": ("prefork", "shim"),
    "event stock": ("event", "stock"),
    "event module": ("event", "auto"),
}


def overhead(settings: Settings, progress: Progress) -> Report:
    rates = _measure(settings, progress)
    report = Report([["Server", "Requests/s", "Over stock", "Quartiles"]], data=rates)
    for label, (mpm, name) in _SERVERS.items():
        rounds = zip(rates[label], rates[f"{mpm} stock"], strict=True)
        low, median, high = statistics.quantiles(ours / stock for ours, stock in rounds)
        rate = statistics.median(rates[label])
        report.table.append(
            [label, f"{rate:.0f}", f"{median:.3f}", f"{low:.2f} to {high:.2f}"]
        )
        if name != "stock":
            report.checks.append(
                Check(f"{label}: throughput over stock", median, "≥", 0.97)
            )
        elif abs(median - 1) > _NOISE_LIMIT:
            report.warnings.append(
                f"two stock servers differ by {abs(median - 1):.0%}: too noisy."
            )
    return report


def _measure(settings: Settings, progress: Progress) -> dict[str, list[float]]:
    """One-second rounds in turn, so that a drift in the machine's speed cancels."""
    rounds = max(int(settings.seconds("duration", _ROUNDS)), 2)
    labels = list(_SERVERS)
    rates: dict[str, list[float]] = {label: [] for label in labels}
    for first in range(0, rounds, _ROUNDS_PER_START):
        with site() as docroot, contextlib.ExitStack() as stack:
            servers = {}
            for label, (mpm, name) in _SERVERS.items():
                stage = Stage(mpm=mpm, workers=settings.workers or 32, tls=False)
                server = stage.httpd(contender(name), settings, docroot)
                servers[label] = stack.enter_context(server)
            for number in range(first, min(first + _ROUNDS_PER_START, rounds)):
                progress.say(f"round {number + 1} of {rounds}")
                for label in reversed(labels) if number % 2 else labels:
                    rates[label].append(wrk.one_second(servers[label])[1])
    return rates
