"""People browsing a site that has too few workers to give each of them one."""

from collections.abc import Iterator

from bench.report import Check
from bench.scenario import Scenario
from bench.stage import PHP_PAGE, Stage
from bench.targets import Runs, faster_than_peers, versus, versus_best_peer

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
    [f"auto auto-worker shim {PEERS} oracle event nginx"],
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
    Stage(php_ms=50),
)

DEBIAN_POOL = Scenario(
    ["auto 5s 1s 400ms oracle", "off 100ms", "mod_qos"],
    {"users": 400},
    [faster_than_peers("auto", 1.3)],
    Stage(workers=150, on_demand=True),
)

EVENT = Scenario(
    ["auto stock event-factor-16 oracle nginx"],
    {"users": 150},
    [versus("auto", "p95 page time", "≤", 0.35, "stock")],
    Stage(mpm="event"),
    plotted="p95 page time",
)
