# SPDX-License-Identifier: Apache-2.0
"""Six HTTP libraries sweep their pauses up to the advertised timeout."""

import random

import pytest

from support import access_log, real_clients
from support.setups import EVERY, GATEWAY

ADVERTISED_S = 5
# Closest together where the learned timeout falls.
PAUSES_MS = [*range(50, 700, 25), *range(700, 1500, 100), 2000, 3000, 4000, 4600]


@pytest.fixture(scope="session")
def programs(tmp_path_factory, backend_url, java_net_http):
    scratch = tmp_path_factory.mktemp("clients")
    return {
        "curl": real_clients.curl(backend_url),
        "requests": real_clients.python_requests(),
        "node": real_clients.node(),
        "go": real_clients.go(scratch),
        "java": real_clients.java(scratch),
        "java.net.http": java_net_http,
    }


@pytest.mark.parametrize("setup", EVERY + GATEWAY)
def test_libraries_see_no_failure(serve, programs, setup):
    server = serve(setup, **real_clients.server_options(ADVERTISED_S))
    pauses_ms = random.Random(1).sample(PAUSES_MS, len(PAUSES_MS))
    real_clients.assert_unharmed(server, programs, [0, *pauses_ms])


@pytest.mark.parametrize("setup", GATEWAY)
def test_libraries_keep_a_connection_beyond_keep_alive_timeout(serve, programs, setup):
    server = serve(setup, keepalive_timeout=1, config=access_log.CONFIG)
    real_clients.assert_kept(server, programs, [0, *range(980, 1020, 4), 3000])
