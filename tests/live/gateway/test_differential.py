# SPDX-License-Identifier: Apache-2.0
"""Responses, a script's environment and the logs are the same as on stock."""

import random
import time
from dataclasses import replace

import pytest

from support import gateway
from support.certificates import VERSIONS, client_context, self_signed
from support.client import SAFARI, Client, request_bytes
from support.differential import Talk
from support.parallel import in_parallel

SITE = {
    "modules": ["alias", "reqtimeout", "rewrite"],
    "config": """
        MaxKeepAliveRequests 6
        LimitRequestLine 500
        LimitRequestFields 20
        LimitRequestFieldSize 300
        Redirect /moved /index.html
        RewriteEngine On
        RewriteOptions InheritDown
        RewriteRule ^/pretty$ /env.php?%{REQUEST_SCHEME}-%{HTTPS}-%{IPV6}
        ErrorDocument 410 /env.php
        Redirect gone /gone
        <IfModule ssl_module>
            SSLOptions +StdEnvVars
        </IfModule>
        <Location /denied>
            Require all denied
        </Location>
        <Location /post.php>
            LimitRequestBody 1000
        </Location>
    """,
}
#: A virtual host inherits only those limits that stand before it.
TLS_HOST = """
<IfModule ssl_module>
    <VirtualHost ${ADDRESS}:${TLS_PORT}>
        ServerName localhost
        RewriteEngine On
        SSLEngine on
        SSLCertificateFile cert.pem
        SSLCertificateKeyFile key.pem
    </VirtualHost>
</IfModule>
"""


def head(line, *fields):
    return b"\r\n".join([line, b"Host: localhost", *fields, b"", b""])


def get(path, *fields):
    return head(b"GET %s HTTP/1.1" % path, b"Connection: keep-alive", *fields)


def post(body, *fields, path=b"/env.php"):
    length = b"Content-Length: %d" % len(body)
    return head(b"POST %s HTTP/1.1" % path, length, *fields) + body


def chunked(body, *fields, path=b"/env.php"):
    line = b"POST %s HTTP/1.1" % path
    return head(line, b"Transfer-Encoding: chunked", *fields) + body


def chunks(*parts):
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in [*parts, b""])


LAST = head(b"GET /env.php?last HTTP/1.1", b"Connection: close")
EXPECT = b"Expect: 100-continue"

#: After each of these the connection is kept.
KEPT = {
    "file": get(b"/index.html"),
    "index": get(b"/"),
    "large file": get(b"/file"),
    "range": get(b"/file", b"Range: bytes=10-80000"),
    "bad range": get(b"/file", b"Range: bytes=900000-"),
    "not modified": get(b"/file", b"If-None-Match: *"),
    "head": head(b"HEAD /file HTTP/1.1"),
    "options": head(b"OPTIONS * HTTP/1.1"),
    "trace": head(b"TRACE / HTTP/1.1"),
    "script": get(b"/env.php/more?a=1&b=%20", b"Cookie: a=b", b"Cookie: c=d"),
    "generated": get(b"/generate.php?file"),
    "absolute": get(b"http://localhost/env.php"),
    "rewritten": get(b"/pretty"),
    "redirect": get(b"/moved"),
    "error document": get(b"/gone"),
    "missing": get(b"/missing"),
    "denied": get(b"/denied"),
    "folded": get(b"/env.php", b"X-Folded: a", b"\tb"),
    "claims": get(b"/env.php", b"X-Forwarded-For: 192.0.2.1", b"HTTPS: on"),
    "unknown upgrade": get(b"/env.php", b"Upgrade: nothing"),
    "1.0 kept": head(b"GET /index.html HTTP/1.0", b"Connection: keep-alive"),
    "blank lines": b"\r\n\r\n" + get(b"/index.html"),
    "empty post": post(b""),
    "post": post(b"a=1&b=2"),
    "post and blank line": post(b"a=1") + b"\r\n",
    "post of a request": post(get(b"/denied")),
    "post at the buffer's size": post(b"x" * 65_470),
    "large post": post(b"y" * 150_000),
    "unread post": post(b"z" * 3000, path=b"/index.html"),
    "get with a body": get(b"/index.html", b"Content-Length: 5") + b"GET /",
    "chunked": chunked(chunks(b"one", b"\r\n\r\n", b"0\r\n\r\n")),
    "large chunked": chunked(chunks(*[b"c" * 9000] * 10)),
    "trailers": chunked(b"3;ext=1\r\nabc\r\n0\r\nX-Trailer: 1\r\n\r\n"),
    "unawaited continue": post(b"body", EXPECT),
}
#: The server ends the connection, or may.
ODD = {
    "1.0": head(b"GET /env.php HTTP/1.0"),
    "0.9": b"GET /index.html\r\n",
    "2.0": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    "no host": b"GET / HTTP/1.1\r\n\r\n",
    "two hosts": get(b"/", b"Host: other"),
    "bare line feeds": b"GET / HTTP/1.1\nHost: localhost\n\n",
    "bare return": get(b"/", b"X-A: a\rX-B: b"),
    "many blank lines": b"\r\n" * 30 + get(b"/"),
    "leading space": b" " + get(b"/"),
    "unknown method": head(b"BREW / HTTP/1.1"),
    "bad version": head(b"GET / HTTP/x"),
    "nul": get(b"/\0"),
    "binary": bytes(range(256)),
    "no colon": get(b"/", b"Broken"),
    "space before colon": get(b"/env.php", b"Content-Length : 5"),
    "long line": get(b"/" + b"a" * 600),
    "long field": get(b"/", b"X-Long: " + b"a" * 400),
    "many fields": get(b"/", *(b"X-%d: 1" % n for n in range(30))),
    "long body": post(b"x" * 2000, path=b"/post.php"),
    "long chunked body": chunked(chunks(b"x" * 2000), path=b"/post.php"),
    "negative length": get(b"/env.php", b"Content-Length: -1"),
    "huge length": get(b"/env.php", b"Content-Length: " + b"9" * 30),
    "two lengths": post(b"abc", b"Content-Length: 4"),
    "length and chunks": chunked(chunks(b"abc"), b"Content-Length: 4"),
    "unknown coding": get(b"/env.php", b"Transfer-Encoding: gzip"),
    "bad chunk size": chunked(b"zz\r\nabc\r\n0\r\n\r\n"),
    "huge chunk size": chunked(b"f" * 20 + b"\r\n"),
    "overlong chunk": chunked(b"1\r\nabc\r\n0\r\n\r\n"),
    "unknown expectation": post(b"abc", b"Expect: wonders"),
    "refused continue": post(b"abc", EXPECT, path=b"/denied"),
    "proxy line": b"PROXY TCP4 192.0.2.1 192.0.2.2 1 443\r\n" + get(b"/env.php"),
}
UNFINISHED = {
    "nothing": b"",
    "blank line": b"\r\n",
    "line": b"GET /index.ht",
    "head": get(b"/index.html")[:-2],
    "field": get(b"/index.html")[:-8],
    "body": post(b"0123456789")[:-5],
    "unread body": post(b"0123456789", path=b"/index.html")[:-5],
    "large body": post(b"x" * 150_000)[:-5],
    "chunk": chunked(b"9\r\nabc"),
    "trailer": chunked(b"3\r\nabc\r\n0\r\n"),
    "awaited body": post(b"body", EXPECT)[:-4],
}


@pytest.fixture
def pair(twins):
    def start(config="", **options):
        pair = twins(
            **{**SITE, "config": SITE["config"] + config + TLS_HOST}, **options
        )
        gateway.publish_random(pair.ours, "file", 100_000)
        return pair

    return start


def split(chance, data):
    count = min(chance.randint(0, 6), len(data) - 1)
    ends = [n + 1 for n, byte in enumerate(data[:-1]) if byte in b"\r\n"]
    cuts = chance.sample(range(1, len(data)), count) + chance.sample(ends, 2)
    cuts = sorted(set(cuts))
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def damage(chance, data):
    at = chance.randrange(min(len(data), 120))
    filler = chance.choice(
        [b"", b"\r", b"\n", b"\r\n", b" ", b"\0", b":", b"9", b"\xff"]
    )
    return data[:at] + filler + data[at + chance.randint(0, 2) :]


def test_requests_that_keep_the_connection(pair):
    talks = {
        name: Talk([data, data, LAST], in_step=True) for name, data in KEPT.items()
    }
    # Stock counts a blank line in %I each time that it peeks at it.
    talks["post and blank line"] = replace(talks["post and blank line"], in_step=False)
    for name, outcome in pair().run(talks).items():
        assert len(outcome.log) == 3, name


@pytest.mark.parametrize("before", [b"", KEPT["file"]], ids=["first", "second"])
def test_odd_and_broken_requests(pair, before):
    talks = {name: Talk([before + data + LAST]) for name, data in ODD.items()}
    outcomes = pair().run({**talks, "sound": Talk([LAST])})
    statuses = {status for each in outcomes.values() for status in each.statuses}
    assert statuses >= {400, 403, 413, 414, 417, 501}


def test_a_broken_request_is_refused_before_it_is_whole(pair):
    """Nothing more comes, so a gateway that waited for the end would time out."""
    talks = {
        "0.9": b"GET /index.html\r\n",
        "bad line": b"\x01\x02 nonsense\r\n",
        "bare line feed": b"GET / HTTP/1.1\n",
        "long line": b"GET /" + b"a" * 20_000,
        "long field": get(b"/")[:-2] + b"X-Long: " + b"a" * 20_000,
        "many fields": ODD["many fields"][:-2],
        "no colon": get(b"/", b"Broken", b"X-Next: 1")[:-2],
        "bad chunk size": chunked(b"zz\r\n"),
        "long body": ODD["long body"][:-1990],
        "sound": LAST,
    }
    pair().run({name: Talk([data]) for name, data in talks.items()})


def test_max_keep_alive_requests(pair):
    talks = {
        "one by one": Talk([KEPT["script"]] * 7, in_step=True),
        "pipelined": Talk([KEPT["file"] * 9]),
    }
    for outcome in pair().run(talks).values():
        assert outcome.statuses == [200] * 7


def test_keep_alive_off(pair):
    outcomes = pair("KeepAlive Off").run({"two": Talk([KEPT["script"] * 2])})
    assert outcomes["two"].statuses == [200]


def test_a_head_as_large_as_the_limits_allow(pair):
    fields = [b"X-%d: %s" % (n, b"a" * 8000) for n in range(90)]
    limits = "LimitRequestFields 100\nLimitRequestFieldSize 8190"
    outcomes = pair(limits).run({"huge": Talk([get(b"/", *fields), LAST])})
    assert outcomes["huge"].statuses == [200, 200]


def test_a_client_that_half_closes(pair):
    cases = {**UNFINISHED, **{f"whole {name}": KEPT[name] for name in list(KEPT)[::4]}}
    talks = {name: Talk([data], half_close=True) for name, data in cases.items()}
    talks |= {
        f"later {name}": Talk([KEPT["file"], data], 0.02, half_close=True)
        for name, data in cases.items()
    }
    pair().run(talks)


@pytest.mark.parametrize(
    "limit", ["RequestReadTimeout header=2 body=2", "Timeout 2"], ids=["module", "core"]
)
@pytest.mark.parametrize("before", [b"", KEPT["file"]], ids=["first", "second"])
def test_a_client_that_stalls(pair, limit, before):
    off = "RequestReadTimeout header=0 body=0\nAcceptFilter http none\n"
    servers = pair(off + limit, workers=16, keepalive_timeout=3)
    talks = {name: Talk([before, data], 0.2) for name, data in UNFINISHED.items()}
    started = time.monotonic()
    outcomes = servers.run({**talks, "sound": Talk([LAST])}, at_once=len(talks))
    assert time.monotonic() - started > 2
    assert outcomes["head"].statuses[-1] == 408


def test_a_client_that_trickles(pair):
    """MinRate extends the time for those who keep it up, as far as the maximum."""
    servers = pair("RequestReadTimeout header=2-6,MinRate=50 body=2,MinRate=50")
    start = b"GET / HTTP/1.1\r\n"
    fields = [b"X-%02d: %s\r\n" % (n, b"a" * 92) for n in range(17)]
    body = post(b"x" * 800)[:-800]
    talks = {
        "fast head": Talk([start, *fields[:7], LAST.partition(b"\n")[2]], 0.5),
        "slow head": Talk([start, *[b"X"] * 12], 0.5),
        "endless head": Talk([start, *fields], 0.5),
        "fast body": Talk([body, *[b"x" * 100] * 8, LAST], 0.5),
    }
    outcomes = servers.run(talks, at_once=len(talks))
    assert {name: outcome.statuses[0] for name, outcome in outcomes.items()} == {
        "fast head": 200,
        "slow head": 408,
        "endless head": 408,
        "fast body": 200,
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_random_pipelines_and_splits(pair, seed):
    chance, talks = random.Random(seed), {}
    for n in range(60):
        names = chance.choices(list(KEPT), k=chance.randint(1, 5))
        data = b"".join(KEPT[name] for name in names) + LAST
        talks[f"{n} {names}"] = Talk(split(chance, data))
    assert all(outcome.statuses for outcome in pair().run(talks).values())


@pytest.mark.parametrize("seed", [3, 4])
def test_random_damage(pair, seed):
    chance, talks = random.Random(seed), {}
    # What stock makes of many blank lines depends on when they come.
    cases = {**KEPT, **ODD, "many blank lines": LAST}
    small = [data for data in cases.values() if len(data) < 1000]
    for n in range(120):
        broken = damage(chance, chance.choice(small))
        data = chance.choice([b"", KEPT["post"]]) + broken + LAST
        talks[f"{n} {broken[:150]}"] = Talk(split(chance, data), half_close=True)
    statuses = [each.statuses for each in pair().run(talks).values()]
    assert [200, 400] in statuses
    assert [200, 200, 200] in statuses


def test_one_byte_at_a_time(pair):
    data = KEPT["post and blank line"] + KEPT["trailers"] + KEPT["folded"] + LAST
    talk = Talk([bytes([byte]) for byte in data], 0.002)
    assert pair().run({"bytes": talk})["bytes"].statuses == [200] * 4


@pytest.mark.parametrize("setup", [gateway.TLS])
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("tickets", ["On", "Off"])
def test_every_kind_of_handshake(pair, tmp_path, version, tickets):
    """Each is made twice, and the second resumes the session of the first."""
    vhosts = {
        "ecdsa.test": ["ecdsa"],
        "rsa.test": ["rsa"],
        "both.test": ["rsa", "ecdsa"],
    }
    config = f"SSLSessionTickets {tickets}\nSSLOptions +StdEnvVars +ExportCertData\n"
    for name, keys in vhosts.items():
        files = [f"SSLCertificateFile {self_signed(tmp_path, name, k)}" for k in keys]
        lines = [f"ServerName {name}", "ServerAlias *." + name, "SSLEngine on", *files]
        config += "\n".join(
            ["<VirtualHost ${ADDRESS}:${TLS_PORT}>", *lines, "</VirtualHost>\n"]
        )
    servers = pair(config)
    handshakes = [
        ("ecdsa.test", "ecdsa.test", "DEFAULT"),
        ("ecdsa.test", "ecdsa.test", "AES128"),
        ("a.ecdsa.test", "a.ecdsa.test", "CHACHA20"),
        ("B.Ecdsa.Test", "b.ecdsa.test", "DEFAULT"),
        ("rsa.test", "rsa.test", "DEFAULT"),
        ("both.test", "both.test", "aRSA"),
        ("both.test", "both.test", "aECDSA"),
        ("rsa.test", "ecdsa.test", "DEFAULT"),
        (None, "rsa.test", "DEFAULT"),
        ("unknown.test", "rsa.test", "DEFAULT"),
    ]

    def shake(server):
        for n, (name, host, ciphers) in enumerate(handshakes):
            context, session = client_context(VERSIONS[version], ciphers=ciphers), None
            data = request_bytes("/env.php", {**SAFARI, "Host": host})
            talk = Talk([data, data.replace(b"keep-alive", b"close")])
            for turn in ("new", "resumed"):
                client = server.connect(
                    context=context,
                    server_name=name,
                    session=session,
                    source=f"127.2.{n}.{len(turn)}",
                )
                servers.play(server, f"{turn} {name} {host} {ciphers}", talk, client)
                session = client.tls.session

    in_parallel(shake, [servers.stock, servers.ours])
    outcomes = servers.compare()
    resumed = outcomes["resumed rsa.test rsa.test DEFAULT"].received
    assert b'SSL_SESSION_RESUMED":"Resumed"' in resumed
    assert b'SSL_SERVER_A_KEY":"rsaEncryption"' in resumed


@pytest.mark.parametrize("setup", [gateway.TLS])
def test_plain_http_and_garbage_on_the_tls_port(pair):
    servers = pair()
    talks = {
        "get": Talk([KEPT["file"]]),
        "post": Talk([KEPT["post"]]),
        "garbage": Talk([b"\x16\x03\x01\x00\x05hello"]),
        "cut hello": Talk([b"\x16\x03\x01\x02\x00\x01"], half_close=True),
    }
    for server in (servers.stock, servers.ours):
        for name, talk in talks.items():
            with Client(server.endpoint) as client:
                servers.play(server, name, talk, client)
        servers.play(server, "sound", Talk([LAST]), server.connect())
    assert servers.compare()["get"].statuses == [400]


def test_the_proxy_protocol(twins):
    v1 = b"PROXY TCP4 192.0.2.1 192.0.2.99 4000 443\r\n"
    v2 = b"\r\n\r\n\0\r\nQUIT\n"
    addresses = bytes([192, 0, 2, 7, 192, 0, 2, 99, 15, 160, 1, 187])
    preambles = {
        "v1": v1,
        "v1 ipv6": b"PROXY TCP6 2001:db8::1 2001:db8::2 4000 443\r\n",
        "v1 unknown": b"PROXY UNKNOWN ::1 ::1 1 1\r\n",
        "v2": v2 + b"\x21\x11\x00\x0c" + addresses,
        "v2 with a field": v2 + b"\x21\x11\x00\x11" + addresses + b"\x04\x00\x02ab",
    }
    servers = twins(modules=["remoteip"], config="RemoteIPProxyProtocol On")
    talk = Talk([KEPT["script"], KEPT["post"], LAST])
    outcomes = servers.run(
        {name: replace(talk, preamble=data) for name, data in preambles.items()}
    )
    assert outcomes["v1"].received.count(b'REMOTE_ADDR":"192.0.2.1"') == 3
    assert outcomes["v2"].received.count(b'REMOTE_ADDR":"192.0.2.7"') == 3


def test_mod_remoteip_takes_each_request_s_own_header(twins):
    config = "RemoteIPHeader X-Forwarded-For\nRemoteIPInternalProxy 127.0.0.0/8"
    servers = twins(modules=["remoteip"], config=config)
    received = servers.run({"two": Talk([KEPT["claims"], LAST])})["two"].received
    assert received.count(b'REMOTE_ADDR":"192.0.2.1"') == 1
    assert received.count(b'REMOTE_ADDR":"127.2.0.1"') == 1
