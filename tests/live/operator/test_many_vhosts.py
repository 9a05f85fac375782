# SPDX-License-Identifier: Apache-2.0
"""Reports for people show the busiest virtual hosts, and programs get all."""

import html
import json
import re

import pytest

from live.operator.tools import (
    AWKWARD_NAME,
    AWKWARD_VHOST,
    SHIPPED_CONFIG,
    STATUS,
    STATUS_MODULES,
    akactl,
    get,
    report,
)
from support.client import CHROME
from support.process import wait_for
from support.setups import Server, Setup

VHOSTS = 200
BUSIEST = {str(n) for n in range(150, 160)}


def named(text):
    return set(re.findall(r"site(\d+)\.example", text))


@pytest.fixture(scope="module")
def server():
    config = [
        SHIPPED_CONFIG,
        AWKWARD_VHOST,
        "<Location /server-status>\nSetHandler server-status\n</Location>",
        "<VirtualHost *:${PORT}>\nServerName localhost\n</VirtualHost>",
        *(
            f"<VirtualHost *:${{PORT}}>\nServerName site{n}.example\n"
            "AdaptiveKeepAliveMin 100ms\n</VirtualHost>"
            for n in range(VHOSTS)
        ),
    ]
    modules = ["status", *STATUS_MODULES]
    with Server(Setup("worker"), modules=modules, config="\n".join(config)) as server:
        for n in ["7", *BUSIEST, *BUSIEST, *BUSIEST]:
            server.visit({**CHROME, "Host": f"site{n}.example"}).close()
        yield server


def test_people_get_the_busiest_and_word_of_the_rest(server):
    hidden = VHOSTS + 2 - len(BUSIEST)
    page = report(server).partition('<section class="main">')[2]
    for text in (page, akactl("status", server.pid).stdout):
        assert named(text) == BUSIEST
        assert f"{hidden} more not shown" in text
    auto = get(server.url("/server-status?auto"))
    assert named(auto) == BUSIEST
    assert f"AdaptiveKeepAliveVhostsHidden: {hidden}\n" in auto


def test_programs_get_all(server):
    assert len(json.loads(report(server, "json"))["vhosts"]) == VHOSTS + 1
    assert len(named(report(server, "prometheus"))) == VHOSTS


def test_the_list_links_to_each(server):
    assert 'href="?vhosts"' in report(server)
    links = re.findall(r'href="\?(vhost=.*?)">(.*?)</a>', report(server, "vhosts"))
    assert len(links) == VHOSTS + 3
    assert html.unescape(links[1][1]) == f"{AWKWARD_NAME}:1"
    for query, name in (*links[:3], links[-1]):
        assert re.findall("<h2>(.*?)</h2>", report(server, query))[-1] == name


def test_one_is_shown_by_name(server):
    assert named(report(server, "vhost=Site1.example")) == {"1"}
    text = akactl("status", "--vhost", "site1.example", server.pid).stdout
    assert named(text) == {"1"}


def test_an_unknown_name_is_refused(server):
    for name in ("site1", "%zz", ""):
        assert server.connect().request(f"{STATUS}?vhost={name}").status == 404
    result = akactl("status", "--vhost", "site1", server.pid)
    assert result.returncode == 1
    assert "no virtual host 'site1'" in result.stderr


def test_a_virtual_host_with_no_directive_has_its_own_figures(serve):
    vhost = "<VirtualHost *:${{PORT}}>\nServerName {}\n</VirtualHost>\n"
    server = serve(
        Setup("prefork", gateway=True),
        workers=2,
        modules=STATUS_MODULES,
        config=SHIPPED_CONFIG + vhost.format("blog") + vhost.format("shop"),
    )

    def requests():
        rows = server.state()["usage"]
        return {row["name"].split(":")[0]: row["requests_run_total"] for row in rows}

    client = server.connect()
    for host in ("shop", "blog", "shop"):
        client.request(headers={"Host": host})
    wait_for(lambda: requests() == {"localhost": 0, "blog": 1, "shop": 2}, "the counts")
    server.config = SHIPPED_CONFIG + "".join(map(vhost.format, ("new", "shop")))
    server.graceful()
    assert requests() == {"localhost": 0, "new": 0, "shop": 2}
    text = akactl("status", "--vhost", "shop", server.pid).stdout
    assert re.search(
        r"Virtual host shop:\d+\nRequests +2 .*\nWorker time +[\d.]+ ms", text
    )
    series = f'aka_requests_run_total{{vhost="shop:{server.port}"}} 2\n'
    assert series in report(server, "prometheus")
    assert server.state()["vhosts"] == []
