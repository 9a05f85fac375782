# SPDX-License-Identifier: Apache-2.0
"""What the module and the shim cost a server whose only limit is its CPU."""

import statistics

from bench import wrk
from bench.contenders import contender
from bench.crowd import site
from bench.progress import Progress
from bench.report import Check, Report
from bench.settings import Settings
from bench.testbed import Testbed

# Where a process happens to lie in memory is worth a few percent, so each round
# starts its servers afresh.
_ROUNDS = 7
_ROUND_S = 2
_NOISE_LIMIT = 0.03

# Each is held against stock on its MPM. The first shows the noise.
_SERVERS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "prefork stock": ("prefork", "stock", ()),
    "prefork module": ("prefork", "auto", ()),
    "prefork shim": ("prefork", "shim", ()),
    "event module": ("event", "auto", ()),
    "prefork module, as a browser": ("prefork", "auto", wrk.BROWSER_HEADERS),
    "prefork shim, as a browser": ("prefork", "shim", wrk.BROWSER_HEADERS),
}


def overhead(settings: Settings, progress: Progress) -> Report:
    rates = _measure(settings, progress)
    report = Report([["Server", "Requests/s", "Over stock", "Quartiles"]], data=rates)
    for label, rounds in rates.items():
        low, median, high = statistics.quantiles(ours / stock for ours, stock in rounds)
        rate = statistics.median(ours for ours, _ in rounds)
        report.table.append(
            [label, f"{rate:.0f}", f"{median:.3f}", f"{low:.2f} to {high:.2f}"]
        )
        if _SERVERS[label][1] != "stock":
            report.checks.append(
                Check(f"{label}: throughput over stock", median, "≥", 0.97)
            )
        elif abs(median - 1) > _NOISE_LIMIT:
            report.warnings.append(
                f"two stock servers differ by {abs(median - 1):.0%}: too noisy."
            )
    return report


def _measure(settings: Settings, progress: Progress) -> dict[str, list[list[float]]]:
    """For each server and round, its rate and that of the stock one beside it."""
    rounds = max(int(settings.seconds("duration", _ROUNDS * _ROUND_S)) // _ROUND_S, 2)
    rates: dict[str, list[list[float]]] = {label: [] for label in _SERVERS}
    with site() as docroot:
        for number in range(rounds):
            progress.show(f"round {number + 1} of {rounds}")
            for label, (mpm, name, headers) in _SERVERS.items():
                testbed = Testbed(mpm=mpm, workers=settings.workers or 32, tls=False)
                with (
                    testbed.httpd(contender(name), settings, docroot) as ours,
                    testbed.httpd(contender("stock"), settings, docroot) as stock,
                ):
                    if number == 0:
                        wrk.one_second(ours)  # only a whole run reports errors
                    rates[label].append(wrk.in_turns([ours, stock], _ROUND_S, headers))
    return rates
