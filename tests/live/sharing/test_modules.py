# SPDX-License-Identifier: Apache-2.0
"""Other modules work on a shared connection as on one that has its own child."""

import functools
import re
import time

import pytest

from support.client import CHROME, Client, request_bytes
from support.process import reserve_port
from support.sharing import PREFORK, User, by_child, crowd, everyone

TLS = PREFORK[1:]
#: httpd accepted the first of a child's connections, and the module the last.
FIRST_AND_LAST = pytest.mark.parametrize("which", [0, -1], ids=["first", "last"])


@pytest.mark.parametrize("setup", TLS)
def test_mod_ssl_ends_a_connection_with_close_notify(serve, setup):
    server = serve(setup, workers=1, keepalive_timeout=3)
    leaving, *idle = everyone(crowd(server))
    leaving.client.request(headers={**CHROME, "Connection": "close"})
    for user in [leaving, *idle]:
        user.client.wait_closed()
        assert user.client.saw_close_notify


@pytest.mark.parametrize("setup", TLS)
def test_mod_ssl_explains_plain_http_on_its_port(serve, setup):
    server = serve(setup, workers=1)
    browsers = everyone(crowd(server))
    with Client(server.endpoint) as client:
        response = client.request()
    assert response.status == 400
    assert b"plain HTTP" in response.body
    assert server.state()["shared_total"] >= len(browsers)


@pytest.mark.parametrize("setup", TLS)
def test_a_failed_handshake_leaves_the_others_alone(serve, setup):
    """OpenSSL keeps one queue of errors for all of a thread's connections."""
    server = serve(setup, workers=1)
    browsers = everyone(crowd(server))
    with Client(server.endpoint) as client:
        client.send(b"\x16\x03\x01\x00\x05hello")
        while client.socket.recv(4096):
            pass
    for user in browsers:
        assert user.client.request().status == 200


@pytest.fixture
def serve_reqtimeout(serve, setup):
    limits = "RequestReadTimeout handshake=1 header=1 body=1"
    return functools.partial(
        serve, setup, workers=1, modules=["reqtimeout"], config=limits
    )


@FIRST_AND_LAST
@pytest.mark.parametrize("part", ["head", "body"])
def test_mod_reqtimeout_ends_a_stalled_request(serve_reqtimeout, which, part):
    server = serve_reqtimeout()
    client = everyone(crowd(server))[which].client
    data = request_bytes(body=b"0123456789")
    client.send(data[: -20 if part == "head" else -5])
    assert client.read_response().status == 408
    assert 0.9 < client.since_send_s() < 10


def test_mod_reqtimeout_ends_a_newcomer_that_trickles(serve_reqtimeout, setup):
    server = serve_reqtimeout()
    shared = len(everyone(crowd(server))) - 1
    client = server.connect()
    wire = client.advance_handshake() if setup.tls else request_bytes()
    started = time.monotonic()
    for byte in wire[:50]:
        client.socket.sendall(bytes([byte]))
        time.sleep(0.2)
        if not client.is_open():
            break
    assert 0.9 < time.monotonic() - started < 8
    assert server.state()["shared_total"] > shared


@pytest.mark.parametrize("setup", TLS)
def test_mod_reqtimeout_ends_a_newcomer_that_never_asks(serve_reqtimeout):
    server = serve_reqtimeout()
    shared = len(everyone(crowd(server))) - 1
    client = server.connect(source="127.0.0.9")
    client.handshake()
    assert 0.9 < client.wait_closed() < 10
    assert server.state()["shared_total"] > shared


def test_mod_reqtimeout_does_not_count_the_idle_time(serve_reqtimeout):
    server = serve_reqtimeout()
    browsers = everyone(crowd(server))
    for _ in range(2):
        time.sleep(1.3)
        for user in browsers:
            assert user.client.request().status == 200


def test_the_proxy_protocol_gives_each_connection_its_address(serve, setup):
    server = serve(
        setup,
        workers=1,
        protect="none",
        modules=["remoteip", "headers"],
        config="""
            RemoteIPProxyProtocol On
            Header set X-Client "expr=%{REMOTE_ADDR}"
        """,
    )

    def connect(address):
        client = server.connect()
        client.socket.sendall(f"PROXY TCP4 {address} 192.0.2.99 4000 80\r\n".encode())
        return client

    addresses = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
    users = [User(server, connect=functools.partial(connect, a)) for a in addresses]
    for _ in range(3):
        assert [user.request().headers["x-client"] for user in users] == addresses
    assert list(by_child(server, users).values()) == [users]


@pytest.mark.parametrize("cut", [3, 20])
def test_the_proxy_protocol_s_header_may_come_in_parts(serve, setup, cut):
    server = serve(
        setup,
        workers=1,
        protect="none",
        modules=["remoteip"],
        config="RemoteIPProxyProtocol On",
    )
    header = b"PROXY TCP4 192.0.2.1 192.0.2.99 4000 80\r\n"
    for _ in range(3):
        client = server.connect()
        client.socket.sendall(header[:cut])
        time.sleep(0.1)
        client.socket.sendall(header[cut:])
        assert client.request().status == 200
    assert server.state()["shared_total"] == 2


@FIRST_AND_LAST
def test_mod_security_sees_every_request_once(serve, setup, which):
    server = serve(
        setup,
        workers=1,
        modules=["unique_id", "security2"],
        config="""
            SecRuleEngine On
            SecRequestBodyAccess On
            SecRule ARGS:word "@streq forbidden" "id:1,phase:2,deny,status:403,log"
        """,
        logs=["ModSecurity: Access denied"],
    )
    user = everyone(crowd(server))[which]
    assert user.request("/index.html?word=fine").status == 200
    assert user.request("/index.html?word=forbidden").status == 403
    user.headers = {**CHROME, "Content-Type": "application/x-www-form-urlencoded"}
    assert user.request("/echo", body=b"word=fine").body == b"word=fine"
    assert user.request("/echo", body=b"word=forbidden").status == 403
    assert server.error_log().count("Access denied") == 2


def test_mod_status_counts_every_request(serve, setup):
    config = "<Location /status>\nSetHandler server-status\n</Location>"
    server = serve(setup, workers=2, modules=["status"], config=config)
    browsers = everyone(crowd(server))

    def status():
        text = browsers[0].request("/status?auto").body.decode()
        return dict(re.findall(r"^([\w ]+): (.*)", text, re.M))

    before = status()
    for user in browsers * 2:
        user.visit()
    # A child counts a request just after it has answered it.
    time.sleep(0.3)
    after = status()
    counted = int(after["Total Accesses"]) - int(before["Total Accesses"])
    assert counted == 2 * len(browsers) + 1
    assert sorted(after["Scoreboard"]) == ["K", "W"]


@pytest.mark.parametrize("speaks_first", [True, False])
def test_a_module_for_another_protocol_gets_its_connection(serve, setup, speaks_first):
    with reserve_port() as reserved:
        address = reserved.getsockname()
        config = f"""
            Listen 127.0.0.1:{address[1]} echo
            <VirtualHost *:{address[1]}>
                ProtocolEcho On
            </VirtualHost>
        """
        server = serve(setup, workers=2, modules=["echo"], config=config)
    browsers = everyone(crowd(server))
    with Client(address) as client:
        time.sleep(0 if speaks_first else 0.3)
        for line in (b"hello\n", request_bytes()):
            client.send(line)
            assert client.read(len(line)) == line
            for user in browsers:
                user.visit()
