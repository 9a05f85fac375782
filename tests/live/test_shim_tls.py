# SPDX-License-Identifier: Apache-2.0
"""Under TLS, the shim reads requests as mod_ssl decrypts them."""

import contextlib
import time

import pytest

from support import build
from support.client import PROXIED, SAFARI, SCRIPT, Client, request_bytes
from support.pressure import overfill
from support.setups import CEILING_S, Server, Setup, pinned

under_tls = pytest.mark.parametrize("setup", [Setup("worker", "shim", tls=True)])


def kept_in_a_shortage(server, clients):
    time.sleep(1.1)
    overfill(server)
    return {name for name, client in clients.items() if client.is_open()}


def assert_classes_are_told_apart(server):
    clients = {
        "Safari": server.visit(SAFARI),
        "script": server.visit(SCRIPT),
        "proxy": server.visit(PROXIED),
        "POST": server.connect(),
    }
    clients["POST"].request("/echo", body=b"form")
    clients["browser"] = server.visit()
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


@under_tls
def test_a_request_is_followed_across_records_and_a_long_body(serve, setup):
    server = serve(setup, workers=8)
    clients = {"POST, then GET": server.connect(), "GET, then POST": server.connect()}
    get, post = request_bytes(), request_bytes("/echo", body=b"x" * 40_000)
    for client, data in zip(clients.values(), (post + get, get + post), strict=True):
        for piece in (data[:3], data[3:-5], data[-5:]):
            client.send(piece)
        assert [client.read_response().status for _ in range(2)] == [200, 200]
    assert kept_in_a_shortage(server, clients) == {"GET, then POST"}


@under_tls
def test_a_backends_response_is_not_taken_for_a_request(serve, setup):
    backend = serve(Setup("event", "stock", tls=True))
    config = f"SSLProxyEngine On\nProxyPass /app/ {backend.url(tls=True)}"
    config += "\nSSLProxyCheckPeerName Off"
    server = serve(setup, workers=8, modules=["proxy", "proxy_http"], config=config)
    browser = server.connect()
    assert browser.request("/app/index.html").status == 200
    assert kept_in_a_shortage(server, {"browser": browser}) == set()


class OpaqueServer(Server):
    """Serves TLS with a module that the shim does not know: a renamed mod_ssl."""

    def _module_lines(self):
        original = build.httpd_modules_dir() / "mod_ssl.so"
        renamed = self.dir / "mod_xyz.so"
        renamed.write_bytes(original.read_bytes().replace(b"mod_ssl.c", b"mod_xyz.c"))
        lines = super()._module_lines()
        return [line.replace(str(original), str(renamed)) for line in lines]


def test_auto_protects_a_client_whose_requests_it_cannot_see():
    with OpaqueServer(Setup("prefork", "shim", tls=True), workers=4) as server:
        unseen = server.visit()
        time.sleep(1.1)
        with contextlib.ExitStack() as stack:
            for _ in range(8):
                browser = stack.enter_context(Client((server.address, server.port)))
                assert browser.request().status == 200
        assert unseen.is_open()


def test_knee_closes_a_client_whose_requests_it_cannot_see():
    setup = Setup("prefork", "shim", tls=True)
    with OpaqueServer(setup, workers=2, policy=pinned("100ms")) as server:
        # Had its headers been seen, it would be kept for a minute, as a proxy.
        assert server.visit(PROXIED).wait_closed() < CEILING_S / 2
