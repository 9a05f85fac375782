# SPDX-License-Identifier: Apache-2.0
"""A count of no failures means something only if the crowd can see one."""

import contextlib
import re
import socketserver
import ssl
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from bench.crowd import Crowd, Json, site
from bench.frontends import make_certificate
from support.httpd import Httpd
from support.process import seconds, wait_for

Visit = tuple[str, list[str]]

OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + b"Content-Length: 3\r\n\r\nabc"
AT_ONCE = {"users": 1, "rtt": 0, "think": 0, "ramp": 0, "warmup": 0, "duration": 60}


def canned(
    reply: bytes, close_after_s: float | None
) -> type[socketserver.BaseRequestHandler]:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):
                while self.request.recv(4096):
                    self.request.sendall(reply)
                    if close_after_s is not None:
                        time.sleep(close_after_s)
                        return

    return Handler


@contextlib.contextmanager
def serving(handler: type[socketserver.BaseRequestHandler]) -> Iterator[str]:
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def browse(reply: bytes, close_after_s: float | None, **options: Any) -> Json:
    """One user loads one page of two objects."""
    page = {**AT_ONCE, "objects": "2,2", "pause": 0, "pages": 1}
    with (
        serving(canned(reply, close_after_s)) as url,
        Crowd(url, **{**page, **options}) as crowd,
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
    result = browse(WHOLE, 0.05, path="/", rtt=1000, safari_share=safari_share)
    assert (result["races"], result["failures"]) == (1, failures)
    assert result["requests"] == 2 - failures


def test_round_trips_are_charged_except_on_a_real_link() -> None:
    options = {"path": "/", "rtt": 1000}
    assert 2995 < browse(WHOLE, None, **options)["page_ms"]["median"] < 3995
    assert browse(WHOLE, None, **options, real_link=True)["page_ms"]["median"] < 1000


def test_the_tls_handshake_takes_its_round_trip(tmp_path: Path) -> None:
    make_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    handshakes_s = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with context.wrap_socket(
                self.request, server_side=True, do_handshake_on_connect=False
            ) as client:
                handshakes_s.append(seconds(client.do_handshake))
                client.recv(4096)
                client.sendall(WHOLE)

    page = {**AT_ONCE, "objects": "1,1", "path": "/", "pages": 1, "rtt": 500}
    with serving(Handler) as url, Crowd(url.replace("http", "https"), **page) as crowd:
        assert crowd.result()["requests"] == 1
    assert handshakes_s[0] > 0.495


def visits(close_silent: bool = False, **options: Any) -> tuple[Json, list[Visit]]:
    """Run to the last page, and list each connection's address and paths."""
    seen: list[Visit] = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            paths: list[str] = []
            seen.append((self.client_address[0], paths))
            unwanted = close_silent and len(seen) == 2
            if request := self.request.recv(4096):
                paths.append(request.split()[1].decode())
                if not unwanted:
                    self.request.sendall(OK + b"Connection: close\r\n\r\nabc")

    page = {**AT_ONCE, "objects": "1,1", "path": "/"}
    with serving(Handler) as url, Crowd(url, **{**page, **options}) as crowd:
        result = crowd.result()
    return result, seen


@pytest.mark.parametrize(("think_ms", "safari"), [(0, 0), (500, 0), (500, 1)])
def test_a_silent_connection_serves_the_next_page(think_ms: int, safari: int) -> None:
    result, _ = visits(pages=3, silent_share=1, think=think_ms, safari_share=safari)
    # The first page's, and one left by each page.
    assert (result["requests"], result["connections"]) == (3, 4)


def test_a_request_on_a_closed_silent_connection_is_resent() -> None:
    result, seen = visits(close_silent=True, pages=2, silent_share=1, think=1000)
    assert (result["requests"], result["races"], result["failures"]) == (2, 1, 0)
    assert [paths for _, paths in seen[:3]] == [["/"]] * 3


def test_each_user_has_an_address() -> None:
    _, seen = visits(users=3, pages=2, source="127.1.0.254", addresses=3)
    addresses = sorted(address for address, _ in seen)
    assert addresses == sorted(["127.1.0.254", "127.1.0.255", "127.1.1.0"] * 2)


def test_a_flood_can_be_new_each_time() -> None:
    _, seen = visits(users=2, pages=3, source="127.1.0.1", addresses=100, path="/*/x")
    assert len({address for address, _ in seen}) == 6
    assert len({path for _, (path,) in seen if re.fullmatch(r"/\d+/x", path)}) == 6


def test_a_page_opens_all_its_connections_at_once() -> None:
    options = {"objects": "7,7", "connections": 6, "pause": "uniform:0,1000"}
    assert browse(WHOLE, None, path="/", **options)["connections"] == 6


@pytest.mark.parametrize(("timeout_s", "early"), [(60, 1), (1, 0)])
def test_a_race_is_early_unless_the_timeout_was_near(
    timeout_s: int, early: int
) -> None:
    reply = OK + b"Keep-Alive: timeout=%d\r\n" % timeout_s + WHOLE.removeprefix(OK)
    result = browse(reply, 0.05, path="/", rtt=1000)
    assert (result["races"], result["early_races"]) == (1, early)


def test_a_request_is_given_up() -> None:
    result = browse(WHOLE[:-1], None, patience=100)
    assert result["failures"] == result["failures_by_cause"]["given_up"] == 2


def test_a_trickled_post_sends_its_head_first() -> None:
    received = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            received.append(self.request.recv(4096))

    load = {**AT_ONCE, "script_share": 1, "trickle": 60_000, "duration": 2}
    with serving(Handler) as url, Crowd(url, **load) as crowd:
        result = crowd.result()
    assert (result["unfinished_pages"], result["receiving"]) == (1, 0)
    assert received[0].endswith(b"Content-Length: 12\r\n\r\n")


def test_a_share_of_the_pages_is_slow() -> None:
    _, seen = visits(pages=200, slow_path="/slow", slow_share=0.25)
    assert 35 <= sum(paths == ["/slow"] for _, paths in seen) <= 65


def test_kinds_of_client_are_counted_apart() -> None:
    result, _ = visits(users=4, pages=2, safari_share=0.25, script_share=0.25)
    pages = {agent: each["pages"] for agent, each in result["pages_by_agent"].items()}
    assert pages == {"chrome": 4, "safari": 2, "script": 2}


def test_the_longest_page_may_be_unfinished() -> None:
    result = browse(WHOLE[:-1], None, duration=2)
    assert (result["pages"], result["receiving"]) == (0, 1)
    assert result["longest_page_ms"] > 0


@pytest.mark.parametrize("protocol", ["HTTP/1.1", "HTTP/2.0"])
def test_a_real_server_sees_the_protocol_the_host_and_the_cdn(protocol):
    config = """
        Protocols h2 http/1.1
        GlobalLog seen.log "%H %{SSL_TLS_SNI}x %{Host}i %a %{X-Forwarded-For}i %>s"
    """
    load = {**AT_ONCE, "pages": 1, "objects": "3,3", "source": "127.1.0.1", "cdn": 1}
    load |= {"page_path": "a.test/missing", "http2": protocol == "HTTP/2.0"}
    with (
        site() as root,
        Httpd(
            mpm="event",
            host="stock",
            modules=["http2"],
            config=config,
            document_root=root,
        ) as server,
        Crowd(server.url(tls=True), **load) as crowd,
    ):
        result = crowd.result()
        log = server.dir / "seen.log"
        wait_for(lambda: log.read_text().count("\n") == 3, "the log")
        seen = sorted(log.read_text().splitlines())
    visit = f"{protocol} a.test a.test 127.250.0.1 127.1.0.1"
    assert seen == [f"{visit} 200", f"{visit} 200", f"{visit} 404"]
    assert result["requests"] == 2
    assert result["failures"] == result["failures_by_cause"]["bad_status"] == 1
