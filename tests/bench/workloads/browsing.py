# SPDX-License-Identifier: Apache-2.0
"""People browsing a site that has too few workers to give each of them one."""

from collections.abc import Iterator

from bench.report import Check, ratio
from bench.run import Run
from bench.scenario import Scenario
from bench.targets import (
    NOISE,
    Runs,
    Target,
    faster_than_peers,
    fastest,
    no_failures,
    peers,
    versus,
    versus_best_peer,
)
from bench.testbed import Testbed


def _near_oracle(names: str, page_time: float) -> list[Target]:
    return [
        target
        for name in names.split()
        for target in (
            versus(name, "page time", "≤", page_time, "oracle"),
            faster_than_peers(name, 1.3),
            versus(name, "throughput", "≥", 0.95, "oracle"),
        )
    ]


def _as_stock(runs: Runs) -> Iterator[Check]:
    if "auto" in runs:
        shared = (runs["auto"].state or {}).get("shared_total")
        yield Check("auto: connections shared", shared, "≤", 0)
    for name in ("auto", "shim"):
        if name in runs:
            changed = runs[name].crowd["without_keep_alive_header"]
            yield Check(
                f"{name}: responses without stock's Keep-Alive header", changed, "≤", 0
            )


QUIET = Scenario(
    ["auto shim 5s off"],
    {"users": 20},
    [
        *(versus(name, "connections", "≤", 1.15, "5s") for name in ("auto", "shim")),
        _as_stock,
    ],
    plotted="connections",
)

BUSY = Scenario(
    ["auto share-off shim 5s 400ms off mod_qos oracle"],
    {"users": 75},
    _near_oracle("auto share-off shim", 1.05),
)

OVERLOAD = Scenario(
    ["auto share-off auto-worker shim oracle", "5s 400ms off"],
    {"users": 150},
    [
        *_near_oracle("auto share-off auto-worker", 1.25),
        *(
            versus(name, "throughput", "≥", 3, "5s")
            for name in ("auto", "share-off", "auto-worker")
        ),
    ],
)

FAR = Scenario(
    ["auto share-off 5s 1s off mod_qos oracle"],
    # These pages take four times as long as the others.
    {"users": 75, "far_share": 1, "warmup": 15, "duration": 25},
    [
        target
        for name in ("auto", "share-off")
        for target in (
            versus(name, "page time", "≤", 1.15, "oracle"),
            faster_than_peers(name, 1.2),
        )
    ],
)


def _no_errors_without_retry(runs: Runs) -> Iterator[Check]:
    if "auto" in runs:
        errors = runs["auto"].crowd["failures_by_agent"]
        count = errors["safari"] + errors["script"]
        yield Check("auto: errors seen by Safari and scripts", count, "≤", 0)


MIXED = Scenario(
    ["auto share-off 5s 400ms off mod_qos oracle"],
    {**FAR.load, "far_share": 0.3, "safari_share": 0.25, "script_share": 0.1},
    [
        faster_than_peers("auto"),
        faster_than_peers("share-off"),
        _no_errors_without_retry,
        versus("auto", "Safari page ms", "≤", 1 + NOISE, "share-off"),
        versus("auto", "script page ms", "≤", 1 + NOISE, "share-off"),
    ],
    columns=["Safari page ms", "script page ms"],
)

DEBIAN_POOL = Scenario(
    ["auto share-off 5s 400ms", "off mod_qos"],
    # httpd takes some seconds to fork this many.
    {"users": 400, "warmup": 15, "duration": 15},
    [faster_than_peers(name, 1.3) for name in ("auto", "share-off")],
    Testbed(workers=150, on_demand=True),
)

EVENT = Scenario(
    ["auto stock event-factor-16"],
    {"users": 150},
    [versus("auto", "p95 page time", "≤", 0.35, "stock")],
    Testbed(mpm="event"),
    plotted="p95 page time",
)


def _behind_balancer(runs: Runs) -> Iterator[Check]:
    def dropped(run: Run) -> int:
        # HAProxy passes some of httpd's closes on to the user, in place of a 502.
        return int(run.crowd["failures"] + run.crowd["races"])

    if "auto" in runs:
        yield Check("auto: 502s and dropped requests", dropped(runs["auto"]), "≤", 0)
        if best := fastest([run for run in peers(runs) if not dropped(run)]):
            value = ratio(runs["auto"].page_ms(), best.page_ms())
            what = f"auto: page time over the best peer with none ({best.name})"
            # Reconnecting costs a balancer nothing, so at best this is a tie.
            yield Check(what, value, "≤", 1 + NOISE)


def _balancer(reuse: str) -> Scenario:
    return Scenario(
        ["auto 650s 400ms off"],
        {"users": 150},
        [_behind_balancer],
        Testbed(tls=False, timeout="650s", balancer=reuse),
    )


BALANCER = _balancer("safe")
BALANCER_UNSHARED = _balancer("never")

BUSY_LINK = Scenario(
    ["auto share-off shim 5s oracle"],
    BUSY.load,
    [no_failures],
    Testbed(link_rtt_ms=40),
    conditions=None,
)

VARIED_BUSY = Scenario(
    ["auto share-off shim 5s 400ms off mod_qos oracle"],
    {"users": 38, "seed": 2, "think": "uniform:1000,10000", "pause": "exponential:50"},
    BUSY.targets,
    Testbed(workers=16),
)

VARIED_OVERLOAD = Scenario(
    ["auto 5s 400ms off oracle"],
    {
        "users": 230,
        "seed": 3,
        "ramp": 10,
        "warmup": 15,
        "rtt": "uniform:20,100",
        "pause": "lognormal:60,1",
        "think": "lognormal:6000,0.8",
    },
    # These users do not ask for three times what the default timeout serves.
    _near_oracle("auto", 1.25),
    Testbed(mpm="worker", workers=48),
)

VARIED_CRUSH = Scenario(
    ["auto share-off 5s off oracle"],
    {
        "users": 200,
        "seed": 4,
        "objects": "2,25",
        "closing": "prompt",
        "think": "exponential:4000",
    },
    [versus_best_peer(name, "throughput", "≥", 1.2) for name in ("auto", "share-off")],
    Testbed(workers=20),
    plotted="throughput",
)
