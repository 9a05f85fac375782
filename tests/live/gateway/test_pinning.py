# SPDX-License-Identifier: Apache-2.0
"""A connection keeps its child when the server has challenged it, not on request."""

import time

import pytest

from support import gateway
from support.certificates import TLS_1_2, client_context
from support.client import SAFARI, request_bytes
from support.gateway import digest, entry, publish_random, slow_script, visit

#: What a client can claim on a site that has no use for it.
CLAIMS = {
    "ntlm": {"Authorization": "NTLM x"},
    "negotiate": {"Authorization": "Negotiate x"},
    "proxy_ntlm": {"Proxy-Authorization": "NTLM x"},
    "upgrade": {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket"},
    "expect": {"Expect": "100-continue"},
}
CHUNKED = {"Transfer-Encoding": "chunked"}
HANDSHAKE = """
    $answer = $_SERVER["HTTP_X_ANSWER"] ?? "";
    if ($answer) header("WWW-Authenticate: $answer", true, 401);
    echo getmypid();
"""


def stalled_requests(claim):
    """Each leaves its connection idle, or with something unsent or unread."""
    headers = {**SAFARI, **claim}
    return [
        request_bytes(headers=headers),
        request_bytes("/file", headers),
        request_bytes(headers=headers)[:-2],
        request_bytes("/post.php", headers, body=b"form")[:-4],
        request_bytes("/post.php", headers, body=bytes(10_000_000))[:-10_000_000],
        request_bytes("/post.php", headers | CHUNKED, method="POST")[:-2],
        request_bytes("/post.php", headers | CHUNKED, method="POST"),
    ]


@pytest.mark.parametrize("claim", [*CLAIMS.values(), {}], ids=[*CLAIMS, "none"])
def test_stalled_clients_leave_workers_for_visitors_whatever_they_claim(site, claim):
    server = site(workers=8)
    publish_random(server, "file")
    for kind, data in enumerate(stalled_requests(claim)):
        for n in range(1, server.workers + 1):
            server.connect(slow_reader=True, source=f"127.6.{kind}.{n}").send(data)
    time.sleep(0.3)
    for n in range(1, 7):
        visit(server, source=f"127.0.2.{n}")
    form = server.connect().request("/post.php", SAFARI, body=b"form")
    assert form.body.decode() == digest(b"form")


def test_an_unfinished_chunked_head_is_not_waited_for_twice(site):
    """The second wait would hold a worker."""
    server = site(modules=["reqtimeout"], config="RequestReadTimeout header=4")
    visit(server)
    clients = [server.connect() for _ in range(2 * server.workers)]
    for client in clients:
        client.send(request_bytes("/post.php", CHUNKED, method="POST")[:-2])
    for client in clients:
        assert client.read_response().status == 408
        assert client.since_send_s() < 2 * 4


def test_a_body_limit_with_a_unit_gives_no_worker_to_a_small_upload(site):
    server = site(config="LimitRequestBody 10m")
    data, client = request_bytes("/post.php?form", body=b"x" * 100), server.connect()
    client.send(data[:-1])
    visit(server)
    time.sleep(0.3)
    assert not gateway.runs(server)
    client.send(data[-1:])
    assert client.read_response().body.decode() == digest(b"x" * 100)


def test_every_client_that_expects_it_gets_one_100_continue(site):
    server = site(workers=4)
    data = request_bytes("/post.php", SAFARI | CLAIMS["expect"], body=b"form")
    clients = [server.connect() for _ in range(12)]
    for client in clients:
        client.send(data[:-4])
    assert [client.read_head().status for client in clients] == [100] * len(clients)
    visit(server)
    for client in clients:
        client.send(data[-4:])
    for client in clients:
        response = client.read_response()
        assert (response.status, response.body.decode()) == (200, digest(b"form"))
        assert client.request().body == b"hello\n"


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate"])
def test_a_connection_that_is_challenged_keeps_its_child(site, scheme):
    server = site(direct=True)
    gateway.publish_script(server, "login.php", HANDSHAKE)
    client = server.visit()
    assert entry(server, "/index.html").held
    token = {**SAFARI, "Authorization": f"{scheme} TlRMTVNTUAABAAAA"}
    with slow_script(server, server.connect()):
        answer = {"X-Answer": f"{scheme} TlRMTVNTUAACAAAA"}
        challenge = client.request("/login.php", token | answer)
    assert challenge.status == 401
    for headers in (token, *[SAFARI] * 4):
        with server.new_client() as other:
            assert other.request("/pid.php").body != challenge.body
        assert client.request("/login.php", headers).body == challenge.body


def test_a_challenge_of_another_kind_keeps_no_child(site):
    server = site(workers=1)
    gateway.publish_script(server, "login.php", HANDSHAKE)
    headers = {**SAFARI, **CLAIMS["ntlm"], "X-Answer": 'Basic realm="NTLM"'}
    assert server.connect().request("/login.php", headers).status == 401
    visit(server)


@pytest.mark.parametrize("setup", [gateway.TLS])
def test_a_request_for_a_host_with_other_ciphers_leaves_the_gateway_on(site):
    config = """
        SSLVHostSNIPolicy authonly
        <VirtualHost *:${TLS_PORT}>
            ServerName other.test
            SSLEngine on
            SSLCertificateFile cert.pem
            SSLCertificateKeyFile key.pem
            SSLCipherSuite ECDHE-ECDSA-AES128-GCM-SHA256
        </VirtualHost>
    """
    server = site(config=config, direct=True, logs=["AH01909"])
    context = client_context(TLS_1_2, ciphers="ECDHE-ECDSA-AES128-GCM-SHA256")
    client = server.connect(context=context)
    assert client.request(headers={"Host": "other.test"}).status == 200
    assert server.connect().request("/index.html?later").status == 200
    assert entry(server, "/index.html?later").held
