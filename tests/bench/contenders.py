"""The servers that are compared, by name."""

import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass, field


class Role(str, enum.Enum):
    ADAPTIVE = "adaptive"
    #: What an operator could choose today, on the same pool.
    PEER = "peer"
    #: Stock httpd, with users who close as soon as a page is complete.
    ORACLE = "oracle"
    #: Another architecture, in which an idle connection holds no worker.
    REFERENCE = "reference"


@dataclass(frozen=True)
class Contender:
    name: str
    role: Role
    host: str = "stock"
    #: These two replace the workload's own.
    mpm: str | None = None
    timeout: str | None = None
    modules: tuple[str, ...] = ()
    config: str = ""
    env: Mapping[str, str] = field(default_factory=dict)


_KNEE = "AdaptiveKeepAlivePolicy knee"
_NAMED = {
    contender.name: contender
    for contender in (
        Contender("auto", Role.ADAPTIVE, "module"),
        Contender("auto-worker", Role.ADAPTIVE, "module", mpm="worker"),
        Contender("shim", Role.ADAPTIVE, "shim"),
        Contender("shim-worker", Role.ADAPTIVE, "shim", mpm="worker"),
        Contender("knee", Role.ADAPTIVE, "module", config=_KNEE),
        Contender(
            "knee-from-50ms", Role.ADAPTIVE, "module", config=f"{_KNEE} start=50ms"
        ),
        Contender("knee-shim", Role.ADAPTIVE, "shim", env={"AKA_POLICY": "knee"}),
        Contender(
            "knee-shim-from-50ms",
            Role.ADAPTIVE,
            "shim",
            env={"AKA_POLICY": "knee start=50ms"},
        ),
        Contender("stock", Role.PEER),
        Contender("off", Role.PEER, config="KeepAlive Off"),
        Contender(
            "mod_qos", Role.PEER, modules=("qos",), config="QS_SrvMaxConnClose 80%"
        ),
        Contender("oracle", Role.ORACLE),
        Contender("event", Role.REFERENCE, mpm="event"),
        Contender(
            "event-factor-16",
            Role.REFERENCE,
            mpm="event",
            config="AsyncRequestWorkerFactor 16",
        ),
        Contender("nginx", Role.REFERENCE),
    )
}

NAMES = f"{', '.join(_NAMED)}, or a fixed timeout such as 5s or 400ms"


def contender(name: str) -> Contender:
    if re.fullmatch(r"\d+m?s", name):
        return Contender(name, Role.PEER, timeout=name)
    if name not in _NAMED:
        raise ValueError(f"no contender is called {name!r}; there are {NAMES}")
    return _NAMED[name]
