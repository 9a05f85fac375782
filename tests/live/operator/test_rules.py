# SPDX-License-Identifier: Apache-2.0
"""AdaptiveKeepAliveQueue, as an operator writes it."""

import pytest

from support.client import request_bytes
from support.httpd import Httpd
from support.process import wait_for
from support.setups import Setup

RULE = "AdaptiveKeepAliveQueue"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("", "expected a path"),
        ("/search", "at least one of first"),
        ("^/search last", "'^/search' in"),
        ("/search max=0", "'max=0' in"),
        (f"/search first\n{RULE} /search last", "not both"),
    ],
)
def test_a_bad_rule_fails_the_config_test(value, cause):
    result = Httpd(tls=False, config=f"{RULE} {value}").configtest()
    assert result.returncode == 1
    assert RULE in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize(("mpm", "warns"), [("prefork", False), ("event", True)])
def test_a_rule_without_a_queue_gets_a_warning(mpm, warns):
    config = f'{RULE} "/a?b=c" Last max=2 wait=5'
    result = Httpd(mpm=mpm, tls=False, config=config).configtest()
    assert result.returncode == 0
    assert ("AKA0024" in result.stderr) == warns


PAGE = """<?php
file_put_contents("log/started", $_SERVER["REQUEST_URI"] . "\\n", FILE_APPEND);
while (isset($_GET["hold"]) && !file_exists("go")) usleep(20000);
"""


@pytest.fixture
def start(serve):
    def start(config, workers):
        server = serve(
            Setup("prefork", gateway=True),
            workers=workers,
            modules=["php"],
            config=f"AddHandler application/x-httpd-php .php\n{config}",
        )
        server.publish("p.php", PAGE)
        (server.docroot / "log").mkdir()
        (server.docroot / "log").chmod(0o777)
        server.publish("log/started", "", 0o666)
        return server

    return start


def started(server):
    return (server.docroot / "log/started").read_text().split()


def ask(server, target, host="localhost"):
    client = server.connect()
    client.send(request_bytes(target, {"Host": host}))
    return client


def test_first_and_last_change_the_order(start):
    server = start(f"{RULE} /p.php?a=Special:* last\n{RULE} /p.php/pay first", 1)
    ask(server, "/p.php?hold")
    wait_for(lambda: started(server), "the worker to be taken")
    targets = ["//p.php?b=1&a=Special%3ALog", "/p.php?a=Main", "/p.php/pay/now"]
    clients = [ask(server, target) for target in targets]
    wait_for(lambda: server.state()["queue_length"] == 3, "the queue")
    server.publish("go", "")
    assert [client.read_response().status for client in clients] == [200] * 3
    assert started(server)[1:] == targets[::-1]


def test_a_hosts_cap_and_wait_spare_the_others_and_are_counted(start):
    server = start(
        "<VirtualHost *:${PORT}>\nServerName blog\n</VirtualHost>\n"
        "<VirtualHost *:${PORT}>\nServerName shop\nServerAlias *.shop\n"
        f"{RULE} / max=1\n{RULE} / wait=700ms\n</VirtualHost>",
        8,
    )

    def usage(name):
        rows = server.state()["usage"]
        return next(row for row in rows if row["name"].startswith(name))

    ask(server, "/p.php?hold", "shop")
    wait_for(lambda: started(server), "the first request")
    late = ask(server, "/p.php?late", "WWW.shop.:80")
    assert ask(server, "/p.php?other", "blog").read_response().status == 200
    refusal = late.read_response()
    assert refusal.status == 503
    assert int(refusal.headers["retry-after"]) > 0
    assert started(server) == ["/p.php?hold", "/p.php?other"]
    wait_for(lambda: usage("shop")["requests_refused_total"] == 1, "the count")
    assert usage("shop")["queue_wait_seconds_total"] >= 0.7
    assert usage("blog")["requests_refused_total"] == 0
    server.publish("go", "")
