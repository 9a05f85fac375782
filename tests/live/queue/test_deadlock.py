# SPDX-License-Identifier: Apache-2.0
"""Requests that wait for one another get through wherever they would on stock."""

import pytest

from support.setups import Setup
from support.work import GATEWAY, assert_answered

#: A call from there looks like any client's, as one through a balancer does.
ELSEWHERE = "127.6.0.1"


def call_itself(site, callers, inner_path, mb=0, **options):
    """The simulation shows that the calls take less than WordPress's 5 s."""
    call = {"call": site.server.url(inner_path), "inner": f"tag=inner&mb={mb}&ms=50"}
    call["patience"] = 30
    assert_answered(site.burst(callers, "/page", mb=mb, ms=300, **call, **options))


@pytest.mark.parametrize(
    ("inner_path", "source"), [("/inner", "0"), ("/page", "0"), ("/inner", ELSEWHERE)]
)
def test_callers_that_take_all_but_one_worker(start, inner_path, source):
    site = start(workers=16)
    for _ in range(2):
        call_itself(site, 15, inner_path, **{"from": source})


def test_calls_that_cannot_be_told_from_a_flood_on_their_route(start):
    call_itself(start(workers=16), 15, "/page", **{"from": ELSEWHERE})


@pytest.mark.parametrize("setup", [Setup("prefork", "stock"), GATEWAY])
def test_calls_pass_a_later_caller_that_took_half_of_the_reserve(start, setup):
    """The later one stays until every call has come, and so looks like a hang."""
    site = start(setup, workers=16)
    call = {"call": site.server.url("/page"), "inner": "tag=call", "from": ELSEWHERE}
    callers = site.burst(14, "/page", gate="slow", patience=60, **call)
    site.await_started("/page", 14)
    later = site.send("/page", tag="call", meet=15)
    site.await_started("call", 1)
    site.open_gates()
    assert_answered([*callers, later])


def test_a_filter_that_sends_each_request_back(start):
    """Each page is asked for twice: by its visitor, and then by the filter."""
    site = start(workers=80, on_demand=True)
    paths = [f"/page-{chr(ord('a') + n % 26)}/{n % 4 * 'x'}" for n in range(64)]
    work = {"inner": "tag=inner&ms=300", "from": ELSEWHERE, "patience": 60}
    assert_answered([site.send(p, call=site.server.url(p), **work) for p in paths])


@pytest.mark.parametrize(
    ("inner_path", "source"), [("/inner", "0"), ("/page", "0"), ("/inner", ELSEWHERE)]
)
def test_callers_that_take_all_the_memory(start, inner_path, source):
    site = start(workers=40, memory="160M", logs=["AKA0041"])
    call_itself(site, 17, inner_path, mb=10, **{"from": source})


def test_requests_that_wait_for_one_lock_hold_nobody_else_back(start):
    site = start(workers=24, memory="200M")
    site.send("/page", lock=1, gate="store")
    session = site.burst(15, "/ajax", gate="store", mb=1)
    site.await_started("/ajax", 15)
    site.get("/other", mb=40)
    site.open_gates()
    assert_answered(session)


def test_requests_that_fill_the_budget_and_wait_for_a_later_one(start):
    site = start(workers=16, memory="100M", logs=["AKA0041"])
    waiters = site.burst(3, "/wait", tag="all", meet=4, mb=25)
    site.await_started("all", 3)
    assert_answered([site.send("/wait", tag="all", mb=25), *waiters])
