# SPDX-License-Identifier: Apache-2.0
"""The Keep-Alive header never promises more than the connection gets."""

import pytest

from support.client import CHROME, PROXIED, SCRIPT, request_bytes
from support.pressure import overfill
from support.setups import (
    ANY_MODULE,
    CEILING_S,
    GATEWAY,
    SAMPLE_MODULE,
    SHIM,
    pinned,
)

STOCK = f"timeout={CEILING_S}"


def advertised(server, headers=CHROME, path="/index.html"):
    response = server.connect().request(path, headers)
    assert not response.announces_close
    return response.headers.get("keep-alive")


def after_a_shortage(serve, setup):
    server = serve(setup, workers=8, threads=8)
    for client in overfill(server):
        client.close()
    return server


def offered(server):
    """To a browser, whose connection may or may not be kept."""
    with server.new_client() as client:
        return client.request().headers.get("keep-alive")


@pytest.mark.parametrize("setup", SAMPLE_MODULE)
def test_it_is_rounded_down_and_honoured(serve, setup):
    client = serve(setup, policy=pinned("1900ms")).connect()
    assert client.request().headers["keep-alive"] == "timeout=1"
    assert client.wait_closed() >= 1


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_the_request_limit_is_still_counted_down(serve, setup):
    server = serve(setup, policy=pinned("9s"), config="MaxKeepAliveRequests 7")
    client = server.connect()
    assert client.request().headers["keep-alive"] == "timeout=9, max=7"
    assert client.request().headers["keep-alive"] == "timeout=9, max=6"


# Apache HttpClient reads timeout=0 as "for ever".
@pytest.mark.parametrize("setup", ANY_MODULE)
def test_it_is_omitted_below_one_second(serve, setup):
    server = serve(setup, policy=pinned("999ms"))
    assert advertised(server) is None
    assert advertised(server, path="/missing") is None


@pytest.mark.parametrize(("timeout", "promise"), [("9s", "timeout=9"), ("1ms", None)])
@pytest.mark.parametrize("setup", ANY_MODULE)
def test_the_rest_of_a_long_head_is_kept(serve, setup, timeout, promise):
    fillers = {f"x-filler-{n}": str(n) * 4000 for n in range(5)}
    # httpd keeps this spelling when it overwrites the value.
    ours = {"keep-alive": "timeout=99"}
    lines = [f"Header set {name} {value}" for name, value in (fillers | ours).items()]
    server = serve(
        setup, policy=pinned(timeout), modules=["headers"], config="\n".join(lines)
    )
    response = server.connect().request()
    assert response.headers.get("keep-alive") == promise
    assert {name: response.headers[name] for name in fillers} == fillers
    assert response.body == b"hello\n"


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_it_is_not_sent_to_a_client_that_did_not_ask(serve, setup):
    assert advertised(serve(setup, policy=pinned("9s")), headers={}) is None


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_a_proxy_is_told_the_stock_timeout_under_knee(serve, setup):
    assert advertised(serve(setup, policy=pinned("100ms")), PROXIED) == STOCK


@pytest.mark.parametrize("setup", [*ANY_MODULE, *GATEWAY])
def test_auto_leaves_it_alone_while_workers_are_free(serve, setup):
    server = serve(setup, maximum=CEILING_S)
    for headers in (CHROME, SCRIPT, PROXIED):
        assert advertised(server, headers) == STOCK


@pytest.mark.parametrize("setup", SAMPLE_MODULE)
def test_auto_keeps_it_from_browsers_after_a_shortage(serve, setup):
    assert offered(after_a_shortage(serve, setup)) is None


@pytest.mark.parametrize("mode", ["Off", "Observe"])
@pytest.mark.parametrize("setup", ANY_MODULE)
def test_other_modes_leave_it_alone(serve, setup, mode):
    assert advertised(serve(setup, mode=mode, policy=pinned("100ms"))) == STOCK


@pytest.mark.parametrize("setup", SHIM[:1])
def test_the_shim_leaves_it_alone(serve, setup):
    assert advertised(serve(setup, policy=pinned("100ms"))) == STOCK


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_http_1_0_keep_alive_works_without_it(serve, setup):
    client = serve(setup, policy=pinned("999ms")).connect()
    for _ in range(2):
        client.send(request_bytes(version="1.0"))
        response = client.read_response()
        assert response.headers["connection"].lower() == "keep-alive"
        assert "keep-alive" not in response.headers


@pytest.mark.parametrize("setup", [*ANY_MODULE, GATEWAY[0]])
def test_http_1_0_without_keep_alive_is_closed(serve, setup):
    client = serve(setup).connect()
    client.send(request_bytes(headers={}, version="1.0"))
    response = client.read_response()
    assert response.announces_close
    assert "keep-alive" not in response.headers
    client.wait_closed()
