"""People browsing a site that has too few workers to give each of them one."""

from collections.abc import Iterator

from bench.report import Check, ratio
from bench.run import Run
from bench.scenario import Scenario
from bench.targets import (
    Runs,
    faster_than_peers,
    fastest,
    no_failures,
    peers,
    versus,
    versus_best_peer,
)
from bench.testbed import PHP_PAGE, Testbed

_NOISE = 0.02

FIXED = "5s 1s 400ms 100ms"
PEERS = f"{FIXED} off mod_qos"

QUIET = Scenario(
    [f"auto shim {PEERS} oracle event nginx"],
    {"users": 20},
    [versus(name, "connections", "≤", 1.15, "5s") for name in ("auto", "shim")],
    plotted="connections",
)

BUSY = Scenario(
    [f"auto shim {PEERS} oracle event nginx"],
    {"users": 75},
    [
        target
        for name in ("auto", "shim")
        for target in (
            versus(name, "page time", "≤", 1.05, "oracle"),
            faster_than_peers(name, 1.3),
            versus(name, "throughput", "≥", 0.95, "oracle"),
        )
    ],
)

OVERLOAD = Scenario(
    [f"auto auto-worker shim {FIXED} oracle event nginx", "off mod_qos"],
    {"users": 150},
    [
        target
        for name in ("auto", "auto-worker")
        for target in (
            versus(name, "page time", "≤", 1.25, "oracle"),
            faster_than_peers(name, 1.3),
            versus(name, "throughput", "≥", 0.95, "oracle"),
            versus(name, "throughput", "≥", 3, "5s"),
        )
    ],
)

CRUSH = Scenario(
    [f"auto {FIXED} oracle event nginx", "off mod_qos"],
    {"users": 320},
    [versus_best_peer("auto", "throughput", "≥", 1.2)],
    plotted="throughput",
)

FAR = Scenario(
    [f"auto {PEERS} oracle event nginx"],
    {"users": 75, "far_share": 1},
    [versus("auto", "page time", "≤", 1.15, "oracle"), faster_than_peers("auto", 1.2)],
)


def _no_errors_without_retry(runs: Runs) -> Iterator[Check]:
    if "auto" in runs:
        errors = runs["auto"].crowd["failures_by_agent"]
        count = errors["safari"] + errors["script"]
        yield Check("auto: errors seen by Safari and scripts", count, "≤", 0)


MIXED = Scenario(
    [f"auto {PEERS} oracle event"],
    {"users": 75, "far_share": 0.3, "safari_share": 0.25, "script_share": 0.1},
    [faster_than_peers("auto"), _no_errors_without_retry],
)

REAL_SITE = Scenario(
    [f"auto {PEERS} oracle"],
    {"users": 75, "connections": 6, "page_path": PHP_PAGE},
    [faster_than_peers("auto")],
    Testbed(php_ms=50),
)

DEBIAN_POOL = Scenario(
    ["auto 5s 1s 400ms oracle", "off 100ms", "mod_qos"],
    {"users": 400},
    [faster_than_peers("auto", 1.3)],
    Testbed(workers=150, on_demand=True),
)

EVENT = Scenario(
    ["auto stock event-factor-16 oracle nginx"],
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
            yield Check(what, value, "≤", 1 + _NOISE)


def _balancer(reuse: str) -> Scenario:
    return Scenario(
        ["auto 650s 5s 400ms off mod_qos"],
        {"users": 150},
        [_behind_balancer],
        Testbed(tls=False, timeout="650s", balancer=reuse),
    )


BALANCER = _balancer("safe")
BALANCER_UNSHARED = _balancer("never")

BUSY_LINK = Scenario(
    ["auto shim 5s off mod_qos oracle"],
    BUSY.load,
    [no_failures],
    Testbed(link_rtt_ms=40),
    conditions=None,
)

CRUSH_LINK = Scenario(
    ["auto 5s", "off oracle"],
    CRUSH.load,
    [no_failures],
    Testbed(link_rtt_ms=40),
    conditions=None,
    plotted="throughput",
)

VARIED_BUSY = Scenario(
    ["auto shim 5s 400ms off mod_qos oracle"],
    {"users": 38, "seed": 2, "think": "uniform:1000,10000", "pause": "exponential:50"},
    BUSY.targets,
    Testbed(workers=16),
)

VARIED_OVERLOAD = Scenario(
    ["auto 5s 400ms off mod_qos oracle"],
    {
        "users": 230,
        "seed": 3,
        "ramp": 10,
        "rtt": "uniform:20,100",
        "pause": "lognormal:60,1",
        "think": "lognormal:6000,0.8",
    },
    OVERLOAD.targets,
    Testbed(mpm="worker", workers=48),
)

VARIED_CRUSH = Scenario(
    ["auto 5s off mod_qos oracle"],
    {
        "users": 200,
        "seed": 4,
        "objects": "2,25",
        "closing": "prompt",
        "think": "exponential:4000",
    },
    CRUSH.targets,
    Testbed(workers=20),
    plotted="throughput",
)
