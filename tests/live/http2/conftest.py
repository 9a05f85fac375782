# SPDX-License-Identifier: Apache-2.0
import functools

import pytest

from support import http2


@pytest.fixture
def site(serve):
    return functools.partial(http2.start, serve)
