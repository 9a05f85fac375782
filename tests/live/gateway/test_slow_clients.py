# SPDX-License-Identifier: Apache-2.0
"""Unfinished requests, slow readers and closing connections hold no worker."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import gateway
from support.client import SAFARI, request_bytes
from support.gateway import (
    BUFFERED_BYTES,
    CLOSE,
    DOWNLOAD_BYTES,
    begin_download,
    digest,
    publish_random,
    runs,
    visit,
)
from support.parallel import in_parallel
from support.process import wait_for

DEBIAN_LIMITS = "RequestReadTimeout header=20-40,minrate=500 body=10,minrate=500"


def sixteen_visitors(server):
    in_parallel(lambda n: visit(server, source=f"127.0.2.{n + 1}"), range(16))


def test_two_dozen_half_heads_keep_nobody_out_and_get_their_408(site):
    server = site(workers=16, modules=["reqtimeout"], config=DEBIAN_LIMITS)
    started = time.monotonic()
    stalled = [server.connect() for _ in range(24)]
    for client in stalled:
        client.send(request_bytes()[:40])
    sixteen_visitors(server)
    assert time.monotonic() - started < 20, "the visitors had to wait for the 408s"
    for client in stalled:
        client.socket.settimeout(30)
        assert client.read_response().status == 408
        assert 19.5 < time.monotonic() - started < 35
    server.stop()
    assert [entry.status for entry in gateway.entries(server)].count(408) == 24


def test_unfinished_small_bodies_hold_no_worker(site):
    server = site(workers=2)
    body = b"0123456789" * 3000
    uploads = {f"form{n}": server.connect() for n in range(12)}
    for form, client in uploads.items():
        client.send(request_bytes(f"/post.php?{form}", body=body)[:-100])
    visit(server)
    assert not runs(server)
    for client in uploads.values():
        client.send(body[-100:])
        assert client.read_response().body.decode() == digest(body)
    assert runs(server) == dict.fromkeys(uploads, 1)


def test_unfinished_chunked_bodies_leave_workers_for_others(site):
    server = site()
    headers = {**SAFARI, "Transfer-Encoding": "chunked"}
    uploads = [server.connect() for _ in range(12)]
    for client in uploads:
        client.send(request_bytes("/post.php", headers, method="POST") + b"4\r\nab")
    visit(server)
    for client in uploads:
        client.send(b"cd\r\n0\r\n\r\n")
    for client in uploads:
        assert client.read_response().body.decode() == digest(b"abcd")


def test_half_a_pipelined_request_holds_no_worker(site):
    server = site(workers=1)
    client, data = server.connect(), request_bytes()
    client.send(data + data[:30])
    assert client.read_response().status == 200
    visit(server)
    client.send(data[30:])
    assert client.read_response().status == 200


def test_silent_connections_and_half_handshakes_hold_no_worker(site, setup):
    server = site(workers=1, config="AcceptFilter http none\nAcceptFilter https none")
    silent, halfway = server.connect(), server.connect()
    if setup.tls:
        halfway.socket.sendall(halfway.advance_handshake())
    visit(server)
    assert [silent.request().status, halfway.request().status] == [200, 200]


@pytest.mark.parametrize("setup", [gateway.TLS])
def test_a_stalled_handshake_is_timed_by_mod_reqtimeout(site):
    server = site(modules=["reqtimeout"], config="RequestReadTimeout handshake=1")
    client = server.connect()
    client.socket.sendall(client.advance_handshake()[:50])
    visit(server)
    client.socket.recv(4096)
    assert 0.9 < client.since_send_s() < 10


def test_idle_time_counts_for_keep_alive_timeout_alone(site):
    limits = "RequestReadTimeout header=1 body=1\nTimeout 1"
    server = site(modules=["reqtimeout"], config=limits, keepalive_timeout=4, maximum=4)
    client = server.visit()
    time.sleep(1.5)
    assert client.request().headers["keep-alive"] == "timeout=4"
    assert 3.9 < client.wait_closed() < 12
    assert client.saw_close_notify == server.tls


def test_the_wait_for_a_worker_is_not_the_client_s_fault(site):
    limits = "RequestReadTimeout header=1 body=1"
    server = site(workers=1, modules=["reqtimeout"], config=limits, keepalive_timeout=3)
    client = server.visit()
    with gateway.slow_script(server, server.connect()):
        client.send(request_bytes("/echo", body=b"form"))
        time.sleep(3.5)
    assert client.read_response().body == b"form"


def test_two_dozen_slow_downloads_keep_nobody_out_and_arrive_whole(site):
    server = site(workers=16)
    content = publish_random(server, "file")

    def download(_):
        client, _ = begin_download(server, "/file")
        begun.append(client)
        parts = []
        while not visitors.done() and len(parts) < 200:
            parts.append(client.read(8000))
            time.sleep(0.1)
        assert visitors.done(), "the visitors had to wait for the downloads"
        parts.append(client.read(DOWNLOAD_BYTES - 8000 * len(parts)))
        return digest(b"".join(parts))

    def visit_meanwhile():
        wait_for(lambda: len(begun) == 24, "every download to begin", 15)
        time.sleep(1)
        sixteen_visitors(server)

    begun = []
    with ThreadPoolExecutor(1) as pool:
        visitors = pool.submit(visit_meanwhile)
        assert in_parallel(download, range(24)) == [digest(content)] * 24
        visitors.result()


def test_hundreds_of_downloads_all_make_progress_on_eight_workers(site):
    server = site(workers=8)
    content = publish_random(server, "file", 600_000)
    clients = [begin_download(server, "/file")[0] for _ in range(200)]
    for at in range(0, len(content), 200_000):
        part = digest(content[at : at + 200_000])
        assert {digest(client.read(200_000)) for client in clients} == {part}
        visit(server)


@pytest.mark.parametrize("headers", [SAFARI, CLOSE], ids=["kept", "closed"])
def test_a_response_that_fits_the_buffer_frees_its_worker(site, headers):
    server = site(workers=1)
    content = publish_random(server, "page", BUFFERED_BYTES)
    readers = [begin_download(server, "/generate.php?page", headers) for _ in range(3)]
    visit(server)
    for client, head in readers:
        assert digest(client.read_body(head)) == digest(content)


def test_a_larger_response_is_not_gathered_in_memory(site):
    server = site()
    code = """
        header("Content-Length: 100000000");
        for ($i = 0; $i < 1000; $i++) echo str_repeat(chr($i % 256), 100000);
        note("sent");
    """
    gateway.publish_script(server, "endless.php", code)
    client, _ = begin_download(server, "/endless.php")
    time.sleep(1)
    assert not runs(server)
    for n in range(20):
        assert digest(client.read(100_000)) == digest(bytes([n]) * 100_000)


def test_a_client_that_does_not_close_its_end_holds_no_worker(site):
    """Stock lingers for as long as bytes keep coming, up to 30 s."""
    server = site(workers=1)
    client = server.connect()
    assert client.request(headers=CLOSE).announces_close
    client.wait_closed()
    assert client.saw_close_notify == server.tls
    with ThreadPoolExecutor(1) as pool:
        visitor = pool.submit(visit, server)
        while not visitor.done():
            client.socket.sendall(b"x")
            time.sleep(0.1)
        visitor.result()


@pytest.mark.parametrize("path", ["/file", "/generate.php?file"])
@pytest.mark.parametrize("size", [BUFFERED_BYTES, DOWNLOAD_BYTES])
def test_a_request_sent_after_the_last_does_not_cut_its_response(site, path, size):
    """Unread input turns a careless close into a reset."""
    server = site(workers=1)
    content = publish_random(server, "file", size)
    client, head = begin_download(server, path, CLOSE)
    time.sleep(0.2)
    client.send(request_bytes())
    time.sleep(0.2)
    assert digest(client.read_body(head)) == digest(content)
    client.wait_closed()


def test_a_client_that_never_reads_is_dropped_at_the_timeout(site):
    server = site(workers=1, config="Timeout 2")
    content = publish_random(server, "file")
    publish_random(server, "page", BUFFERED_BYTES)
    paths = ["/file", "/generate.php?page", "/generate.php?file"]
    clients = [begin_download(server, path)[0] for path in paths]
    time.sleep(3)
    visit(server)
    received = [client.read_to_end() for client in clients]
    assert all(len(part) < BUFFERED_BYTES for part in received)
    assert content.startswith(received[0])


def test_a_download_may_outlast_both_timeouts(site):
    server = site(workers=1, config="Timeout 3", keepalive_timeout=2)
    content = publish_random(server, "file")
    client, _ = begin_download(server, "/file")
    visit(server)
    parts = []
    for _ in range(20):
        time.sleep(0.2)
        parts.append(client.read(DOWNLOAD_BYTES // 20))
    assert digest(b"".join(parts)) == digest(content)
    assert client.request().status == 200


@pytest.mark.parametrize("setup", [gateway.TLS])
@pytest.mark.parametrize(("rate", "status"), [(500, 200), (100_000, 408)])
def test_each_byte_of_an_unfinished_record_earns_time(site, rate, status):
    limits = f"RequestReadTimeout body=2,minrate={rate}"
    server = site(modules=["reqtimeout"], config=limits, logs=["AH01410"])
    client, body = server.visit(), b"x" * 16_000
    headers = {**SAFARI, "Transfer-Encoding": "chunked"}
    client.send(request_bytes("/echo", headers, method="POST"))
    wire = client.encode(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))
    # After a 408 the server reads on for only two seconds.
    with contextlib.suppress(ConnectionError):
        for at in range(0, len(wire), 2000):
            time.sleep(0.4)
            client.socket.sendall(wire[at : at + 2000])
    response = client.read_response()
    assert (response.status, response.body == body) == (status, status == 200)
