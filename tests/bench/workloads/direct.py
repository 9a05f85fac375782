# SPDX-License-Identifier: Apache-2.0
"""The learned timeout, where no gateway holds the connections."""

from bench.contenders import BASELINE
from bench.scenario import Scenario
from bench.targets import Target, no_failures, versus
from bench.testbed import Testbed

_HOSTS = ("share-off", "auto-worker", "shim")


def _pair(name: str) -> str:
    return f"{name} {name}-{BASELINE}"


def _as_before(*names: str) -> list[Target]:
    return [
        versus(name, "page time", "≤", 1.05, f"{name}-{BASELINE}") for name in names
    ]


_PAIRS = " ".join(map(_pair, _HOSTS))

BUSY = Scenario(
    [f"{_PAIRS} oracle stock"], {"users": 75, "safari_share": 0}, _as_before(*_HOSTS)
)

# Safari keeps its whole timeout, and only the module can ask it to close.
MIXED = Scenario(
    [f"{_PAIRS} oracle stock"],
    {"users": 75},
    _as_before(*_HOSTS),
    conditions=[no_failures],
)

OVERLOAD = Scenario(
    [f"{_PAIRS} oracle stock"], {"users": 150, "safari_share": 0}, _as_before(*_HOSTS)
)

EVENT = Scenario(
    [f"{_pair('auto')} stock"],
    {"users": 150, "safari_share": 0},
    [*_as_before("auto"), versus("auto", "p95 page time", "≤", 0.35, "stock")],
    Testbed(mpm="event"),
)

# Sugiki and Kono's experiment, in which their method gained 86.8% over 15 s.
PAPER = Scenario(
    ["knee knee-shim stock"],
    {
        "users": 1200,
        "safari_share": 0,
        "closing": "prompt",
        "think": "pareto:1000,1.5,60000",
        "warmup": 25,
        "duration": 12,
    },
    [versus("knee knee-shim", "throughput", "≥", 1.868, "stock")],
    Testbed(workers=512, tls=False, timeout="15s"),
    [no_failures],
)
