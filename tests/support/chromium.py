# SPDX-License-Identifier: Apache-2.0
"""Headless Chromium, with no traffic of its own."""

import os
from pathlib import Path

from support.process import find_program


def command(url: str, profile: Path, *options: str) -> list[str]:
    return [
        find_program(os.environ.get("CHROMIUM", "chromium")),
        "--headless",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-gpu",
        "--disable-quic",
        "--disable-sync",
        "--no-first-run",
        "--no-proxy-server",
        "--no-sandbox",  # the page is ours, and root and containers have none
        f"--user-data-dir={profile}",
        *options,
        url,
    ]
