# SPDX-License-Identifier: Apache-2.0
"""Browsers on a PHP site, beside servers that never lack a worker."""

import dataclasses

from bench.crowd import php
from bench.progress import Progress
from bench.report import Report
from bench.scenario import Scenario
from bench.settings import Settings
from bench.targets import all_served, none_resent, unstarved, versus
from bench.testbed import DEBIAN_POOL, Testbed

_OURS = "auto auto-1-listen"
_SMALL_SITE = {"users": 40, "connections": 6, "page_path": php(ms=60)}
_LARGE_SITE = {"users": 75, "connections": 6, "page_path": php(ms=80, mb=16)}

HEADLINE = Scenario(
    [f"{_OURS} nginx event", "stock off"],
    _LARGE_SITE,
    [
        versus(_OURS, "page time", "≤", 1.05, "nginx"),
        versus(_OURS, "peak memory", "≤", 2, "nginx"),
    ],
    DEBIAN_POOL,
    [all_served, none_resent, unstarved("nginx")],
    sample_memory=True,
)


def _near_ample(
    batch: str, load: dict[str, object], limit: float, testbed: Testbed
) -> Scenario:
    return Scenario(
        [f"{_OURS} ample {batch}"],
        load,
        [versus(_OURS, "page time", "≤", limit, "ample")],
        testbed,
        [all_served, none_resent, unstarved("ample")],
    )


_OTHERS = "nginx event stock"
SAFARI = _near_ample(
    _OTHERS, {**_SMALL_SITE, "safari_share": 1}, 1.05, Testbed(workers=8, php=True)
)
CHROME = _near_ample(
    _OTHERS, {**_SMALL_SITE, "safari_share": 0}, 1.05, Testbed(workers=4, php=True)
)
ROUGH = _near_ample(
    _OTHERS,
    {
        **_SMALL_SITE,
        "page_path": php(ms=100),
        "slow_path": php(ms=4000),
        "slow_share": 0.06,
        "safari_share": 0.2,
        "silent_share": 1,
        # As behind a carrier's NAT, an address does not tell whose a silent
        # connection is, and so whether it may be closed.
        "addresses": 4,
        # Slow pages are few, and must get the chance to overlap.
        "duration": 30,
    },
    1.1,
    Testbed(workers=14, php=True),
)
# With light pages, or each of ample's 470 children would come to keep 16 MB.
_PROXIED_SITE = {**_LARGE_SITE, "page_path": php(ms=80)}
BEHIND_NGINX, BEHIND_HAPROXY = (
    _near_ample("stock", _PROXIED_SITE, 1.05, Testbed(workers=8, php=True, proxy=proxy))
    for proxy in ("nginx", "haproxy")
)


def over_link(scenario: Scenario, reference: str = "ample") -> Scenario:
    testbed = dataclasses.replace(scenario.testbed, link=True)
    return dataclasses.replace(scenario, batches=[f"auto {reference}"], testbed=testbed)


_TENTH = "auto, a tenth of the users"

_TEN_TIMES = Scenario(
    ["auto", "auto-2-listens", "nginx"],
    {"users": 3200, "warmup": 7, "duration": 8},
    [
        versus("auto auto-2-listens", "page time", "≤", 1.1, "nginx"),
        versus("auto", "CPU a request", "≤", 1.2, _TENTH),
    ],
    # Two cores cannot make this many handshakes at both ends.
    Testbed(tls=False),
    [all_served, none_resent, unstarved("nginx")],
)


def ten_times(settings: Settings, progress: Progress) -> Report:
    runs = dict(_TEN_TIMES.run(settings, progress))
    if "auto" in runs:
        load = {**settings.load, "users": runs["auto"].crowd["users"] // 10}
        fewer = dataclasses.replace(settings, contenders=["auto"], load=load)
        tenth = _TEN_TIMES.run(fewer, progress)["auto"]
        runs[_TENTH] = dataclasses.replace(tenth, name=_TENTH)
    return _TEN_TIMES.report(runs)
