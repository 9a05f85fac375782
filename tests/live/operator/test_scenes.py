# SPDX-License-Identifier: Apache-2.0
"""Each outage gets its own verdict and names its culprit, in every view."""

import json
import re
import socket
import string
import subprocess
import time

import pytest

from live.operator.scenes import ONE_CPU, OPTIONS, Site
from live.operator.tools import akactl, fired_alerts, report, text_of
from support import build
from support.client import request_bytes
from support.process import find_program, wait_for
from support.setups import Setup

GATEWAY = Setup("prefork", gateway=True)
WITH_AND_WITHOUT = [GATEWAY, Setup("prefork")]
FILTER = build.ROOT / "conf/fail2ban-filter.conf"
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
    """The status, once the shortage has gone on for long enough to be logged.

    A busy machine can blur a scene's first seconds, so the verdict gets the time
    in which a first cause is still corrected.
    """

    def settled():
        state = server.state()
        enough_ms = 3500 if state["verdict"] == verdict else 10_000
        has_lasted = any(x["duration_ms"] > enough_ms for x in state["incidents"][:1])
        return state if has_lasted else None

    state = wait_for(settled, "an incident", 60)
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
    assert state["incidents"][0]["bottleneck"] == state["bottleneck"]
    assert abs(state["incidents"][0]["began"] - time.time()) < 100
    metrics = report(server, "prometheus")
    assert f'aka_advice{{verdict="{state["verdict"]}"' in metrics
    assert not re.search(r"\.php|127\.\d+\.\d", metrics)
    assert "KeepAliveWorkersExhausted" in fired_alerts(metrics, server.dir)
    line = rf"AKA0010: .*{re.escape(route)}.*{re.escape(state['advice'])}"
    wait_for(lambda: re.search(line, server.error_log()), "the line in the log")
    assert "secret" not in server.error_log()


def banned(server):
    """Whom fail2ban finds in the error log."""
    command = [
        find_program("fail2ban-regex"),
        "-o",
        "ip",
        server.error_log_path,
        FILTER,
    ]
    return set(subprocess.check_output(command, text=True).split())


def test_a_flood_on_pretty_urls_gets_a_rule_that_works(open_site):
    with open_site(GATEWAY) as site:
        server = site.server
        site.ask(32, "/search.php/{word}/")
        judged(server, "limit_flood", "localhost/search.php/*")
        first = json_of("top", server)["top"]["routes"][0]
        assert first["name"] == "localhost/search.php/*"
        assert first["waiting"] > 16
        assert first["worker_ms"] > 10_000
        assert first["largest_bytes"] > 0
        assert not banned(server)

        advice = akactl("advise", server.pid).stdout
        rule, most = re.search(
            r"^ +(AdaptiveKeepAliveQueue .*max=(\d+))$", advice, re.M
        ).groups()

        # Requests that began together end together, so at times few or none run.
        def running():
            return server.state()["top"]["routes"][0]["running"]

        wait_for(lambda: running() > int(most), "more to run than the rule allows")
        old_children = set(server.children())
        server.config += f"\n{rule}"
        server.graceful()
        server.await_exit(old_children)
        wait_for(lambda: server.state()["bottleneck"] == "rule", "the rule", 60)
        assert server.state()["verdict"] == "coping"
        assert wait_for(running, "some to run") <= int(most)


def test_a_denied_route_gives_way_to_what_holds_the_workers_now(open_site):
    with open_site(GATEWAY) as site:
        site.ask(40, "/search.php/first/{word}/")
        judged(site.server, "limit_flood", "/first/*")
        site.server.publish("search.php", "<?php http_response_code(403);")
        site.server.publish("other.php", "<?php usleep(700000);")
        site.ask(100, "/other.php")
        wait_for(
            lambda: (
                site.server.state()["incidents"][0]["routes"]
                == ["GET localhost/other.php"]
            ),
            "the next route alone",
        )


def test_without_a_gateway_the_route_is_named_and_no_cause_is_guessed(open_site):
    with open_site(Setup("prefork")) as site:
        site.ask(32, "/search.php?q=secret")
        state = judged(site.server, "faster_requests", "GET localhost/search.php?q=")
    assert state["rule"] == ""


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        ([CRAWLER] * 32, {CRAWLER}),
        (
            [f"127.2.{n % 2}.{n + 1}" for n in range(40)],
            {"127.2.0.0/24", "127.2.1.0/24"},
        ),
    ],
    ids=["address", "networks"],
)
def test_crawlers_on_many_routes_are_named_for_fail2ban(open_site, sources, names):
    with open_site(GATEWAY) as site:
        for name in string.ascii_lowercase[:20]:
            site.server.publish(f"{name}.php", "<?php usleep(700000);")
        for number, source in enumerate(sources):
            site.ask(1, f"/{string.ascii_lowercase[number % 20]}.php", source)
        state = judged(site.server, "limit_flood")
        wait_for(lambda: "AKA0061" in site.server.error_log(), "the line")
    assert set(state["incidents"][0]["addresses"]) == names
    assert {row["name"] for row in state["top"]["addresses"][: len(names)]} == names
    assert banned(site.server) == names


def test_a_network_that_this_host_is_in_is_not_named_for_fail2ban(open_site):
    with open_site(GATEWAY) as site:
        for number in range(2, 22):
            site.ask(1, "/search.php", f"127.0.0.{number}")
            site.ask(1, "/search.php", f"127.2.0.{number}")
        wait_for(lambda: "AKA0061" in site.server.error_log(), "the line", 60)
        state = site.server.state()
    assert "127.0.0.0/24" in state["incidents"][0]["addresses"]
    assert banned(site.server) == {"127.2.0.0/24"}


def test_a_quoted_flood_line_bans_nobody(serve):
    server = serve(Setup("prefork"), workers=1, config="LogLevel core:info")
    line = "[] [adaptive_keepalive:warn] [pid 1] AKA0061: "
    line += "flood from 192.0.2.1: 9 of 9 requests"
    server.connect().request("/missing", {"Referer": line})
    wait_for(lambda: "flood from 192.0.2.1" in server.error_log(), "the quotation")
    assert not banned(server)


def test_a_stuck_route(open_site):
    with open_site(GATEWAY) as site:
        site.ask(16, "/store.php?key=secret")
        state = judged(site.server, "fix_route", "/store.php")
        oldest = state["top"]["long_running"][0]
        assert oldest["pid"] in site.server.children()
        assert re.search(
            rf"{oldest['pid']} [\d.]+ s GET localhost/store.php\?key=",
            text_of("top", site.server),
        )
    assert oldest["age_ms"] > 3000
    assert state["top"]["routes"][0]["oldest_ms"] > 3000


def test_a_slow_database_behind_every_page(open_site):
    with open_site(GATEWAY) as site:
        site.set_database_ms(900)
        site.browse(32)
        state = judged(site.server, "fix_backend", ".php")
    assert "database" in state["advice"]


def test_the_recovery_from_a_lock_keeps_its_cause(open_site):
    with open_site(GATEWAY, prefix=ONE_CPU) as site:
        server = site.server
        server.publish("lock", "")
        site.browse(100, pause_s=100)
        wait_for(lambda: server.state()["shortage_duration_ms"] > 7000, "the lock", 60)
        server.publish("costly", "")
        (server.docroot / "lock").unlink()
        wait_for(lambda: server.state()["queue_length"] == 0, "the recovery", 60)
        state = server.state()
    assert state["verdict"] == "fix_backend", state["finding"]
    assert len(state["incidents"]) == 1


def test_event_with_a_full_backend_is_told_how_to_get_the_queue(serve):
    with socket.create_server(("127.0.0.1", 0)) as pool:
        server = serve(
            Setup("event"),
            workers=4,
            modules=["proxy", "proxy_fcgi"],
            config=f'SetHandler "proxy:fcgi://127.0.0.1:{pool.getsockname()[1]}"',
            logs=[r"proxy(_fcgi)?:error"],
        )
        for _ in range(8):
            server.connect().send(request_bytes())
        wait_for(lambda: server.state()["queue_delay_ms"] >= 500, "a long wait")
        state = server.state()
    assert state["bottleneck"] == "backend_pool"
    assert re.search("pm.max_children.*prefork", state["advice"])


@pytest.mark.parametrize("setup", WITH_AND_WITHOUT)
def test_slow_generated_downloads(open_site, setup):
    with open_site(setup) as site:
        site.ask(12, "/export.php", CRAWLER, reads=False)
        state = judged(site.server, "offload_transfers", "/export.php")
    assert state["top"]["addresses"][0]["name"] == CRAWLER
    assert state["queue_delay_ms"] >= 1000


def test_too_little_memory(open_site):
    with open_site(GATEWAY, workers=16, memory="250M", logs=["AKA004"]) as site:
        site.ask(16, "/report.php")
        state = judged(site.server, "more_memory", "/report.php")
        assert "unused for want of memory" in text_of("top", site.server)
    assert 60 << 20 < state["top"]["routes"][0]["largest_bytes"] < 90 << 20


def test_too_little_cpu(open_site):
    with open_site(GATEWAY, workers=16, prefix=ONE_CPU) as site:
        site.server.publish("costly", "")
        site.browse(80)
        judged(site.server, "more_cpu", ".php")


def test_one_search_that_fills_the_cpus_is_a_flood(open_site):
    with open_site(GATEWAY, workers=4, prefix=ONE_CPU) as site:
        site.ask(24, "/render.php?s=secret{word}")
        judged(site.server, "limit_flood", "GET localhost/render.php?s=")


def test_a_healthy_rush(open_site):
    with open_site(GATEWAY) as site:
        site.browse(40, pause_s=0.8)
        time.sleep(4)
        state, metrics = site.server.state(), report(site.server, "prometheus")
    assert state["verdict"] in ("enough", "coping"), state["finding"]
    assert state["advice"] == "Nothing needs to change."
    assert not re.search("AKA0010|AKA0061", site.server.error_log())
    assert not fired_alerts(metrics, site.server.dir, serving=True)


def test_a_cdn_behind_a_trusted_balancer_is_no_flood(serve):
    config = OPTIONS["config"]
    config += "RemoteIPHeader X-Forwarded-For\nRemoteIPInternalProxy 127.0.0.1"
    server = serve(
        GATEWAY, workers=4, modules=[*OPTIONS["modules"], "remoteip"], config=config
    )
    with Site(server):
        for number in range(40):
            hops = {"X-Forwarded-For": f"198.51.{number}.1, 203.0.113.{number + 1}"}
            server.connect().send(request_bytes("/search.php", hops))
        wait_for(lambda: "AKA0010" in server.error_log(), "the verdict")
        state = server.state()
    assert state["top"]["addresses"][0]["name"] == "203.0.113.0/24"
    assert state["culprit_address"] == ""
