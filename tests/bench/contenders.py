# SPDX-License-Identifier: Apache-2.0
"""The servers that are compared, by name."""

import dataclasses
import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

#: The last release. mk/bench.mk builds it.
BASELINE = "0.3.0"


class Role(str, enum.Enum):
    ADAPTIVE = "adaptive"
    #: A server that never lacks a worker for a connection, by size or by design.
    REFERENCE = "reference"
    #: What an operator could choose today, on the same pool.
    PEER = "peer"
    #: Stock httpd, with users who close as soon as a page is complete.
    ORACLE = "oracle"


@dataclass(frozen=True)
class Contender:
    name: str
    role: Role
    #: One of Httpd's hosts, or "nginx".
    host: str = "stock"
    #: These replace the workload's own.
    mpm: str | None = None
    timeout: str | None = None
    workers: int | None = None
    threads: int | None = None
    listen_lines: int | None = None
    config: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    #: Run PHP in php-fpm, with as many workers as the workload gives prefork.
    fpm: bool = False
    #: Spare it the workload's other crowds.
    alone: bool = False
    #: Take the module or the shim from the BASELINE release.
    baseline: bool = False
    #: Offer HTTP/2 under TLS.
    http2: bool = False
    #: Run this many gateways, whatever the number of CPUs.
    gateways: int | None = None
    #: Restart gracefully in the middle of the workload.
    restarts: bool = False


_NAMED = {
    contender.name: contender
    for contender in (
        Contender("auto", Role.ADAPTIVE, "module"),
        Contender("auto-1-listen", Role.ADAPTIVE, "module", listen_lines=1),
        Contender("auto-2-listens", Role.ADAPTIVE, "module", listen_lines=2),
        Contender("auto-alone", Role.ADAPTIVE, "module", alone=True),
        Contender(
            "share-off", Role.ADAPTIVE, "module", config="AdaptiveKeepAliveShare Off"
        ),
        Contender("auto-worker", Role.ADAPTIVE, "module", mpm="worker"),
        Contender("shim", Role.ADAPTIVE, "shim"),
        Contender(
            "knee", Role.ADAPTIVE, "module", config="AdaptiveKeepAlivePolicy knee"
        ),
        Contender("knee-shim", Role.ADAPTIVE, "shim", env={"AKA_POLICY": "knee"}),
        Contender("stock", Role.PEER),
        Contender("off", Role.PEER, config="KeepAlive Off"),
        Contender("oracle", Role.ORACLE),
        # httpd logs it when fewer than MinSpareServers are left.
        Contender("ample", Role.REFERENCE, mpm="prefork", config="MinSpareServers 2"),
        # Debian's pool of threads. With the default factor it would turn away
        # connections that nginx holds.
        Contender(
            "event",
            Role.REFERENCE,
            mpm="event",
            workers=150,
            threads=25,
            config="AsyncRequestWorkerFactor 16",
            fpm=True,
            http2=True,
        ),
        Contender("nginx", Role.REFERENCE, "nginx", fpm=True, http2=True),
    )
}

_VARIANTS: dict[str, dict[str, Any]] = {
    "h2": {"http2": True},
    "4gw": {"gateways": 4},
    "restart": {"restarts": True},
    "fpm": {"fpm": True},
    "75s": {"timeout": "75s"},
}

#: The module as it is by default, and in the ways that must not change a result.
AUTO_VARIANTS = "auto auto+h2 auto+4gw auto+restart"

NAMES = (
    f"{', '.join(_NAMED)}, a fixed timeout such as 15s or 400ms, or a memory budget"
    " such as auto-350M. A suffix such as @8 sets the number of workers, and"
    f" -{BASELINE} takes that release. These may come last: +{', +'.join(_VARIANTS)}"
)


def contender(name: str) -> Contender:
    plain, _, variant = name.rpartition("+")
    if plain and variant in _VARIANTS:
        return dataclasses.replace(contender(plain), name=name, **_VARIANTS[variant])
    if sized := re.fullmatch(r"([^@]+)@([1-9]\d*)", name):
        return dataclasses.replace(
            contender(sized[1]), name=name, workers=int(sized[2])
        )
    if (current := name.removesuffix(f"-{BASELINE}")) != name:
        return dataclasses.replace(
            contender(current), name=name, role=Role.PEER, baseline=True
        )
    if re.fullmatch(r"\d+m?s", name):
        return Contender(name, Role.PEER, timeout=name)
    if budget := re.fullmatch(r"auto-(\d+M)", name):
        directive = f"AdaptiveKeepAliveMemory {budget[1]}"
        return Contender(name, Role.ADAPTIVE, "module", config=directive)
    if name not in _NAMED:
        raise ValueError(f"no contender is called {name!r}; there are {NAMES}")
    return _NAMED[name]
