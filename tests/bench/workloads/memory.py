# SPDX-License-Identifier: Apache-2.0
"""PHP pages that could take more memory, on Debian's pool, than there is for them."""

from collections.abc import Iterator, Mapping, Sequence

from bench.crowd import php
from bench.report import Check, ratio
from bench.run import Load
from bench.scenario import Scenario
from bench.targets import Runs, Target, all_served, ours, versus
from bench.testbed import DEBIAN_POOL, Testbed
from bench.workloads.queue import flood

# What "no slower" allows for, with the few dozen pages that these scenes have.
_AS_STOCK = 1.05


def _within(budget_mib: int) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        for run in ours(runs):
            share = run.peak_mib / budget_mib
            yield Check(f"{run.name}: peak memory over the budget", share, "≤", 1.15)

    return target


def _all_answered(runs: Runs) -> Iterator[Check]:
    for run in ours(runs):
        waiting = run.crowd["unfinished_pages"]
        yield Check(f"{run.name}: requests unanswered", waiting, "≤", 0)


def _once(users: int, path: str, start_s: float, over_s: float) -> Load:
    """One request from each user. The crowd ends when all are answered."""
    return flood(
        users, path, start_s, surge_ramp=over_s, pages=1, warmup=0, duration=45
    )


def _scene(
    budget_mib: int,
    load: Load,
    others: Mapping[str, Load] | None = None,
    targets: Sequence[Target] = (),
    peer: str = "stock",
) -> Scenario:
    return Scenario(
        [f"auto-{budget_mib}M {peer}"],
        load,
        [_within(budget_mib), *targets],
        DEBIAN_POOL,
        [all_served, *([_all_answered] if "pages" in load else [])],
        others or {},
        sample_memory=True,
    )


def _streams_as_stock(runs: Runs) -> Iterator[Check]:
    for run in ours(runs) if "stock" in runs else ():
        value = ratio(
            *(each.page_ms("max", "streams") for each in (run, runs["stock"]))
        )
        yield Check(f"{run.name}: longest stream over stock", value, "≤", _AS_STOCK)


STREAMS = _scene(
    700,
    _once(32, php(ms=100, mb=40), 0, 32),
    {"streams": _once(60, php("stream.php", ms=15_000, mb=1), 0, 15)},
    [versus("auto-700M", "page time", "≤", _AS_STOCK, "stock"), _streams_as_stock],
)

SELF_CALL = _scene(
    700,
    {
        "users": 17,
        "objects": "1,1",
        "path": php(ms=300, mb=40, call=php("search.php", ms=50)),
        "think": "uniform:500,1500",
        "closing": "oracle",
    },
)

_HEAVY = php("search.php", ms=1000, mb=60)

SPIKE = _scene(
    500, _once(40, _HEAVY, 8, 0), {"light": flood(20, php(ms=20), 0, think=900)}
)

BURST = _scene(
    700,
    _once(120, php(ms=500, mb=60), 0, 0),
    targets=[versus("auto-700M", "throughput", "≥", 0.8, "stock@11")],
    # The largest fixed pool that fits.
    peer="stock@11",
)


def _growth(budget_mib: int, users: int, light_mb: int) -> Scenario:
    """A route turns heavy after ten seconds."""
    light, heavy = (php(ms=1000, mb=mb) for mb in (light_mb, 60))
    return _scene(
        budget_mib,
        flood(users, heavy, 10, surge_ramp=0.5, warmup=10, duration=18),
        {"light": flood(users, light, surge="0,10")},
    )


TURN = _growth(400, 30, 1)
GROWTH = _growth(700, 60, 16)

# It has the default budget, and the machine has room.
HUGE = Scenario(
    ["auto stock"],
    _once(40, php("stream.php", ms=3000), 10, 0),
    [versus("auto", "p95 page time", "≤", _AS_STOCK, "stock")],
    Testbed(workers=100, php=True),
    [all_served, _all_answered],
    {"huge": _once(1, php("search.php", ms=2000, mb=1900), 1, 0)},
    sample_memory=True,
)
