# SPDX-License-Identifier: Apache-2.0
"""Idle protected connections leave workers for those who come after them."""

import statistics

import pytest

from support.client import PROXIED, SAFARI, Client
from support.parallel import in_parallel
from support.process import seconds
from support.setups import ANY_MODULE, SAMPLE_BLOCKING_MODULE

WORKERS = 16


def fill(server, headers):
    """As many clients as workers visit. Returns those that may stay."""
    kept = []
    for _ in range(WORKERS):
        client = server.connect()
        if client.request(headers=headers).announces_close:
            client.close()
        else:
            kept.append(client)
    return kept


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_a_burst_of_visitors_after_safari_users_go_idle(serve, backend_url, setup):
    server = serve(
        setup,
        workers=WORKERS,
        threads=WORKERS,
        keepalive_timeout=99,
        modules=["proxy", "proxy_http"],
        config=f"ProxyPass /backend/ {backend_url}/",
    )
    kept = fill(server, SAFARI)

    def visit(_):
        with server.new_client() as client:
            assert client.request("/backend/slow?1").body == b"slow"

    bursts_s = [seconds(lambda: in_parallel(visit, range(12))) for _ in range(3)]

    # Two rounds of a second each. Two free workers would need six.
    assert statistics.median(bursts_s) < 5
    assert kept
    assert all(client.is_open() for client in kept)


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_the_longer_the_timeout_the_fewer_may_stay(serve, setup):
    brief, long = (
        len(fill(serve(setup, workers=WORKERS, keepalive_timeout=timeout), SAFARI))
        for timeout in (5, 650)
    )
    assert 0 < long < brief


@pytest.mark.parametrize("setup", SAMPLE_BLOCKING_MODULE)
def test_a_balancer_s_spare_connections_do_not_lock_its_check_out(serve, setup):
    # Otherwise the kernel hides a connection until its first byte.
    config = "AcceptFilter http none"
    server = serve(
        setup, workers=WORKERS, threads=WORKERS, keepalive_timeout=650, config=config
    )
    kept = fill(server, PROXIED)
    spares = [server.connect() for _ in range(3)]
    for spare in spares:
        spare.handshake()

    def check():
        with Client((server.address, server.port)) as client:
            assert client.request(headers={}).status == 200

    assert statistics.median(seconds(check) for _ in range(5)) < 1
    for client in kept + spares:
        assert client.request(headers=PROXIED).status == 200
