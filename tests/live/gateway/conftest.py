# SPDX-License-Identifier: Apache-2.0
"""Every test here runs plain and with TLS, unless it names its own setups."""

import functools

import pytest

from support import gateway
from support.differential import Twins
from support.process import wait_for


@pytest.fixture(params=[gateway.PLAIN, gateway.TLS])
def setup(request):
    return request.param


def served(server):
    return [entry for entry in gateway.entries(server) if entry.status < 400]


@pytest.fixture
def serve_held(serve):
    """Like serve, but the test fails if the gateway was not in the path.

    Stock would pass many of these tests. With `direct`, it may be bypassed.
    """
    checked = []

    def start(setup, *, direct=False, **options):
        server = serve(setup, **options)
        if setup.host != "stock" and not direct:
            checked.append(server)
        return server

    yield start
    for server in checked:
        # A request is logged at its end, and not at all if a stop cuts it short.
        server.close_clients()
        wait_for(functools.partial(served, server), "a sign that there was a gateway")
        server.stop()
        assert not [entry for entry in served(server) if not entry.held]


@pytest.fixture
def site(serve_held, setup):
    return functools.partial(gateway.start, serve_held, setup)


@pytest.fixture
def twins(serve_held, setup):
    return functools.partial(Twins, serve_held, setup)
