# SPDX-License-Identifier: Apache-2.0
"""Clients that look like a browser in part, and would not send a request again."""

import time

import pytest

from support import real_clients
from support.client import CHROME
from support.pressure import overfill
from support.setups import HOSTS, SAMPLE_BLOCKING, Setup

#: Past the first timeout, and twice that.
PAUSE_S = 1.1


@pytest.mark.parametrize("tls", [False, True])
def test_a_library_with_a_borrowed_name_is_no_browser(
    serve, backend_url, java_net_http, tls
):
    server = serve(Setup("worker", tls=tls), config="CustomLog classes %{aka-class}n")
    programs = [
        real_clients.curl(backend_url),
        real_clients.python_requests(),
        real_clients.node(),
        real_clients.node_fetch(),
        java_net_http,
    ]
    for program in programs:
        real_clients.run(program, server, CHROME["User-Agent"], "GET", "/", [0])
    server.stop()
    assert (server.dir / "classes").read_text().split() == ["other"] * len(programs)


@pytest.mark.parametrize("setup", HOSTS)
@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.7"])
def test_a_peer_on_this_host_is_protected_by_default(serve, setup, address):
    server = serve(setup, workers=4, protect=None, address=address)
    peer, browser = server.visit(source=address), server.visit(source="127.0.0.2")
    time.sleep(PAUSE_S)
    overfill(server, source="127.0.0.2")
    assert (peer.is_open(), browser.is_open()) == (True, False)


def test_mod_proxy_on_this_host_keeps_its_connection(serve):
    log = "CustomLog ports %{remote}p \"expr=%{REMOTE_ADDR} == '127.0.0.1'\""
    back = serve(Setup("prefork"), workers=4, protect=None, config=log)
    config = f"ProxyAddHeaders Off\nProxyPass / {back.url()}"
    modules = ["proxy", "proxy_http"]
    front = serve(Setup("prefork", "stock"), workers=1, modules=modules, config=config)
    user = front.visit()
    time.sleep(PAUSE_S)
    overfill(back, source="127.0.0.2")
    assert user.request("/echo", body=b"form").body == b"form"

    # mod_proxy would have hidden a close by making a new connection.
    back.stop()
    first, second = (back.dir / "ports").read_text().split()
    assert first == second


@pytest.mark.parametrize("setup", SAMPLE_BLOCKING)
def test_a_connection_that_has_sent_no_request_is_never_closed(serve, setup):
    # Otherwise the kernel hides a connection until its first byte.
    server = serve(setup, workers=4, config="AcceptFilter http none")
    browser, silent = server.visit(), server.connect()
    silent.handshake()
    time.sleep(1.5)
    overfill(server)
    assert not browser.is_open()
    assert silent.request().status == 200
