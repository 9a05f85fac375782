# SPDX-License-Identifier: Apache-2.0
"""Many idle connections, listeners or virtual hosts cost little, and all count."""

import contextlib
import json
import re
import time
from pathlib import Path

import pytest

from live.operator.tools import SHIPPED_CONFIG, STATUS_MODULES, get, report
from support import faults
from support.client import CHROME
from support.pressure import assert_makes_room
from support.process import descriptors, reserve_port
from support.setups import HOSTS, PLAIN, Setup

VHOSTS = 2000


@pytest.mark.parametrize("setup", [s for s in PLAIN if s.mpm == "worker"])
def test_idle_connections_take_no_descriptor_that_httpd_needs(serve, setup):
    server = serve(setup, workers=64, threads=64)
    server.visit().close()
    # Far from two each. The rest are for files, which a thread on a busy machine
    # may close well after it has sent them.
    with faults.descriptors_left(server, 55 + 25):
        browsers = [server.visit() for _ in range(55)]
        time.sleep(1.3)
        server.visit()
        assert [browser.request().status for browser in browsers] == [200] * 55


@pytest.mark.parametrize("setup", HOSTS)
def test_idle_workers_use_no_name_that_another_user_could_take(serve, setup):
    server = serve(setup)
    for _ in range(4):
        server.visit()
    time.sleep(1.3)

    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    named = {f"socket:[{row[6]}]" for row in rows if row[-1].startswith("@")}
    for child in server.children():
        assert named.isdisjoint(descriptors(child).values())


@pytest.mark.parametrize("setup", HOSTS)
def test_every_one_of_140_listeners_counts(serve, setup):
    with contextlib.ExitStack() as stack:
        ports = [
            stack.enter_context(reserve_port()).getsockname()[1] for _ in range(139)
        ]
        config = "\n".join(f"Listen 127.0.0.1:{port}" for port in ports)
        server = serve(setup, workers=4, threads=4, config=config)
    for port in (server.port, ports[-1]):
        assert_makes_room(server, address=("127.0.0.1", port))


def serve_vhosts(serve, directive):
    vhost = "<VirtualHost *:${PORT}>\nServerName v%d.test\n%s\n</VirtualHost>\n"
    vhosts = "".join(vhost % (n, directive) for n in range(VHOSTS))
    config = f"""
        {SHIPPED_CONFIG}
        <Location /server-status>
            SetHandler server-status
        </Location>
        {vhosts}
    """
    modules = ["status", *STATUS_MODULES]
    return serve(Setup("prefork"), workers=4, modules=modules, config=config)


def test_pages_show_the_busiest_vhosts_and_a_way_to_the_rest(serve):
    server = serve_vhosts(serve, "AdaptiveKeepAliveMin 60ms")
    for n in range(1500, 1512):
        with server.new_client() as client:
            for _ in range(20 if n == 1511 else 5):
                client.request(headers={**CHROME, "Host": f"v{n}.test"})

    for path in ("/server-status?auto", "/adaptive-keepalive-status"):
        page = get(server.url(path))
        assert len(page) < 300_000
        assert "v1511.test" in page
        assert "v777.test" not in page

    assert len(json.loads(report(server, "json"))["vhosts"]) == VHOSTS
    assert "v777.test" in report(server, "vhost=v777.test")
    assert report(server, "prometheus").count("aka_requests_total{vhost=") == VHOSTS


def test_an_unused_vhost_takes_few_pages_of_memory(serve):
    def resident_kb(directive):
        status = Path(f"/proc/{serve_vhosts(serve, directive).pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1])

    extra_kb = resident_kb("AdaptiveKeepAliveMin 60ms") - resident_kb("KeepAlive On")
    assert extra_kb / VHOSTS < 8
