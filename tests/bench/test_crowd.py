"""A count of no failures means something only if the crowd can see one."""

import contextlib
import socketserver
import threading
import time
from collections.abc import Iterator
from typing import Any

import pytest

from bench.crowd import Crowd, Json

OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + b"Content-Length: 3\r\n\r\nabc"


@contextlib.contextmanager
def canned(reply: bytes, close_after_s: float | None) -> Iterator[str]:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):
                while self.request.recv(4096):
                    self.request.sendall(reply)
                    if close_after_s is not None:
                        time.sleep(close_after_s)
                        return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def browse(reply: bytes, close_after_s: float | None, **options: Any) -> Json:
    """One user loads one page of two objects."""
    page = {"users": 1, "objects": "2,2", "pause": 0, "rtt": 0, "think": 60_000}
    run = {"ramp": 0, "warmup": 0, "duration": 0.4}
    with (
        canned(reply, close_after_s) as url,
        Crowd(url, **{**page, **run, **options}) as crowd,
    ):
        return crowd.result()


@pytest.mark.parametrize(
    ("reply", "close_after_s", "connections"),
    [
        (WHOLE, None, 1),
        (
            OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX: y\r\n\r\n",
            None,
            1,
        ),
        (OK + b"\r\nabc", 0, 2),
    ],
)
def test_whole_responses_pass(
    reply: bytes, close_after_s: float | None, connections: int
) -> None:
    result = browse(reply, close_after_s, path="/")
    assert (result["requests"], result["failures"]) == (2, 0)
    assert result["connections"] == connections


@pytest.mark.parametrize(
    ("reply", "close_after_s", "cause"),
    [
        (b"", 0, "unanswered"),
        (WHOLE[:-1], 0, "cut"),
        (WHOLE + b"d", None, "malformed"),
        (WHOLE, None, "wrong_length"),
        (b"HTTP/1.1 502 No\r\nContent-Length: 0\r\n\r\n", None, "bad_gateway"),
    ],
)
def test_faults_are_counted(
    reply: bytes, close_after_s: float | None, cause: str
) -> None:
    result = browse(reply, close_after_s)
    assert result["failures"] == result["failures_by_cause"][cause] == 2
    assert result["served_share"] == 0


@pytest.mark.parametrize(("safari_share", "failures"), [(0, 0), (1, 1)])
def test_only_chrome_survives_a_race(safari_share: int, failures: int) -> None:
    result = browse(
        WHOLE, 0.05, path="/", rtt=200, duration=1.5, safari_share=safari_share
    )
    assert (result["races"], result["failures"]) == (1, failures)
    assert result["requests"] == 2 - failures


def test_round_trips_are_charged_except_on_a_real_link() -> None:
    options = {"path": "/", "rtt": 200, "duration": 1}
    assert 595 < browse(WHOLE, None, **options)["page_ms"]["median"] < 795
    assert browse(WHOLE, None, **options, real_link=True)["page_ms"]["median"] < 200
