# SPDX-License-Identifier: Apache-2.0
"""These tests change users, which only root can do."""

import os

import pytest


@pytest.fixture(autouse=True)
def as_root():
    assert os.geteuid() == 0, "run make check-root as root"
