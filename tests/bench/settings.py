# SPDX-License-Identifier: Apache-2.0
"""What the command line may change in a workload."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Settings:
    """A field that is empty leaves the workload's own choice."""

    contenders: Sequence[str] = ()
    workers: int | None = None
    #: How many contenders run at once.
    together: int | None = None
    #: Options for the crowd, such as users, seed and duration.
    load: Mapping[str, Any] = field(default_factory=dict)
    #: Directives for the servers that load the module.
    config: str = ""
    #: Environment for the servers that load the module or the shim.
    env: Mapping[str, str] = field(default_factory=dict)

    def seconds(self, option: str, default: float) -> float:
        return float(self.load.get(option, default))
