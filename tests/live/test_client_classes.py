# SPDX-License-Identifier: Apache-2.0
"""Under pressure, auto closes on browsers without notice, and on nobody else."""

import time

import pytest

from support.client import (
    CHROME,
    IOS_CHROME,
    PROXIED,
    SAFARI,
    SCRIPT,
    request_bytes,
)
from support.pressure import CROWD_ADDRESS, overfill, pressure
from support.setups import ANY_MODULE, HOSTS, SAMPLE, SHIM

NOT_BROWSERS = {
    "script": SCRIPT,
    "Safari": SAFARI,
    "Chrome on iOS": IOS_CHROME,
    "no User-Agent": {"Connection": "keep-alive"},
    "no Connection header": {"User-Agent": CHROME["User-Agent"]},
    "token in another header": {**SCRIPT, "Referer": "http://localhost/Chrome/1"},
    "Via": {**CHROME, "Via": "1.1 cache"},
    "Forwarded": {**CHROME, "Forwarded": "for=192.0.2.1"},
    "X-Forwarded-For": PROXIED,
    "X-Real-IP": {**CHROME, "X-Real-IP": "192.0.2.1"},
    "X-Forwarded-Proto": {**CHROME, "X-Forwarded-Proto": "https"},
    "X-BlueCoat-Via": {**CHROME, "X-BlueCoat-Via": "0123456789abcdef"},
    "unknown proxy": {**CHROME, "X-Gadget": "1"},
    "borrowed name": {**SCRIPT, "User-Agent": CHROME["User-Agent"]},
    "CDN-Loop": {**CHROME, "CDN-Loop": "cloudflare"},
    "crawler": {
        **CHROME,
        "User-Agent": f"{CHROME['User-Agent']} (compatible; Googlebot/2.1)",
    },
}


def assert_only_browsers_give_way(server, protected):
    """The protected connections are the oldest, so would be the first to go."""
    browser = server.visit(source=CROWD_ADDRESS)
    time.sleep(1.1)
    overfill(server, source=CROWD_ADDRESS)

    assert not browser.is_open()
    assert [name for name, client in protected.items() if not client.is_open()] == []
    for client in protected.values():
        assert client.request().status == 200


@pytest.mark.parametrize("setup", SAMPLE)
def test_protected_by_header(serve, setup):
    server = serve(setup, workers=24, threads=24)
    protected = {name: server.visit(headers) for name, headers in NOT_BROWSERS.items()}
    assert_only_browsers_give_way(server, protected)


@pytest.mark.parametrize("setup", HOSTS)
def test_protected_by_method(serve, setup):
    server = serve(setup, workers=8)
    protected = {"POST": server.visit(), "OPTIONS": server.visit()}
    protected["POST"].request("/echo", body=b"form")
    protected["OPTIONS"].send(request_bytes(method="OPTIONS"))
    protected["OPTIONS"].read_response()
    assert_only_browsers_give_way(server, protected)


@pytest.mark.parametrize("setup", HOSTS)
def test_a_browser_is_protected_only_until_its_next_get_or_head(serve, setup):
    server = serve(setup, workers=8)
    browsers = {"GET": server.connect(), "HEAD": server.connect()}
    for method, browser in browsers.items():
        browser.request("/echo", body=b"form")
        browser.send(request_bytes(method=method))
        (browser.read_head if method == "HEAD" else browser.read_response)()
    time.sleep(1.1)
    overfill(server)
    assert not any(browser.is_open() for browser in browsers.values())


@pytest.mark.parametrize("setup", HOSTS)
def test_protected_by_address(serve, setup):
    server = serve(setup, workers=8, protect="private 127.0.0.8/31")
    protected = {peer: server.visit(source=peer) for peer in ("127.0.0.8", "127.0.0.9")}
    assert_only_browsers_give_way(server, protected)


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_protected_by_mod_remoteip(serve, setup):
    config = "RemoteIPHeader X-Visitor\nRemoteIPInternalProxy 127.0.0.1"
    server = serve(setup, workers=8, modules=["remoteip"], config=config)
    behind_balancer = server.visit({**CHROME, "X-Visitor": "192.0.2.1"})
    assert_only_browsers_give_way(server, {"X-Visitor": behind_balancer})


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_protection_survives_an_internal_redirect(serve, setup):
    config = "ErrorDocument 404 /index.html"
    server = serve(setup, workers=8, config=config)
    poster = server.connect()
    # httpd fetches the error document with a GET of its own.
    assert poster.request("/missing", body=b"form").status == 404
    assert_only_browsers_give_way(server, {"POST": poster})


@pytest.mark.parametrize("setup", ANY_MODULE)
def test_no_adaptive_keepalive_is_exempt_even_from_announced_closes(serve, setup):
    config = "SetEnvIf X-Exempt . no-adaptive-keepalive"
    server = serve(setup, threads=16, modules=["setenvif"], config=config)
    exempt = {**CHROME, "X-Exempt": "yes"}
    with pressure(server):
        client = server.visit(exempt)
        for pause_s in [0.02] * 20 + [1.3]:
            time.sleep(pause_s)
            assert client.request(headers=exempt).headers["keep-alive"] == "timeout=60"


@pytest.mark.parametrize(
    ("setup", "scheme"), list(zip(HOSTS, ["NTLM", "Negotiate"], strict=True))
)
def test_a_connection_bound_login_keeps_its_connection(serve, setup, scheme):
    config = "AddHandler send-as-is .asis"
    server = serve(setup, threads=16, modules=["asis"], config=config)
    server.publish(
        "challenge.asis",
        f"Status: 401 Unauthorized\nWWW-Authenticate: {scheme} Y2hhbGxlbmdl\n\n",
    )
    login = {**CHROME, "Authorization": f"{scheme} dG9rZW4="}
    # Once logged in, a client sends no more credentials on that connection.
    steps = [("/challenge.asis", login, 401), ("/", login, 200), ("/", CHROME, 200)]

    with pressure(server):
        client = server.connect()
        for path, headers, status in steps:
            response = client.request(path, headers)
            assert (response.status, response.announces_close) == (status, False)
            time.sleep(1.2)
        assert client.is_open()


@pytest.mark.parametrize("setup", HOSTS)
def test_nokeepalive_still_wins(serve, setup):
    config = "BrowserMatch (Chrome|python) nokeepalive"
    server = serve(setup, modules=["setenvif"], config=config)
    for headers in (CHROME, SCRIPT):
        client = server.connect()
        assert client.request(headers=headers).announces_close
        client.wait_closed()
    assert server.state()["closed_announced_total"] == 0


@pytest.mark.parametrize("setup", HOSTS)
def test_maxkeepaliverequests_still_wins(serve, setup):
    server = serve(setup, config="MaxKeepAliveRequests 2")
    for headers in (CHROME, SCRIPT):
        client = server.connect()
        closes = [client.request(headers=headers).announces_close for _ in range(3)]
        assert closes == [False, False, True]
        client.wait_closed()


@pytest.mark.parametrize("setup", SHIM[:1])
def test_in_the_shim_protection_wins_over_fairness(serve, setup):
    server = serve(setup, workers=2, protect="127.0.0.9")
    protected = [server.visit(source="127.0.0.9") for _ in range(2)]
    server.connect().socket.sendall(b"\x16" if setup.tls else b"G")
    time.sleep(1.5)
    assert all(client.is_open() for client in protected)
