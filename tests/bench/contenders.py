# SPDX-License-Identifier: Apache-2.0
"""The servers that are compared, by name."""

import dataclasses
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
    #: A server that never lacks a worker, by its size or by its design.
    REFERENCE = "reference"


@dataclass(frozen=True)
class Contender:
    name: str
    role: Role
    host: str = "stock"
    #: These replace the workload's own.
    mpm: str | None = None
    timeout: str | None = None
    workers: int | None = None
    listen_lines: int | None = None
    modules: tuple[str, ...] = ()
    config: str = ""
    env: Mapping[str, str] = field(default_factory=dict)


_KNEE = "AdaptiveKeepAlivePolicy knee"
_MEMORY = "AdaptiveKeepAliveMemory"
_NAMED = {
    contender.name: contender
    for contender in (
        Contender("auto", Role.ADAPTIVE, "module"),
        Contender("auto-1-listen", Role.ADAPTIVE, "module", listen_lines=1),
        Contender("auto-2-listens", Role.ADAPTIVE, "module", listen_lines=2),
        Contender(
            "share-off", Role.ADAPTIVE, "module", config="AdaptiveKeepAliveShare Off"
        ),
        Contender("memory-off", Role.ADAPTIVE, "module", config=f"{_MEMORY} off"),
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
        # httpd logs it when fewer than MinSpareServers are left.
        Contender("ample", Role.REFERENCE, mpm="prefork", config="MinSpareServers 2"),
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

NAMES = (
    f"{', '.join(_NAMED)}, a fixed timeout such as 5s or 400ms, or a memory budget"
    " such as auto-350M. A suffix such as @8 sets the number of workers"
)


def contender(name: str) -> Contender:
    if sized := re.fullmatch(r"([^@]+)@([1-9]\d*)", name):
        return dataclasses.replace(
            contender(sized[1]), name=name, workers=int(sized[2])
        )
    if re.fullmatch(r"\d+m?s", name):
        return Contender(name, Role.PEER, timeout=name)
    if budget := re.fullmatch(r"auto-(\d+M)", name):
        return Contender(name, Role.ADAPTIVE, "module", config=f"{_MEMORY} {budget[1]}")
    if name not in _NAMED:
        raise ValueError(f"no contender is called {name!r}; there are {NAMES}")
    return _NAMED[name]
