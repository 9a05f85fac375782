# SPDX-License-Identifier: Apache-2.0
"""Runs the cmocka programs in calls/, which need a real LD_PRELOAD."""

import subprocess
from pathlib import Path

import pytest

from support import build, shim

SOURCES = sorted(Path(__file__).resolve().with_name("calls").glob("test_*.c"))
# The window is never filled, so the timeout stays where harness.h expects it.
ENV = {"AKA_SERVER": "http1", "AKA_POLICY": "knee start=50ms window=100000"}


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_under_the_shim(source):
    program = build.built(str(source.relative_to(build.ROOT).with_suffix("")))
    command = [*shim.preloading(build.built("libaka.so"), ENV), program]
    subprocess.run(command, check=True, timeout=60)
