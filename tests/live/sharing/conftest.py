# SPDX-License-Identifier: Apache-2.0
"""Every test here runs plain and with TLS, unless it names its own setups."""

import functools

import pytest

from support import neighbours
from support.sharing import PREFORK


@pytest.fixture(params=PREFORK)
def setup(request):
    return request.param


@pytest.fixture
def serve_scripts(serve, setup, backend_url):
    """Start a Server that has what support.neighbours needs."""
    return functools.partial(neighbours.start, serve, setup, backend_url)
