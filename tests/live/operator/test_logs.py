# SPDX-License-Identifier: Apache-2.0
"""What the module writes to the access log and the error log."""

import re

from live.operator.tools import SHIPPED_CONFIG
from support import build
from support.client import CHROME, PROXIED, SCRIPT
from support.parallel import in_parallel
from support.process import wait_for
from support.setups import CEILING_S, Setup, pinned

SLOW_SCRIPT = "#!/bin/sh\nsleep 0.2\nprintf 'Content-Type: text/plain\\n\\n'\n"


def our_lines(server, level):
    return re.findall(rf"\[adaptive_keepalive:{level}\] (.*)", server.error_log())


def test_the_shipped_log_format_has_class_and_timeout(serve):
    log_format = re.search(r"^#(LogFormat .*)", SHIPPED_CONFIG, re.M)[1]
    server = serve(
        Setup("prefork"),
        policy=pinned("700ms"),
        protect="127.0.0.3",
        config=f"{log_format}\nCustomLog access.log keepalive",
    )
    server.visit()
    server.visit(SCRIPT)
    server.visit(PROXIED)
    server.visit(source="127.0.0.3")
    server.visit({**CHROME, "Authorization": "NTLM AAAA"})

    log = server.dir / "access.log"
    wait_for(lambda: log.read_text().count("\n") == 5, "the access log")
    stock_ms = str(CEILING_S * 1000)
    assert dict(line.split()[-3:-1] for line in log.read_text().splitlines()) == {
        "browser": "700",
        "other": "700",
        "proxy": stock_ms,
        "address": stock_ms,
        "stock": stock_ms,
    }


def test_one_notice_gives_the_policy_and_limits(serve):
    server = serve(Setup("event"), minimum="80ms", keepalive_timeout=7, workers=24)
    server.visit()
    (notice,) = our_lines(server, r"\w+")
    for fact in ("mode on", "policy auto", "80 ms", "7000 ms", "24 workers"):
        assert fact in notice


def test_debug_explains_decisions(serve):
    server = serve(
        Setup("worker"),
        policy=pinned("100ms"),
        config="LogLevel adaptive_keepalive:debug",
    )
    server.visit().wait_closed()
    plan, close = our_lines(server, "debug")
    assert "class browser, timeout 100 ms" in plan
    assert re.search(r"closing after \d+ ms idle: the learned timeout", close)


def test_a_pool_with_nothing_left_to_close_warns_once(serve):
    server = serve(
        Setup("prefork"),
        workers=2,
        modules=["cgi"],
        config="Options +ExecCGI\nAddHandler cgi-script .cgi",
        logs=["AKA0010"],
    )
    server.publish("slow.cgi", SLOW_SCRIPT, 0o755)

    def fetch(_):
        with server.new_client() as client:
            return client.request("/slow.cgi", {"Connection": "close"}).status

    assert set(in_parallel(fetch, range(50))) == {200}
    (warning,) = our_lines(server, "warn")
    assert re.search(r"AKA0010: .* waited up to .* s because .*/slow.cgi", warning)


def test_the_manual_lists_exactly_the_codes():
    sources = [
        path
        for part in ("mod_adaptive_keepalive", "preload")
        for path in (build.ROOT / part).rglob("*.c")
    ]
    code = "".join(path.read_text() for path in sources)
    manual = (build.ROOT / "docs/troubleshooting.md").read_text()
    logged = sorted(set(re.findall(r'"AKA(\d+)', code)))
    assert logged
    assert sorted(set(re.findall(r"`AKA(\d+)`", manual))) == logged
