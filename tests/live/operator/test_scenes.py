# SPDX-License-Identifier: Apache-2.0
"""Each outage gets its own verdict and names its culprit, in every view."""

import json
import re
import time

import pytest

from live.operator.scenes import ONE_CPU, OPTIONS, Site
from live.operator.tools import akactl, fired_alerts, report, text_of
from support.process import wait_for
from support.setups import Setup

GATEWAY = Setup("prefork", gateway=True)
WITH_AND_WITHOUT = [GATEWAY, Setup("prefork")]
CRAWLER = "127.2.0.66"


@pytest.fixture
def open_site(serve):
    """The site has had ordinary visitors before the trouble begins."""

    def start(setup, workers=8, **options):
        site = Site(serve(setup, workers=workers, **OPTIONS, **options))
        site.browse(2, pause_s=0.1)
        wait_for(lambda: site.server.state()["requests_total"] >= 24, "visitors")
        return site

    return start


def json_of(command, server):
    return json.loads(akactl(command, "--json", server.pid).stdout)


def judged(server, verdict, route=""):
    """The status, once the shortage has gone on for long enough to be logged."""
    wait_for(lambda: server.state()["shortage_duration_ms"] > 3500, "a shortage", 60)
    state = server.state()
    assert state["verdict"] == verdict, state["finding"]
    assert route in state["culprit_route"]
    assert "MaxRequestWorkers" not in state["advice"]
    assert "secret" not in json.dumps(state)
    if server.setup.gateway:
        check_other_views(server, state, route)
    return state


def check_other_views(server, state, route):
    for command in ("status", "advise", "top"):
        assert state["advice"] in text_of(command, server)
    assert json.loads(report(server, "json"))["verdict"] == state["verdict"]
    metrics = report(server, "prometheus")
    assert f'aka_advice{{verdict="{state["verdict"]}"' in metrics
    assert not re.search(r"\.php|127\.\d", metrics)
    assert "KeepAliveWorkersExhausted" in fired_alerts(metrics, server.dir)
    line = rf"AKA0010: .*{re.escape(route)}.*{re.escape(state['advice'])}"
    wait_for(lambda: re.search(line, server.error_log()), "the line in the log")
    assert "secret" not in server.error_log()


@pytest.mark.parametrize("setup", WITH_AND_WITHOUT)
def test_crawlers_on_one_route(open_site, setup):
    with open_site(setup) as site:
        site.ask(32, "/search.php?q=secret")
        judged(site.server, "limit_flood", "GET localhost/search.php?q")
        first = json_of("top", site.server)["top"]["routes"][0]
    assert first["name"] == "GET localhost/search.php?q"
    assert first["worker_ms"] > 10_000
    if setup.gateway:
        assert first["waiting"] > 16
        assert first["largest_bytes"] > 0
        (line,) = re.findall("AKA0060.*", site.server.error_log())
        assert "/search.php?q" in line


def test_one_crawler_on_many_routes(open_site):
    with open_site(GATEWAY) as site:
        for number in range(32):
            site.ask(1, f"/search.php/page-{number}", CRAWLER)
        state = judged(site.server, "limit_flood")
    assert state["culprit_address"] == CRAWLER
    assert state["top"]["addresses"][0]["name"] == CRAWLER
    assert re.search(f"AKA0060.*{CRAWLER}", site.server.error_log())


@pytest.mark.parametrize("setup", WITH_AND_WITHOUT)
def test_a_stuck_route(open_site, setup):
    with open_site(setup) as site:
        site.ask(16, "/store.php")
        state = judged(site.server, "fix_route", "/store.php")
    assert state["top"]["routes"][0]["oldest_ms"] > 3000


@pytest.mark.parametrize("setup", WITH_AND_WITHOUT)
def test_a_slow_database_behind_every_page(open_site, setup):
    with open_site(setup) as site:
        site.set_database_ms(900)
        site.browse(32)
        state = judged(site.server, "fix_backend", ".php")
    assert "database" in state["advice"]


@pytest.mark.parametrize("setup", WITH_AND_WITHOUT)
def test_slow_generated_downloads(open_site, setup):
    with open_site(setup) as site:
        site.ask(12, "/export.php", CRAWLER, reads=False)
        state = judged(site.server, "offload_transfers", "/export.php")
    assert state["culprit_address"] == CRAWLER
    assert state["queue_delay_ms"] >= 1000


def test_too_little_memory(open_site):
    with open_site(GATEWAY, workers=16, memory="250M", logs=["AKA004"]) as site:
        site.ask(16, "/report.php")
        state = judged(site.server, "more_memory", "/report.php")
        assert "unused for want of memory" in text_of("top", site.server)
    assert 60 << 20 < state["top"]["routes"][0]["largest_bytes"] < 90 << 20


@pytest.mark.parametrize("setup", WITH_AND_WITHOUT)
def test_too_little_cpu(open_site, setup):
    with open_site(setup, workers=4, prefix=ONE_CPU) as site:
        site.ask(24, "/render.php")
        judged(site.server, "more_cpu", "/render.php")


def test_a_healthy_rush(open_site):
    with open_site(GATEWAY) as site:
        site.browse(40, pause_s=0.8)
        time.sleep(4)
        state, metrics = site.server.state(), report(site.server, "prometheus")
    assert state["verdict"] in ("enough", "coping"), state["finding"]
    assert state["advice"] == "Nothing needs to change."
    assert not re.search("AKA0010|AKA0060", site.server.error_log())
    assert not fired_alerts(metrics, site.server.dir, serving=True)
