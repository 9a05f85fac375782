# SPDX-License-Identifier: Apache-2.0
"""HAProxy, reusing connections and never retrying, while the pool is short."""

import pytest

from bench.crowd import Crowd, site
from support import balancer
from support.haproxy import haproxy
from support.pressure import pressure

# Past httpd's default of five seconds, which a balancer has to outlast.
PAUSES_MS = [0, *range(50, 600, 25), 800, 1000, 1200, 6000]

pytestmark = pytest.mark.parametrize(("setup", "recognition"), balancer.CASES)


def test_a_balancer_is_never_closed_on(serve, setup, recognition):
    server = serve(setup, **recognition.server_options())
    survived, lost = balancer.sweep(server, recognition, PAUSES_MS)
    assert lost == []
    assert max(survived) >= 1000


def test_users_who_never_retry_see_no_502(serve, setup, recognition):
    with site() as root:
        server = serve(setup, document_root=root, **recognition.server_options())
        server.publish("index.html", "hello\n")
        with (
            pressure(server),
            haproxy(server, recognition.haproxy_directive) as (address, port),
            Crowd(
                f"http://{address}:{port}",
                users=15,
                safari_share=0.5,
                script_share=0.5,
                ramp=2,
                warmup=0,
                duration=12,
            ) as crowd,
        ):
            result = crowd.result()
    assert result["requests"] > 0
    assert result["failures"] == 0
