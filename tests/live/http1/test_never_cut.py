# SPDX-License-Identifier: Apache-2.0
"""With a timeout of 100 ms, only a connection that is idle is ever closed."""

import random
import time

import pytest

from support.client import CHROME, request_bytes
from support.parallel import in_parallel
from support.servers import WITH_APPLICATION

TIMEOUT_S = 0.1
STALL_S = 0.4
FIXED = {"AKA_POLICY": "knee start=100ms window=100000"}
LARGE = random.Random(1).randbytes(2_000_000)
GET = request_bytes()

WEBSOCKET = {
    **CHROME,
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Version": "13",
}


def send_slowly(client, *pieces):
    for piece in pieces[:-1]:
        client.send(piece)
        time.sleep(STALL_S)
    client.send(pieces[-1])


def late_first_request(client):
    send_slowly(client, b"", GET)
    assert client.read_response().body == b"hello\n"


def slow_head(client):
    send_slowly(client, GET[:2], GET[2:30], GET[30:-1], GET[-1:])
    assert client.read_response().body == b"hello\n"


def half_a_pipelined_request(client):
    send_slowly(client, GET + GET[:20], GET[20:])
    assert [client.read_response().body for _ in range(2)] == [b"hello\n"] * 2


def slow_upload(client):
    post = request_bytes("/upload", body=b"abcdef")
    send_slowly(client, post[:-6], post[-6:-3], post[-3:])
    assert client.read_response().body == b"6"


def slow_chunked_upload(client):
    head = request_bytes(
        "/upload", {**CHROME, "Transfer-Encoding": "chunked"}, method="POST"
    )
    send_slowly(client, head + b"3\r\nabc\r\n", b"2\r\nde\r\n", b"0\r\n\r\n")
    assert client.read_response().body == b"5"


def upload_after_continue(client):
    post = request_bytes("/upload", {**CHROME, "Expect": "100-continue"}, body=b"abc")
    client.send(post[:-3])
    assert client.read_head().status == 100
    send_slowly(client, b"", b"abc")
    assert client.read_response().body == b"3"


def streamed_response(client):
    assert client.request("/stream").body == b"onetwothree"


def slow_download(client):
    client.send(request_bytes("/large"))
    time.sleep(STALL_S)
    assert client.read_response().body == LARGE


def pipeline(client):
    client.send(GET + request_bytes("/stream") + GET)
    bodies = [client.read_response().body for _ in range(3)]
    assert bodies == [b"hello\n", b"onetwothree", b"hello\n"]


def request_during_a_response(client):
    client.send(request_bytes("/stream"))
    head = client.read_head()
    client.send(GET)
    assert client.read_body(head) == b"onetwothree"
    assert client.read_response().body == b"hello\n"


def websocket(client):
    client.send(request_bytes("/socket", WEBSOCKET))
    assert client.read_head().status == 101
    for _ in range(2):
        send_slowly(client, b"", b"\x81\x84\0\0\0\0ping")
        assert client.read(6) == b"\x81\x04pong"


CASES = {
    late_first_request,
    slow_head,
    slow_upload,
    slow_chunked_upload,
    upload_after_continue,
    streamed_response,
    slow_download,
    pipeline,
    half_a_pipelined_request,
    request_during_a_response,
    websocket,
}
#: What these servers cannot do without the shim either.
BEYOND = {
    "python": {slow_chunked_upload},
    "cpp-httplib": {websocket, pipeline, half_a_pipelined_request},
}


@pytest.mark.parametrize("name", WITH_APPLICATION)
def test_only_idle_connections_are_closed(start, connect, name):
    server = start(name, keepalive_timeout=60, env=FIXED)
    (server.docroot / "large").write_bytes(LARGE)
    cases = CASES - BEYOND.get(name, set())

    def play(case):
        client = connect(server, slow_reader=True)
        case(client)
        if case is not websocket:
            # This shows that the shim had followed the connection all along.
            assert client.wait_closed() >= TIMEOUT_S

    in_parallel(play, cases)
    state = server.state()
    assert state["closed_early_total"] == len(cases - {websocket})
    assert state["left_alone_total"] == len(cases & {websocket})


@pytest.mark.parametrize("name", WITH_APPLICATION)
def test_a_post_that_races_the_close_arrives_whole_or_not_at_all(start, connect, name):
    server = start(name, keepalive_timeout=60, env=FIXED)
    post = request_bytes("/upload", body=bytes(2000))

    def race(pause_s):
        with connect(server) as client:
            client.request()
            time.sleep(pause_s)
            try:
                client.send(post[:-1000])
                time.sleep(0.02)
                client.send(post[-1000:])
                assert client.read_response().body == b"2000"
            except ConnectionError:
                return False
            return True

    # Most come within 3 ms of the close. The ends make sure of both outcomes.
    pauses_s = [0, 0, *(TIMEOUT_S + step / 20000 for step in range(-60, 60)), 1]
    answered = in_parallel(
        lambda lane: sum(map(race, pauses_s[lane::12])),
        range(12),
    )
    assert 0 < sum(answered) < len(pauses_s)
    assert server.uploads() == [2000] * sum(answered)
