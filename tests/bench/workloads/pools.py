# SPDX-License-Identifier: Apache-2.0
"""One route or one address is the only traffic, and must get the whole pool."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

from bench.contenders import AUTO_VARIANTS
from bench.crowd import php
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.scenario import Scenario
from bench.settings import Settings
from bench.targets import Runs, no_failures, ours, stock_for, variants_in_effect
from bench.testbed import Testbed
from bench.workloads.queue import flood

# Large pools have slower pages, so that two cores can carry all their servers.
_PAGE_MS = {2: 200, 3: 200, 5: 200, 32: 1000, 150: 2000}
# The pools that are measured at once. All of them together would fill two cores.
_BATCHES = ((2, 3, 5, 32), (150,))
# A multiple of every page's time, so that no round of the pool counts in part.
_WARMUP_S, _DURATION_S = 6, 16


def _scene(workers: int, script: str, addresses: int | None) -> Scenario:
    clients = round(1.5 * workers)
    return Scenario(
        [f"{AUTO_VARIANTS} stock stock+restart nginx event"],
        # On kept connections with no round trip, stock's workers lose no time.
        flood(
            clients,
            php(script, ms=_PAGE_MS[workers]),
            0,
            addresses=addresses or clients,
            closing="lazy",
            http2=True,
            rtt=0,
            warmup=_WARMUP_S,
            duration=_DURATION_S,
        ),
        testbed=Testbed(workers=workers, php=True),
        restart_s=_WARMUP_S + 2,
    )


@dataclasses.dataclass(frozen=True)
class OnlyTraffic:
    script: str
    #: By default each client has its own.
    addresses: int | None = None

    def __call__(self, settings: Settings, progress: Progress) -> Report:
        def measure(size: int) -> Runs:
            return _scene(size, self.script, self.addresses).run(settings, progress)

        with ThreadPoolExecutor(len(_PAGE_MS)) as threads:
            results = [r for batch in _BATCHES for r in threads.map(measure, batch)]
        report = Report([["Requests/s on a pool of", *map(str, _PAGE_MS)]])
        for name in results[0]:
            report.table.append([name, *(f"{r[name].rate:.1f}" for r in results)])
        for size, runs in zip(_PAGE_MS, results, strict=True):
            for run in ours(runs) if "stock" in runs else ():
                stock = stock_for(run, runs)
                what = f"{run.name}: rate over {stock.name} on {size} workers"
                share = ratio(run.rate, stock.rate)
                report.checks.append(Check(what, share, "≥", 0.97))
            report.conditions += [*no_failures(runs), *variants_in_effect(runs)]
        return report


ONE_ROUTE = OnlyTraffic("page.php")
ONE_ADDRESS = OnlyTraffic("page.php/*", addresses=1)
