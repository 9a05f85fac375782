# SPDX-License-Identifier: Apache-2.0
"""Uncommon clients and configurations, each on stock and through the gateway."""

import contextlib
import functools
import select
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from support import faults, gateway
from support.certificates import VERSIONS, client_context, self_signed
from support.client import PATIENCE_S, request_bytes
from support.gateway import begin_download, digest, publish_random
from support.process import wait_for

SWITCHING = (
    b"HTTP/1.1 101 Switching Protocols\r\n"
    b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
)

tls_only = pytest.mark.parametrize("setup", [gateway.TLS])


@pytest.fixture(params=["stock", "module"])
def either(request, serve, setup):
    return functools.partial(gateway.start, serve, replace(setup, host=request.param))


@contextlib.contextmanager
def pushing_backend(pushed):
    """Yield the port of a WebSocket server that sends first, and then echoes."""

    def talk(listener):
        with listener.accept()[0] as peer, peer.makefile("rb") as lines:
            peer.settimeout(PATIENCE_S)
            while lines.readline().strip():
                pass
            peer.sendall(SWITCHING + pushed)
            peer.sendall(b"got " + lines.readline())

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ThreadPoolExecutor() as pool,
    ):
        listener.settimeout(PATIENCE_S)
        talking = pool.submit(talk, listener)
        yield listener.getsockname()[1]
        talking.result()


@pytest.mark.parametrize("message", [b"ping\n", b""], ids=["message", "half_close"])
def test_a_tunnel_passes_on_what_came_while_it_was_writing(either, message):
    pushed = bytes(gateway.DOWNLOAD_BYTES)
    with pushing_backend(pushed) as port:
        _, client = open_tunnel(either, port)
        client.read(100_000)
        if message:
            client.send(message)
        else:
            client.socket.shutdown(socket.SHUT_WR)
        client.read(len(pushed) - 100_000)
        assert client.read(4 + len(message)) == b"got " + message


def test_more_large_ranges_than_the_gateway_takes_files(either):
    server = either(workers=1)
    content = publish_random(server, "file")
    parts = [(at, at + 200_000) for at in range(0, len(content), 250_000)]
    ranges = ",".join(f"{start}-{end - 1}" for start, end in parts)
    client, head = begin_download(server, "/file", {"Range": f"bytes={ranges}"})
    time.sleep(0.3)
    body = client.read_body(head)
    assert all(content[start:end] in body for start, end in parts)


def test_a_download_has_the_timeout_of_its_own_virtual_host(either, setup):
    tls = "SSLEngine on\nSSLCertificateFile cert.pem\nSSLCertificateKeyFile key.pem"
    config = f"""
        Timeout 2
        <VirtualHost *:${{PORT}}>
            ServerName localhost
        </VirtualHost>
        <VirtualHost *:${{{"TLS_PORT" if setup.tls else "PORT"}}}>
            ServerName patient
            Timeout 60
            {tls if setup.tls else ""}
        </VirtualHost>
    """
    server = either(config=config, logs=["AH01909"])
    content = publish_random(server, "file")
    client, head = begin_download(server, "/file", {"Host": "patient"})
    time.sleep(3)
    assert digest(client.read_body(head)) == digest(content)


def test_mod_security_drops_a_connection_without_a_word(either):
    config = """
        SecRuleEngine On
        SecRule ARGS:word "@streq dropped" "id:1,phase:2,drop,nolog"
    """
    server = either(modules=["unique_id", "security2"], config=config)
    client = server.visit()
    client.send(request_bytes("/index.html?word=dropped"))
    assert client.read_to_end() == b""
    gateway.visit(server)


@contextlib.contextmanager
def s_client(server, *options):
    """OpenSSL's own client, for what Python's cannot do."""
    address = f"{server.address}:{server.tls_port}"
    with subprocess.Popen(
        ["openssl", "s_client", "-brief", "-connect", address, *options],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def await_text(process, text):
    seen = b""
    while text not in seen:
        assert select.select([process.stdout], [], [], PATIENCE_S)[0], seen
        more = process.stdout.read(4096)
        assert more, seen
        seen += more


@tls_only
def test_a_request_that_arrives_together_with_a_key_update(either):
    server = either()
    with s_client(server, "-tls1_3") as client:
        client.stdin.write(request_bytes())
        await_text(client, b"hello\n")
        with contextlib.ExitStack() as stack:
            for pid in [*server.gateways(), *server.children()]:
                stack.enter_context(faults.stopped(pid))
            client.stdin.write(b"k\n")
            await_text(client, b"KEYUPDATE")
            client.stdin.write(request_bytes())
            wait_for(lambda: unread_bytes(server) > len(request_bytes()), "both")
        await_text(client, b"hello\n")


def unread_bytes(server):
    query = ["ss", "-Htn", "state", "established", f"sport = :{server.tls_port}"]
    return int(subprocess.check_output(query).split()[0])


@tls_only
@pytest.mark.parametrize("version", VERSIONS.values(), ids=VERSIONS)
def test_a_certificate_that_openssl_is_told_to_ask_for(either, tmp_path, version):
    identity = self_signed(tmp_path, "ada")
    config = f"""
        SSLCACertificateFile {identity}
        SSLOpenSSLConfCmd VerifyMode Require
        SSLOptions +StdEnvVars
    """
    client = either(config=config).connect(context=client_context(version, identity))
    assert gateway.environment(client)["SSL_CLIENT_S_DN_CN"] == "ada"


def only_on(curve):
    """Options for a server whose key and key exchange both need this curve."""
    key = f"-newkey ec -pkeyopt ec_paramgen_curve:{curve} -keyout key.pem"
    make = f"openssl req -x509 -nodes -subj /CN=localhost {key} -out cert.pem"
    return {
        "prefix": ["sh", "-c", f'{make} 2>/dev/null && exec "$@"', "sh"],
        "config": f"SSLOpenSSLConfCmd Curves {curve}",
        "logs": ["AH01906"],
    }


def fetch_on(curve, server):
    with s_client(server, "-tls1_2", "-curves", curve, "-ign_eof") as client:
        request = request_bytes(headers=gateway.CLOSE)
        return client.communicate(request, PATIENCE_S)[0]


@tls_only
def test_a_curve_that_clients_do_not_offer_unasked(either):
    assert b"hello" in fetch_on("brainpoolP256r1", either(**only_on("brainpoolP256r1")))


def test_a_handshake_that_no_child_can_repeat_costs_no_request(serve):
    server = gateway.start(serve, gateway.TLS, **only_on("secp256k1"))
    assert all(b"hello" in fetch_on("secp256k1", server) for _ in range(3))


@contextlib.contextmanager
def half_closing_backend():
    """Yield the port of one that shuts its output down, and what it has received."""

    def talk(listener):
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            peer.settimeout(PATIENCE_S)
            while stream.readline().strip():
                pass
            peer.sendall(SWITCHING)
            peer.shutdown(socket.SHUT_WR)
            return stream.read()

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ThreadPoolExecutor() as pool,
    ):
        listener.settimeout(PATIENCE_S)
        yield listener.getsockname()[1], pool.submit(talk, listener)


def open_tunnel(either, port, config=""):
    config += f"\nProxyPass /ws http://127.0.0.1:{port}/ upgrade=websocket"
    server = either(modules=["proxy", "proxy_http"], config=config)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    client, response = begin_download(server, "/ws", upgrade)
    assert response.status == 101
    return server, client


def test_a_half_closed_tunnel_rests_and_passes_the_rest_on(either):
    with half_closing_backend() as (port, received):
        server, client = open_tunnel(either, port)
        assert client.read_to_end() == b""
        for pid in server.gateways():
            stat = Path(f"/proc/{pid}/stat")
            wait_for(lambda stat=stat: ") S " in stat.read_text(), "it to sleep")
        client.send(bytes(300_000))
        client.close()
        assert len(received.result(PATIENCE_S)) == 300_000


def test_a_tunnel_waits_for_its_client_as_long_as_mod_proxy_would(either):
    pushed = bytes(gateway.DOWNLOAD_BYTES)
    with pushing_backend(pushed) as port:
        _, client = open_tunnel(either, port, "Timeout 1\nProxyTimeout 30")
        time.sleep(2)
        client.read(len(pushed))
        client.send(b"ping\n")
        assert client.read(9) == b"got ping\n"
