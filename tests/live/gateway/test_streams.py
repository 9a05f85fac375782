# SPDX-License-Identifier: Apache-2.0
"""Exchanges in which timing matters, or that need their child throughout."""

import random
import socket
import threading
import time

import pytest

from support import gateway
from support.client import SAFARI, request_bytes
from support.gateway import Gate, digest, publish_script, runs, slow_script, visit
from support.parallel import in_parallel
from support.process import wait_for

EXPECT = {**SAFARI, "Expect": "100-continue"}


def echo_megabytes(client, size=3_000_000):
    data = random.Random(2).randbytes(size)
    wire = client.encode(data)
    sender = threading.Thread(target=client.socket.sendall, args=[wire])
    sender.start()
    time.sleep(0.2)
    assert digest(client.read(len(data))) == digest(data)
    sender.join()


def test_100_continue_comes_before_the_body(site):
    client = site().connect()
    for body in (b"small", b"large" * 100_000):
        client.send(request_bytes("/post.php", EXPECT, body=body)[: -len(body)])
        assert client.read_head().status == 100
        client.send(body)
        assert client.read_response().body.decode() == digest(body)


def test_a_refusal_comes_in_place_of_100_continue(site):
    config = "<Location /post.php>\nRequire all denied\n</Location>"
    client = site(config=config, logs=["AH01630"]).visit()
    client.send(request_bytes("/post.php", EXPECT, body=b"body")[:-4])
    assert client.read_response().status == 403


def test_a_refusal_reaches_a_client_that_is_still_sending(site):
    client = site(config="LimitRequestBody 1000", logs=["AH01588"]).visit()
    client.send(request_bytes("/echo", body=b"x" * 5_000_000))
    assert client.read_response().status == 413


@pytest.mark.parametrize("size", [50, 5000, 300_000])
def test_a_chunked_body_streams_in_and_out(site, size):
    client = site().connect()
    headers = {**SAFARI, "Transfer-Encoding": "chunked"}
    parts = [random.Random(n).randbytes(size // 5) for n in range(5)]
    client.send(request_bytes("/echo", headers, method="POST"))
    for part in [*parts, b""]:
        time.sleep(0.05)
        client.send(b"%x\r\n%s\r\n" % (len(part), part))
        client.absorb(0)
    assert digest(client.read_response().body) == digest(b"".join(parts))
    assert client.request().status == 200


def test_a_large_body_is_echoed_while_it_comes(site):
    client = site().connect(slow_reader=True)
    body = random.Random(1).randbytes(5_000_000)
    wire = client.encode(request_bytes("/echo", body=body))
    _, response = in_parallel(
        lambda act: act(), [lambda: client.socket.sendall(wire), client.read_response]
    )
    assert digest(response.body) == digest(body)


@pytest.mark.parametrize("size", [5, 300_000])
def test_flushed_output_arrives_at_once(site, size):
    server = site()
    code = f'echo str_repeat("x", {size}); flush(); await_gate($id); echo "last";'
    publish_script(server, "flush.php", f'header("Content-Length: {size + 4}"); {code}')
    with Gate(server) as gate:
        client, _ = gateway.begin_download(server, f"/flush.php?{gate.id}")
        time.sleep(0.2)
        assert client.read(size) == b"x" * size
    assert client.read(4) == b"last"


def test_a_script_may_answer_and_then_work_on(site):
    """The next request of its connection waits for it, as on stock."""
    server = site()
    code = """
        header("Content-Length: 2");
        echo "ok"; flush(); await_gate($id); note("first");
    """
    publish_script(server, "early.php", code)
    client = server.connect()
    with Gate(server) as gate:
        assert client.request(f"/early.php?{gate.id}").body == b"ok"
        client.send(request_bytes("/post.php?second"))
        time.sleep(0.3)
    assert client.read_response().status == 200
    assert list(runs(server).elements()) == ["first", "second"]


@pytest.mark.parametrize("how", ["close", "reset"])
def test_a_script_sees_its_client_leave(site, how):
    server = site()
    code = """
        ignore_user_abort(true);
        while (!connection_aborted()) { echo "tick"; flush(); usleep(20000); }
        note("left");
    """
    publish_script(server, "events.php", code)
    client = server.visit()
    client.send(request_bytes("/events.php"))
    client.read_head()
    getattr(client, how)()
    wait_for(lambda: runs(server)["left"], "the script to notice", 10)
    assert gateway.entry(server, "/events.php").aborted


def test_a_client_that_half_closes_still_gets_its_answer(site):
    server = site(workers=1)
    content = gateway.publish_random(server, "file")
    client = server.connect(slow_reader=True)
    client.send(request_bytes("/nap.php?300") + request_bytes("/file"))
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read_response().body == b"done"
    head = client.read_head()
    visit(server)
    assert digest(client.read_body(head)) == digest(content)


def test_a_post_runs_once_though_its_client_left_while_it_waited(site):
    server = site(workers=1)
    with slow_script(server, server.connect()), server.new_client() as client:
        client.send(request_bytes("/post.php?beacon", body=b"form"))
        client.absorb(0.2)
        client.close()
        time.sleep(0.3)
    gateway.entry(server, "/post.php?beacon")
    assert runs(server)["beacon"] == 1


@pytest.mark.parametrize("tunnel", ["proxy_http", "proxy_wstunnel"])
def test_a_websocket(site, backend_url, tunnel):
    url = backend_url.replace("http", "ws") if "ws" in tunnel else backend_url
    config = f"ProxyPass /backend/ {url}/ upgrade=websocket"
    server = site(modules=["proxy", tunnel], config=config, keepalive_timeout=2)
    client = server.visit()
    upgrade = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket"}
    # mod_proxy_wstunnel overlooks what comes along with the request.
    early, late = (b"", b"early") if "ws" in tunnel else (b"early", b"")
    client.send(request_bytes("/backend/websocket", upgrade) + early)
    assert client.read_head().status == 101
    client.send(late)
    assert client.read(5) == b"early"
    time.sleep(2.5)
    visit(server)
    # mod_proxy_wstunnel blocks as it writes, and so can deadlock with an echo.
    echo_megabytes(client, 50_000 if "ws" in tunnel else 3_000_000)
    client.close()
    gateway.entry(server, "/backend/websocket")


def test_a_connect_tunnel(site, backend_url):
    target = backend_url.removeprefix("http://")
    config = f"""
        <VirtualHost ${{ADDRESS}}:*>
            ServerName localhost
            ProxyRequests On
            AllowCONNECT {target.partition(":")[2]}
            <IfModule ssl_module>
                SSLEngine on
                SSLCertificateFile cert.pem
                SSLCertificateKeyFile key.pem
            </IfModule>
        </VirtualHost>
    """
    server = site(modules=["proxy", "proxy_connect"], config=config)
    client = server.connect()
    client.send(request_bytes(target, {"Host": target}, method="CONNECT"))
    assert client.read_head().status == 200
    client.send(request_bytes("/websocket"))
    assert client.read_head().status == 101
    visit(server)
    echo_megabytes(client)
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read_to_end() == b""


def test_a_cgi_script_streams_both_ways(site):
    config = "Options +ExecCGI\nAddHandler cgi-script .cgi\nScriptSock cgid.sock"
    server = site(modules=["cgid"], config=config)
    script = "#!/bin/sh\nprintf 'Content-Type: text/plain\\n\\n'; sleep 0.2; exec cat"
    server.publish("cat.cgi", script, 0o755)

    def echo(n):
        body = random.Random(n).randbytes(30_000)
        client = server.connect()
        return [client.request("/cat.cgi", body=body).body == body for _ in range(2)]

    assert in_parallel(echo, range(6)) == [[True, True]] * 6


@pytest.mark.parametrize(("workers", "count"), [(8, 5), (3, 3)])
def test_chunked_requests_that_wait_for_output_get_the_pool(site, workers, count):
    """The smaller pool has no reserve."""
    server = site(workers=workers)
    headers = {**SAFARI, "Transfer-Encoding": "chunked"}
    chunk = b"4e20\r\n%s\r\n" % bytes(20_000)
    clients = [server.connect() for _ in range(count)]
    for client in clients:
        client.send(request_bytes("/echo", headers, method="POST") + chunk)
        assert client.read_head().status == 200
    if count == workers:
        clients[0].send(b"0\r\n\r\n")
    visit(server)
