# SPDX-License-Identifier: Apache-2.0
"""A small prefork pool that shares, beside servers that never lack a worker."""

import dataclasses
from collections.abc import Iterator

from bench.crowd import php_page
from bench.progress import Progress
from bench.report import Check, Report
from bench.scenario import Scenario
from bench.settings import Settings
from bench.targets import (
    Runs,
    Target,
    all_served,
    at_most,
    faster_than_peers,
    good_service,
    unstarved,
    versus,
    versus_best_peer,
)
from bench.testbed import Testbed

_OURS = "auto auto-1-listen"
_SITE = {"users": 75, "connections": 6, "page_path": php_page(ms=50)}
_SLOW_SITE = {
    **_SITE,
    "page_path": php_page(ms=120),
    "slow_path": php_page(ms=3000),
    "slow_share": 0.08,
    # Slow pages are few, and a mean needs some dozens of them.
    "duration": 40,
}


def _near_ample(
    limit: float, names: str = _OURS, measure: str = "page time"
) -> list[Target]:
    return [versus(name, measure, "≤", limit, "ample") for name in names.split()]


CRUSH = Scenario(
    ["auto@8 auto-1-listen@8 auto ample nginx", "share-off 5s off oracle"],
    {"users": 320},
    [
        *_near_ample(1.05, "auto@8 auto-1-listen@8"),
        *(
            versus_best_peer(name, "throughput", "≥", 1.2)
            for name in ("auto", "share-off")
        ),
    ],
)

REAL_SITE = Scenario(
    [f"{_OURS} share-off 5s off ample nginx"],
    _SITE,
    [*_near_ample(1.05), faster_than_peers("auto"), faster_than_peers("share-off")],
    Testbed(php=True),
)

SMALL_POOL = Scenario(
    [f"{_OURS} 5s off ample nginx"],
    _SITE,
    _near_ample(1.1),
    Testbed(workers=8, php=True),
)

SLOW_TAIL = Scenario(
    [f"{_OURS} 5s off ample nginx"],
    _SLOW_SITE,
    [
        *_near_ample(1.15),
        *_near_ample(1.15, measure="mean page time"),
        *(at_most(name, "resends in 1000", 10) for name in _OURS.split()),
    ],
    Testbed(php=True),
    conditions=all_served,
)

ROUGH = Scenario(
    [f"{_OURS} 5s off ample nginx"],
    {**_SLOW_SITE, "users": 40, "safari_share": 0.2, "silent_share": 0.5},
    _near_ample(1.2),
    Testbed(workers=14, php=True),
    conditions=all_served,
    columns=["Safari page ms"],
)


def _over_link(scenario: Scenario, names: str = "auto ample") -> Scenario:
    testbed = dataclasses.replace(scenario.testbed, link_rtt_ms=40)
    return dataclasses.replace(scenario, batches=[names], testbed=testbed)


OVER_LINK = {
    "crush": _over_link(CRUSH, "auto@8 ample"),
    "real-site": _over_link(REAL_SITE),
    "small-pool": _over_link(SMALL_POOL),
    "slow-tail": _over_link(SLOW_TAIL),
    "rough": _over_link(ROUGH),
}

_TENTH = "auto, a tenth of the users"


def _ten_times_conditions(runs: Runs) -> Iterator[Check]:
    yield from good_service(runs)
    yield from unstarved(runs, "nginx")


_TEN_TIMES = Scenario(
    ["auto", "auto-2-listens", "nginx"],
    {"users": 3200, "duration": 10},
    [
        versus("auto", "page time", "≤", 1.1, "nginx"),
        versus("auto-2-listens", "page time", "≤", 1.1, "nginx"),
        versus("auto", "CPU µs a request", "≤", 1.2, _TENTH),
    ],
    # Two cores cannot make this many handshakes at both ends.
    Testbed(tls=False),
    conditions=_ten_times_conditions,
)


def ten_times(settings: Settings, progress: Progress) -> Report:
    runs = dict(_TEN_TIMES.run(settings, progress))
    if "auto" in runs:
        load = {**settings.load, "users": runs["auto"].crowd["users"] // 10}
        fewer = dataclasses.replace(settings, contenders=["auto"], load=load)
        tenth = _TEN_TIMES.run(fewer, progress)["auto"]
        runs[_TENTH] = dataclasses.replace(tenth, name=_TENTH)
    return _TEN_TIMES.report(runs)
