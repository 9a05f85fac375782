# SPDX-License-Identifier: Apache-2.0
"""These need the repository's history, and a build of the last release."""

import pytest

from support import build
from support.installed import OLD_VERSION


@pytest.fixture
def old_build():
    return build.built(f"{OLD_VERSION}/build")
