# SPDX-License-Identifier: Apache-2.0
"""Fixtures for every test that runs against a real server."""

import contextlib

import pytest

pytest.register_assert_rewrite("support")

from support import real_clients  # noqa: E402
from support.backend import backend  # noqa: E402
from support.balancer import Recognition  # noqa: E402
from support.setups import Server, Setup  # noqa: E402


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Setup | Recognition) else None


@pytest.fixture
def serve():
    """Start Servers, and fail the test if they log anything unexpected.

    `logs` holds patterns for the warnings and errors that a test provokes.
    """
    started = []
    with contextlib.ExitStack() as stack:

        def start(setup, *, logs=(), **options):
            server = stack.enter_context(Server(setup, **options))
            started.append((server, logs))
            return server

        yield start
        for server, logs in started:
            server.stop()
            unexpected = server.unexpected_log_lines(*logs)
            assert not unexpected, "in the error log:\n" + "\n".join(unexpected[:40])


@pytest.fixture(scope="session")
def java_net_http(tmp_path_factory):
    return real_clients.java_net_http(tmp_path_factory.mktemp("java"))


@pytest.fixture(scope="session")
def backend_url():
    with backend() as url:
        yield url
