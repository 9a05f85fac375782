# SPDX-License-Identifier: Apache-2.0
"""A benchmark's outcome, in a form that can be stored and then shown in any way."""

import dataclasses
import json
import math
import operator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.contenders import BASELINE

_RELATIONS = {"≤": operator.le, "≥": operator.ge, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Check:
    """A target, and what was measured against it."""

    what: str
    #: None when it could not be measured, which is a miss.
    value: float | None
    relation: str
    limit: float

    @property
    def met(self) -> bool:
        return self.value is not None and _RELATIONS[self.relation](
            self.value, self.limit
        )


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole and math.isfinite(part) else None


@dataclass
class Report:
    #: The first row is the header.
    table: list[list[str]]
    checks: list[Check] = field(default_factory=list)
    #: Conditions that every run must meet. They are listed only when missed.
    conditions: list[Check] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: What was found out, and is held to no target.
    findings: list[str] = field(default_factory=list)
    took_s: float = 0
    #: The measurements behind the table.
    data: Any = None
    machine: str = ""
    #: Of the product. Results that do not say are from the last release.
    version: str = BASELINE

    @property
    def missed(self) -> list[Check]:
        return [check for check in self.checks + self.conditions if not check.met]

    def save(self, path: Path) -> None:
        members = (
            f"{json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}"
            for name, value in dataclasses.asdict(self).items()
        )
        path.write_text("{" + ",\n ".join(members) + "}\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "Report":
        stored = json.loads(path.read_text(encoding="utf-8"))
        for name in ("checks", "conditions"):
            stored[name] = [Check(**check) for check in stored[name]]
        return cls(**stored)

    def markdown(self) -> str:
        """Padded, so that it reads as well on a terminal."""
        parts = [markdown_table(self.table)]
        shown = self.checks + [check for check in self.conditions if not check.met]
        if shown:
            header = ["Target", "Measured", "Limit", "Met"]
            parts.append(markdown_table([header, *map(check_row, shown)]))
        parts += [f"Finding: {finding}" for finding in self.findings]
        parts += [f"Warning: {warning}" for warning in self.warnings]
        return "\n\n".join(parts)


def check_row(check: Check) -> list[str]:
    # A narrow miss must not be rounded to the limit.
    digits = 3 if check.met else 4
    value = "-" if check.value is None else f"{round(check.value, digits):g}"
    return [
        check.what,
        value,
        f"{check.relation} {check.limit:g}",
        "yes" if check.met else "NO",
    ]


def markdown_table(rows: list[list[str]]) -> str:
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    return "\n".join(
        "| "
        + " | ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)])
        + " |"
        for row in (rows[0], rule, *rows[1:])
    )
