# SPDX-License-Identifier: Apache-2.0
"""curl, Python requests, Node and java.net.http, while the pool is short."""

import pytest

from support import real_clients
from support.setups import HOSTS

# The longest must outlast the learned timeout, which grows on a busy machine.
PAUSES_MS = [0, 50, 3000, 200, 400, 500, 700, 100, 3500]


@pytest.mark.parametrize("setup", HOSTS)
def test_libraries_see_no_failure(serve, backend_url, java_net_http, setup):
    server = serve(setup, **real_clients.server_options(keepalive_timeout_s=10))
    programs = {
        "curl": real_clients.curl(backend_url),
        "requests": real_clients.python_requests(),
        "node": real_clients.node(),
        "java.net.http": java_net_http,
    }
    real_clients.assert_unharmed(server, programs, PAUSES_MS)
