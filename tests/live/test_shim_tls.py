# SPDX-License-Identifier: Apache-2.0
"""Under TLS, the shim reads requests as mod_ssl decrypts them."""

import time

import pytest

from support.client import PROXIED, SAFARI, SCRIPT
from support.pressure import overfill
from support.setups import SHIM

under_tls = pytest.mark.parametrize("setup", [s for s in SHIM if s.tls])


def kept_in_a_shortage(server, clients):
    time.sleep(1.1)
    overfill(server)
    return {name for name, client in clients.items() if client.is_open()}


def assert_classes_are_told_apart(server):
    clients = {
        "Safari": server.visit(SAFARI),
        "script": server.visit(SCRIPT),
        "proxy": server.visit(PROXIED),
        "POST": server.visit(),
        "browser": server.visit(),
    }
    clients["POST"].request("/echo", body=b"form")
    assert kept_in_a_shortage(server, clients) == set(clients) - {"browser"}
    assert clients["Safari"].request("/echo", SAFARI, body=b"once").body == b"once"


@under_tls
def test_clients_have_the_classes_of_plain_http(serve, setup):
    assert_classes_are_told_apart(serve(setup, workers=8))


@under_tls
def test_it_follows_mod_ssl_through_a_restart(serve, setup):
    server = serve(setup, workers=8)
    old = server.children()
    server.graceful()
    server.await_exit(set(old))
    assert_classes_are_told_apart(server)
