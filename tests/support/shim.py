# SPDX-License-Identifier: Apache-2.0
"""Runs any program under libaka.so."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from support import build


def preloading(library: Path, env: Mapping[str, str]) -> list[str]:
    """The words to put before a command. A sanitized build works too."""
    variables = {**build.loading_env(library, library), **env}
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


def status(pid: int, *options: str) -> str:
    """What `akactl status` prints."""
    command = [str(build.built("akactl")), "status", *options, str(pid)]
    return subprocess.check_output(command, text=True, timeout=30)


def state(pid: int) -> dict[str, Any]:
    parsed: dict[str, Any] = json.loads(status(pid, "--json"))
    return parsed
