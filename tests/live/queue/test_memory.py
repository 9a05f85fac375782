# SPDX-License-Identifier: Apache-2.0
"""The memory budget admits requests by what they take, and holds no others back."""

import pytest

from support.process import wait_for
from support.setups import Setup
from support.work import assert_answered

MB = 1 << 20


def test_streams_are_not_charged_the_price_of_a_page(start):
    site = start(workers=80, memory="640M")
    for n in range(1, 7):
        site.get("/page", mb=40, ms=50)
        site.burst(10, "/events", mb=1, gate="end")
        site.await_started("/events", 10 * n)
    assert "AKA004" not in site.server.error_log()


def test_one_huge_request_holds_nobody_back(start):
    site = start(workers=50, memory="1G")
    site.get("/export", mb=400, ms=100)
    site.burst(40, "/poll", gate="end")
    site.await_started("/poll", 40)
    site.get("/index.html")
    assert "AKA004" not in site.server.error_log()


@pytest.mark.parametrize(("budget", "mb", "count"), [(500, 60, 24), (150, 20, 24)])
def test_a_burst_stays_within_the_budget(start, budget, mb, count):
    site = start(workers=32, memory=f"{budget}M", logs=["AKA0041"])
    site.get("/light")
    burst = site.burst(count, "/heavy", mb=mb, ms=600)
    site.await_started("/heavy", 4)
    site.get("/light")
    assert site.started("/heavy") < count
    assert_answered(burst)
    assert budget / 2 <= site.peak_mb() <= budget


def test_a_route_that_turns_heavy_stays_near_the_budget(start):
    site = start(workers=40, memory="400M", logs=["AKA0041"])
    work = {"ms": 200}
    with site.crowd(20, "/?s=*", work):
        wait_for(lambda: site.most_at_once("/?s=*") >= 15, "light ones to run freely")
        work.update(mb=60, tag="heavy")
        site.await_started("heavy", 12)
    assert 240 <= site.peak_mb() <= 1.15 * 400


def test_an_excess_is_logged_and_shown(start):
    site = start(memory="50M", logs=["AKA0041"])
    client = site.send("/export", mb=100, gate="end")
    wait_for(lambda: site.server.state()["memory_excess_bytes"] > 50 * MB, "an excess")
    site.get("/index.html")
    second = site.send("/export", mb=100)
    wait_for(lambda: "AKA0042" in site.server.error_log(), "it to wait")
    site.open_gates()
    assert_answered([client, second])
    wait_for(lambda: site.server.state()["memory_used_bytes"] < 50 * MB, "its end")
    assert site.server.error_log().count("AKA0041") == 1


def test_a_fat_child_retires_only_when_memory_is_wanted(start):
    site = start(workers=4, memory="100M", logs=["AKA0041"])
    site.get("/grow", keep=50, ms=50)
    fat = site.journal()[-1].pid
    site.get("/page", ms=300)
    assert fat in site.server.children()
    site.get("/grow", keep=250, ms=50)
    site.server.await_exit({site.journal()[-1].pid})
    site.get("/page")


def test_the_gateway_and_its_buffers_count(start):
    site = start(workers=2, memory="1G")

    def used():
        return site.server.state()["memory_used_bytes"]

    before = wait_for(used, "a measurement")
    head = b"POST /page HTTP/1.1\r\nHost: localhost\r\nContent-Length: 60000\r\n\r\n"
    for _ in range(300):
        site.server.connect().send(head + bytes(50000))
    wait_for(lambda: used() > before + 12 * MB, "the bodies to count")


@pytest.mark.parametrize(
    ("setup", "memory", "reason"),
    [
        (Setup("prefork"), "1M", "needs the gateway"),
        (Setup("prefork", gateway=True), "off", "is off"),
    ],
)
def test_the_status_says_why_no_budget_applies(start, setup, memory, reason):
    site = start(setup, memory=memory)
    site.burst(8, "/page", mb=8, gate="end")
    site.await_started("/page", 8)
    assert reason in site.server.state()["memory_reason"]
    assert site.server.state()["memory_budget_bytes"] == 0
