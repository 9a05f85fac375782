# SPDX-License-Identifier: Apache-2.0
"""Fixtures for the servers other than httpd."""

import contextlib

import pytest

from support.client import Client
from support.servers import OtherServer


@pytest.fixture
def start():
    """Start OtherServers."""
    with contextlib.ExitStack() as stack:
        yield lambda *name, **options: stack.enter_context(
            OtherServer(*name, **options)
        )


@pytest.fixture
def connect(start):
    """Open Clients, which are closed before the servers stop."""
    with contextlib.ExitStack() as stack:

        def open_client(server, **options):
            return stack.enter_context(Client((server.address, server.port), **options))

        yield open_client
