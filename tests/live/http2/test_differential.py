# SPDX-License-Identifier: Apache-2.0
"""Responses, a script's environment and the log are as on event with mod_http2.

mod_php cannot run on event, so the scripts here are CGI.
"""

import random
import re
import socket
import threading
from dataclasses import dataclass

import pytest

from support import gateway, http2
from support.certificates import TLS_1_3, client_context, self_signed
from support.differential import assert_same
from support.http2 import Error, Http2Client, request_fields
from support.process import wait_for
from support.setups import Setup

MODULES = ["alias", "cgi", "deflate", "env", "filter", "headers", "rewrite"]
LOG = (
    r"%a %v %V %H %m %>s \"%r\" %{Host}i %{HTTP2}e %{H2_STREAM_ID}e"
    r" %{SSL_PROTOCOL}x %{sum}^ti"
)
CONFIG = f"""
{http2.PROTOCOLS}
GlobalLog twin.log "{LOG}"
FileETag None
Options ExecCGI FollowSymLinks
AddHandler cgi-script .cgi
AddOutputFilterByType DEFLATE text/css
AddType text/css .css
SSLOptions +StdEnvVars
Header always set X-Protocol "expr=%{{HTTP2}} %{{SERVER_PROTOCOL}} %{{HTTPS}}"
Redirect /moved /index.html
Redirect gone /gone
ErrorDocument 410 /env.cgi
<IfModule http2_module>
    H2Push Off
</IfModule>
<Location /denied>
    Require all denied
</Location>
<Location /http2-only>
    Require expr "%{{HTTP2}} == 'on'"
</Location>
<Location /limited.cgi>
    LimitRequestBody 1000
</Location>
"""
LIMITS = "LimitRequestLine 500\nLimitRequestFields 20\nLimitRequestFieldSize 300"

ENVIRONMENT = (
    "sum=$(sha1sum); printf 'Content-Type: text/plain\\n\\n%s\\n' \"$sum\"; env"
)
SCRIPTS = {
    "env.cgi": ENVIRONMENT,
    "limited.cgi": ENVIRONMENT,
    "status.cgi": 'printf "Status: $QUERY_STRING\\nContent-Type: text/plain\\n\\nbody"',
    "cookies.cgi": "printf 'Set-Cookie: a=1\\nSet-Cookie: b=2\\nConnection: close\\n"
    "Vary: A\\nVary: A,B\\nContent-Type: text/plain\\n\\n'",
    "pieces.cgi": "printf 'Content-Type: text/plain\\n\\n'; seq 50000; echo end",
    "nph-raw.cgi": "printf 'HTTP/1.1 202 Yes\\r\\nX-A: b\\r\\n\\r\\nraw'",
    "broken.cgi": "echo no head",
}
#: These name the process, the port, the directory or the TLS session.
VARIES = re.compile(
    rb"(?m)^(REMOTE_PORT|SERVER_PORT|H2_STREAM_TAG|SSL_SESSION_ID|SSL_SERVER_\w+)=.*"
)
#: mod_http2 reports some refusals as errors within an error.
SECOND_ERROR = re.compile(rb"<p>Additionally, .*\n.*</p>\n")
BODY = random.Random(2).randbytes(300_000)


@dataclass(frozen=True)
class Case:
    fields: list
    #: What the response must be, so that two wrong ones cannot agree.
    expected: int | Error
    body: tuple = ()
    trailers: tuple = ()
    awaits_continue: bool = False


def get(path, expected, *headers, method="GET"):
    return Case(request_fields(path, method, headers), expected)


def post(path, expected, body, *headers, **options):
    return Case(request_fields(path, "POST", headers), expected, body, **options)


def length(size):
    return "content-length", str(size)


def pseudo(expected, *headers, **values):
    fields = dict(request_fields("/env.cgi")) | {f":{k}": v for k, v in values.items()}
    return Case([*(f for f in fields.items() if f[1] is not None), *headers], expected)


EXPECT = "expect", "100-continue"
SUM = (("sum", "1"), ("sum", "2"), ("authorization", "x"))

ORDINARY = {
    "file": get("/index.html", 200),
    "large file": get("/large", 200),
    "empty file": get("/empty", 200),
    "head": get("/large", 200, method="HEAD"),
    "missing": get("/missing", 404),
    "denied": get("/denied", 403),
    "rule on the protocol": get("/http2-only", 200),
    "redirect": get("/moved", 302),
    "error document": get("/gone", 410),
    "range": get("/large", 206, ("range", "bytes=100000-250000")),
    "ranges": get("/large", 206, ("range", "bytes=0-9,100000-200000,-70000")),
    "bad range": get("/large", 416, ("range", "bytes=999999-")),
    "unchanged": get("/large", 304, ("if-none-match", "*")),
    "compressed": get("/style.css", 200, ("accept-encoding", "gzip")),
    "environment": get("/env.cgi/a%20b?c=d", 200, ("x-one", "1"), ("te", "trailers")),
    "cookies": get("/env.cgi", 200, ("cookie", "a=1"), ("x", "y"), ("cookie", "b=2")),
    "repeated": get("/env.cgi", 200, ("x-a", "1"), ("x-a", "2"), ("x-b", "")),
    "spaces": get("/env.cgi", 200, ("x-a", " 1\t")),
    "no content": get("/status.cgi?204", 204),
    "odd status": get("/status.cgi?299", 299),
    "set cookies": get("/cookies.cgi", 200),
    "long output": get("/pieces.cgi", 200),
    "nph": get("/nph-raw.cgi", 202),
    "broken script": get("/broken.cgi", 500),
    "unknown method": get("/index.html", 501, method="BREW"),
    "form": post("/env.cgi", 200, (b"a=1",), length(3)),
    "empty form": post("/env.cgi", 200, (), ("content-type", "text/plain")),
    "upload": post("/env.cgi", 200, (BODY,), length(len(BODY))),
    "no length": post("/env.cgi", 200, (b"a", b"0\r\n\r\nGET /", BODY)),
    "trailers": post("/env.cgi", 200, (b"abc",), trailers=SUM),
    "continue": post("/env.cgi", 200, (b"abc",), EXPECT, awaits_continue=True),
    "no continue": post("/denied", 403, (b"abc",), EXPECT, awaits_continue=True),
    "other expectation": get("/env.cgi", 417, ("expect", "more")),
    "too large": post("/limited.cgi", 413, (BODY,), length(len(BODY))),
    "grows too large": post("/limited.cgi", 413, (BODY,)),
}
MALFORMED = {
    "host for authority": pseudo(200, ("host", "localhost"), authority=None),
    "host and authority": pseudo(200, ("host", "elsewhere")),
    "no host": pseudo(Error.PROTOCOL, authority=None),
    "bad host": pseudo(400, authority="a..b"),
    "user in host": pseudo(400, authority="me@localhost"),
    "plain scheme": pseudo(200, scheme="http"),
    "other scheme": pseudo(400, scheme="ftp"),
    "no scheme": pseudo(Error.PROTOCOL, scheme=None),
    "no path": pseudo(Error.PROTOCOL, path=None),
    "relative path": pseudo(Error.PROTOCOL, path="env.cgi"),
    "whole url": pseudo(Error.PROTOCOL, path="https://localhost/env.cgi"),
    "path joins host": pseudo(400, scheme="ftp", path=".example/"),
    "asterisk": pseudo(200, method="OPTIONS", path="*"),
    "space in path": pseudo(Error.PROTOCOL, path="/a HTTP/1.1"),
    "space in method": pseudo(Error.PROTOCOL, method="GET /denied"),
    "fragment": pseudo(400, path="/index.html#a"),
    "above the root": pseudo(400, path="/../index.html"),
    "escaped nul": pseudo(404, path="/a%00"),
    "connect": pseudo(405, method="CONNECT", authority="a:1", scheme=None, path=None),
    "websocket": pseudo(Error.PROTOCOL, method="CONNECT", protocol="websocket"),
    "unknown pseudo": pseudo(Error.PROTOCOL, other="1"),
    "line break": get("/env.cgi", Error.PROTOCOL, ("x", "a\r\nhost: b")),
    "nul": get("/env.cgi", Error.PROTOCOL, ("x", "a\0b")),
    "colon in name": get("/env.cgi", Error.PROTOCOL, ("x:y", "a")),
    "upper case": get("/env.cgi", Error.PROTOCOL, ("X", "a")),
    "connection": get("/env.cgi", Error.PROTOCOL, ("connection", "close")),
    "chunked": get("/env.cgi", Error.PROTOCOL, ("transfer-encoding", "chunked")),
    "two lengths": get("/env.cgi", Error.PROTOCOL, length(0), length(0)),
    "signed length": get("/env.cgi", Error.PROTOCOL, length("+0")),
    "length without body": get("/env.cgi", Error.PROTOCOL, length(5)),
    "long path": get("/" + "a" * 500, 414),
    "longest path": get("/index.html?" + "a" * 488, 200),
    "long field": get("/env.cgi", 431, ("x", "a" * 298)),
    "longest field": get("/env.cgi", 200, ("x", "a" * 297)),
    "long cookies": get("/env.cgi", 431, *[("cookie", "a" * 100)] * 3),
    "many fields": get("/env.cgi", 431, *[(f"x{n}", "a") for n in range(21)]),
    "most fields": get("/env.cgi", 200, *[(f"x{n}", "a") for n in range(20)]),
    "many crumbs": get("/env.cgi", 200, *[("cookie", f"{n}=a") for n in range(15)]),
}


@pytest.fixture
def twins(serve):
    def start(config="", modules=()):
        options = {"config": CONFIG + config, "logs": [r"AH\d{5}", "cgi:error"]}
        modules = [*MODULES, *modules]
        ours = serve(gateway.TLS, workers=16, modules=modules, **options)
        for name, code in SCRIPTS.items():
            ours.publish(name, f"#!/bin/sh\n{code}\n", 0o755)
        for name, text in {
            "empty": "",
            "http2-only": "2",
            "style.css": "a{}" * 9999,
        }.items():
            ours.publish(name, text)
        stock = serve(
            Setup("event", "stock", tls=True),
            workers=8,
            modules=[*modules, "http2"],
            document_root=ours.docroot,
            **options,
        )
        return stock, ours

    return start


def play(server, case, **options):
    client = Http2Client(server, **options)
    stream = client.open(case.fields, end=not case.body)
    if case.awaits_continue:
        client.until(lambda: stream.interim or stream.is_over)
    for n, piece in enumerate(case.body, 1):
        client.write(stream, piece, end=n == len(case.body) and not case.trailers)
    if case.trailers:
        client.send(client.headers(stream, case.trailers))
    client.finish(stream)
    client.close()
    return stream


def comparable(server, stream):
    def scrub(text):
        text = re.sub(rb"(?<=boundary=)\w+|(?<=\n--)\w+", b"BOUNDARY", text)
        text = re.sub(rb"(?<=[ :])%d\b" % server.tls_port, b"PORT", text)
        return VARIES.sub(rb"\1", SECOND_ERROR.sub(b"", text))

    if not stream.is_whole:
        return {"reset": stream.reset}
    headers = dict.fromkeys(name for name, _ in stream.headers)
    for name in headers:
        # mod_http2 repeats what `Header always` sets when a filter fails.
        values = [
            scrub(v.encode()) for n, v in dict.fromkeys(stream.headers) if n == name
        ]
        headers[name] = values if name not in ("date", "allow") else len(values)
    # A script's response has a length only if the script has ended soon enough.
    if "last-modified" not in headers or b"BOUNDARY" in scrub(bytes(stream.body)):
        headers.pop("content-length", None)
    lines = scrub(bytes(stream.body)).split(b"\n")
    return {
        "interim": stream.interim,
        "status": stream.status,
        **headers,
        "body": sorted(lines) if b"GATEWAY_INTERFACE" in stream.body else lines,
        "trailers": stream.trailers,
    }


def outcomes(server, cases, **options):
    # A port may come again, so each case has an address of its own.
    sources = {name: f"127.2.0.{n}" for n, name in enumerate(cases, 1)}
    played = {
        name: play(server, case, source=sources[name], **options)
        for name, case in cases.items()
    }
    answered = {sources[name] for name in cases if played[name].reset != Error.PROTOCOL}

    def logged():
        # mod_http2 prints a null pointer for a path that is too long.
        text = (server.dir / "twin.log").read_text().replace("(null)", "/")
        lines = text.split("\n")[:-1]
        found = dict(line.split(" ", 1) for line in lines)
        return found if answered <= set(found) else None

    log = wait_for(logged, "all to be logged") if answered else {}
    return {
        name: comparable(server, stream) | {"log": log.get(sources[name])}
        for name, stream in played.items()
    }


def only(one, other):
    def rest(value, theirs):
        unshared = isinstance(value, list) and [v for v in value if v not in theirs]
        return unshared[:8] if unshared else value

    return {k: rest(v, other.get(k) or []) for k, v in one.items() if other.get(k) != v}


def compare(servers, cases, **options):
    stock, ours = (outcomes(server, cases, **options) for server in servers)
    assert stock.keys() == cases.keys()
    assert_same(stock, ours, only)
    results = {
        name: each.get("status", each.get("reset")) for name, each in ours.items()
    }
    assert results == {name: case.expected for name, case in cases.items()}
    return ours


def virtual_host(name, *lines):
    return "\n".join(
        [
            "<VirtualHost ${ADDRESS}:${TLS_PORT}>",
            f"ServerName {name}",
            "SSLEngine on",
            *(
                lines
                or ["SSLCertificateFile cert.pem", "SSLCertificateKeyFile key.pem"]
            ),
            "</VirtualHost>\n",
        ]
    )


@pytest.mark.parametrize("modules", [[], ["http2"]], ids=["alone", "with_mod_http2"])
def test_ordinary_requests(twins, modules):
    seen = compare(twins(modules=modules), ORDINARY)
    assert b"HTTP_COOKIE=a=1; b=2" in seen["cookies"]["body"]
    assert seen["trailers"]["log"].endswith(" 1, 2")
    assert seen["continue"]["interim"] == [100]


def test_malformed_requests_and_the_limits(twins):
    compare(twins(f"{LIMITS}\n{virtual_host('localhost')}"), MALFORMED)


def test_a_host_with_other_rules_for_tls_gets_421(twins, tmp_path):
    other = self_signed(tmp_path, "other.example")
    config = virtual_host("localhost") + virtual_host("same.example")
    config += virtual_host(
        "other.example", f"SSLCertificateFile {other}", "SSLProtocol TLSv1.2"
    )
    context = client_context(TLS_1_3)
    context.set_alpn_protocols(["h2"])
    cases = {
        "same": pseudo(200, authority="same.example"),
        "other": pseudo(421, authority="other.example"),
    }
    compare(twins(config), cases, context=context, server_name="localhost")


BACKEND = {
    b"/trailers": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"3\r\nabc\r\n0\r\nSum: 3\r\n\r\n",
    b"/cut": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n",
    b"/short": b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc",
}


def answer_as_backend(listener, count):
    for _ in range(count):
        connection, _ = listener.accept()
        with connection:
            connection.sendall(BACKEND[connection.recv(65536).split()[1]])


def test_what_a_backend_ends_with_or_fails_to(twins):
    cases = {
        "trailers": get("/far/trailers", 200, ("te", "trailers")),
        "cut": get("/far/cut", Error.INTERNAL),
        "short": get("/far/short", Error.INTERNAL),
    }
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = listener, 2 * len(cases)
        threading.Thread(target=answer_as_backend, args=arguments, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        config = f"ProxyPass /far/ {url} disablereuse=on"
        seen = compare(twins(config, ["proxy", "proxy_http"]), cases)
    assert seen["trailers"]["trailers"] == [("sum", "3")]
