# SPDX-License-Identifier: Apache-2.0
"""Clients that come all at once, or never finish their requests."""

from collections.abc import Iterator

from bench.crowd import php
from bench.report import Check
from bench.scenario import Scenario
from bench.targets import Runs, all_served, ours, unstarved, versus
from bench.testbed import Testbed

_SURGE_S = (6, 24)

FLASH = Scenario(
    ["auto event nginx stock"],
    {
        "users": 20,
        "surge_users": 130,
        "surge": ",".join(map(str, _SURGE_S)),
        "warmup": 0,
        "duration": _SURGE_S[1] + 6,
    },
    [
        versus("auto", each, "≤", 1.1, "event")
        for each in ("page time", "p95 page time")
    ],
    conditions=[all_served, unstarved("event")],
    begun_s=_SURGE_S,
)

_TRICKLERS = 1000


def _tricklers_stayed(runs: Runs) -> Iterator[Check]:
    for run in ours(runs):
        if tricklers := run.others.get("tricklers"):
            waiting = tricklers["unfinished_pages"]
            yield Check(f"{run.name}: unfinished requests", waiting, "≥", _TRICKLERS)


TRICKLE = Scenario(
    ["auto auto-alone nginx event stock"],
    {"users": 40, "connections": 6, "page_path": php(ms=60)},
    [versus("auto", "page time", "≤", 1.05, "auto-alone")],
    Testbed(workers=8, php=True),
    [all_served, _tricklers_stayed, unstarved("auto-alone")],
    {
        # Half are GETs that stop short of the end of their heads, and half POSTs.
        "tricklers": {
            "users": _TRICKLERS,
            "script_share": 0.5,
            "objects": "1,1",
            "path": php("store.php", ms=0),
            "trickle": 4000,
            "ramp": 8,
        }
    },
)
