# SPDX-License-Identifier: Apache-2.0
"""A client past a limit gets a GOAWAY, and costs only itself."""

import contextlib
import struct
import time

import pytest

from support import gateway
from support.gateway import Gate
from support.http2 import (
    END_HEADERS,
    END_STREAM,
    WINDOW_MAX,
    Error,
    Frame,
    Http2Client,
    frame,
    request_fields,
)
from support.process import wait_for

CANCEL = struct.pack("!I", Error.CANCEL)


def opened(client, path="/post.php?flood", method="GET", end=True):
    stream = client.new_stream()
    return stream.id, client.headers(stream, request_fields(path, method), end=end)


def rapid_resets(client):
    for _ in range(600):
        stream, headers = opened(client)
        yield headers + frame(Frame.RST_STREAM, 0, stream, CANCEL)


def provoked_resets(client):
    """The server has to reset a stream whose window overflows."""
    for _ in range(600):
        stream, headers = opened(client)
        yield headers + frame(Frame.WINDOW_UPDATE, 0, stream, b"\x7f\xff\xff\xff")


def continuations(payload, count):
    def flood(client):
        yield frame(Frame.HEADERS, 0, client.new_stream().id, b"\x82\x87\x84")
        yield frame(Frame.CONTINUATION, 0, 1, payload) * count

    return flood


def compressed_fields(client):
    """Each byte after the first field stands for 4 kB."""
    block = b"\x82\x87\x84\x01\x01a\x40\x01x\x7f\xa1\x1e" + b"a" * 4000 + b"\xbe" * 9000
    yield frame(Frame.HEADERS, END_HEADERS, client.new_stream().id, block)


def unread_requests(client):
    """Each is 200 kB of fields and of trailers, and waits for its body."""
    for _ in range(100):
        stream = client.new_stream()
        fields = request_fields("/", "POST", [("x", "a" * 4000)] * 32)
        yield client.headers(stream, fields, end=False)
        yield client.headers(stream, [("x", "a" * 4000)] * 18)


def empty_data(client):
    stream, headers = opened(client, method="POST", end=False)
    yield headers + frame(Frame.DATA, 0, stream) * 2000


def control(*arguments):
    return lambda _: [frame(*arguments) * 2000]


FLOODS = {
    "rapid resets": rapid_resets,
    "provoked resets": provoked_resets,
    "empty continuations": continuations(b"", 2000),
    "long continuations": continuations(b"\x00\x01x\x7c" + b"a" * 124, 4000),
    "compressed fields": compressed_fields,
    "unread requests": unread_requests,
    "empty data": empty_data,
    "pings": control(Frame.PING, 0, 0, bytes(8)),
    "settings": control(Frame.SETTINGS),
    "priorities": control(Frame.PRIORITY, 0, 99, bytes(5)),
    "window updates": lambda _: [frame(Frame.WINDOW_UPDATE, 0, 1, b"\0\0\0\1") * 2000],
    "unknown frames": control(200),
}


def test_each_flood_ends_its_own_connection(site):
    server = site()
    bystander = Http2Client(server)
    errors = {}
    for name, flood in FLOODS.items():
        client = Http2Client(server)
        if name == "window updates":
            client.get("/index.html")
        with contextlib.suppress(ConnectionError):
            client.send(b"".join(flood(client)))
        client.read_to_end()
        errors[name] = [error for _, error in client.goaways]
        assert bystander.get("/nap.php?0") == b"done"
    assert errors == {name: [Error.ENHANCE_YOUR_CALM] for name in FLOODS}
    assert gateway.runs(server)["flood"] <= server.workers


def test_a_busy_client_is_past_no_limit(site):
    """It cancels one stream in four, and sends two control frames for each."""
    client = Http2Client(site())
    for _ in range(12):
        streams = [client.ask("/index.html") for _ in range(60)]
        for _ in range(20):
            client.cancel(client.open(request_fields("/", "POST"), end=False))
        client.send(frame(Frame.PING, payload=bytes(8)) * 160)
        assert set(client.bodies(streams)) == {b"hello\n"}
    assert not client.goaways


def test_a_stream_past_the_hundredth_is_not_run(site):
    server = site()
    client = Http2Client(server)
    client.ping()
    for _ in range(100):
        client.open(request_fields("/", "POST", {"content-length": "1"}), end=False)
    extra = client.ask("/post.php?extra")
    client.until(lambda: extra.is_over or client.goaways)
    assert not extra.status and not gateway.runs(server)


def test_a_head_that_is_too_long_to_keep_gets_431(site):
    client = Http2Client(site())
    stream = client.ask("/index.html", [(f"x{n}", "a" * 8000) for n in range(17)])
    assert client.finish(stream).status == 431
    assert client.get("/index.html") == b"hello\n"


def test_a_reset_stream_keeps_its_place_until_its_script_ends(site):
    server = site(workers=110)
    client = Http2Client(server)
    with Gate(server) as gate:
        streams = [client.ask(f"/wait.php?{gate.id}") for _ in range(100)]
        wait_for(lambda: gateway.runs(server)[gate.id] == 100, "the scripts", 60)
        for stream in streams:
            client.cancel(stream)
        late = client.ask("/post.php?late")
        client.ping()
        gateway.visit(server)
        assert not gateway.runs(server)["late"]
    assert client.finish(late).status == 200


def test_windows_that_never_open_hold_few_workers_for_long(site):
    server = site(workers=16)
    gateway.publish_random(server, "big")
    patient, greedy = Http2Client(server, window=0), Http2Client(server, window=0)
    download = patient.ask("/generate.php?big")
    for _ in range(7):
        greedy.ask("/generate.php?big")
    greedy.read_to_end()
    assert [error for _, error in greedy.goaways] == [Error.ENHANCE_YOUR_CALM]
    wait_for(lambda: len(gateway.entries(server)) == 7, "its scripts to end")
    patient.grant(download, gateway.DOWNLOAD_BYTES)
    assert patient.finish(download).is_whole


def test_a_paused_client_loses_only_what_keeps_half_the_pool_from_others(site):
    # A rule makes another request wait, whatever workers the queue leaves free.
    server = site(workers=14, config="AdaptiveKeepAliveQueue /wait.php max=1")
    content = gateway.publish_random(server, "big")
    client = Http2Client(server, window=1000)
    streams = [client.ask("/generate.php?big") for _ in range(8)]
    client.until(lambda: all(stream.body for stream in streams))
    time.sleep(5.5)
    client.ping()
    assert not client.goaways
    assert not any(stream.reset for stream in streams)
    other = Http2Client(server, source="127.0.1.1")
    with Gate(server) as gate:
        waiting = [other.ask(f"/wait.php?{gate.id}") for _ in range(2)]
        assert client.finish(streams[7]).reset == Error.CANCEL
    client.set_window(WINDOW_MAX)
    assert client.bodies(streams[:7]) == [content] * 7
    assert other.bodies(waiting) == [b"done"] * 2


def test_streams_that_await_their_turn_are_not_timed_out(site):
    server = site(config="Timeout 2")
    content = gateway.publish_random(server, "file", 200_000)
    client = Http2Client(server, connection_window=0)
    streams = [client.ask("/file", {"priority": "u=3"}) for _ in range(3)]
    for _ in range(30):
        time.sleep(0.1)
        client.grant(None, 10_000)
        client.ping()
    client.grant(None, 600_000)
    assert client.bodies(streams) == [content] * 3


def test_windows_may_be_updated_long_after_the_data_has_come(site):
    server = site()
    gateway.publish_random(server, "big")
    client = Http2Client(server, connection_window=gateway.DOWNLOAD_BYTES)
    client.get("/big")
    client.send(frame(Frame.WINDOW_UPDATE, 0, 0, struct.pack("!I", 512)) * 3900)
    assert client.get("/index.html") == b"hello\n"


def test_full_buffers_slow_uploads_down_and_lose_none(site):
    server = site(memory="32M", workers=2)
    client = Http2Client(server)
    size = 70_000
    fields = request_fields("/post.php", "POST", {"content-length": str(size)})
    left = {}

    def send_what_fits(stream, spared=0):
        part = min(stream.window, left[stream.id] - spared)
        if part > 0:
            left[stream.id] -= part
            client.write(stream, bytes(part), end=not left[stream.id])

    with Gate(server) as gate:
        for _ in range(2):
            client.ask(f"/wait.php?{gate.id}")
        for _ in range(90):
            client.ping()
            stream = client.open(fields, end=False)
            left[stream.id] = size
            send_what_fits(stream, spared=1)
    assert sum(left.values()) > 90 * size / 2
    streams = [client.streams[each] for each in left]
    while any(left.values()):
        client.until(lambda: any(left[each.id] and each.window > 0 for each in streams))
        for stream in streams:
            send_what_fits(stream)
    assert set(client.bodies(streams)) == {gateway.digest(bytes(size)).encode()}


def test_data_may_cross_the_shrinking_of_its_window(site):
    """Chromium acknowledges SETTINGS ahead of the DATA that it has queued."""
    server = site(memory="16M", workers=1)
    client = Http2Client(server)
    fields = request_fields("/post.php", "POST", {"content-length": "16000"})
    with Gate(server) as gate:
        client.ask(f"/wait.php?{gate.id}")
        stream = client.open(fields, end=False)
        while stream.window > 16000:
            filler = client.open(request_fields("/post.php", "POST"), end=False)
            client.write(filler, bytes(60_000))
            client.ping()
        client.send(frame(Frame.DATA, END_STREAM, stream.id, bytes(16000)))
    assert client.bodies([stream]) == [gateway.digest(bytes(16000)).encode()]


def test_a_client_that_overruns_the_buffers_is_refused_streams(site):
    server = site(memory="16M", workers=1)
    client = Http2Client(server)
    fields = [("x", "a" * 4000)] * 30
    with Gate(server) as gate:
        client.ask(f"/wait.php?{gate.id}")
        streams = [client.ask("/index.html", fields) for _ in range(90)]
        assert client.finish(streams[-1]).reset == Error.REFUSED_STREAM
    gateway.visit(server)


def test_a_body_may_pause_for_longer_than_mod_reqtimeout_allows(site):
    server = site(config="RequestReadTimeout body=1", modules=["reqtimeout"])
    client = Http2Client(server)
    # One is with a child during the pause, and the other is not.
    streams = [
        client.open(request_fields("/post.php", "POST", headers), end=False)
        for headers in ({}, {"content-length": "1"})
    ]
    time.sleep(1.5)
    for stream in streams:
        client.write(stream, b"a")
    assert set(client.bodies(streams)) == {gateway.digest(b"a").encode()}


@pytest.mark.parametrize("stall", ["window", "body", "head", "preface"])
def test_a_client_that_stalls_is_timed_out(site, stall):
    config = "Timeout 1\nRequestReadTimeout header=1\nOptions ExecCGI"
    config += "\nAddHandler cgi-script .cgi"
    server = site(config=config, modules=["reqtimeout", "cgi"], logs=["AH01225"])
    server.publish("read.cgi", "#!/bin/sh\ncat", 0o755)
    if stall == "preface":
        silent = server.connect(alpn="h2")
        silent.handshake()
        assert silent.read_to_end()
        return
    client = Http2Client(server, window=0)
    if stall == "window":
        assert client.finish(client.ask("/large")).reset == Error.CANCEL
        return
    if stall == "body":
        stream = client.open(
            request_fields("/read.cgi", "POST", {"content-length": "1"}), end=False
        )
        client.grant(stream, 1000)
        assert client.finish(stream).status == 408
        return
    client.send(frame(Frame.HEADERS, 0, 1, b"\x82"))
    client.read_to_end()
    assert client.goaways
