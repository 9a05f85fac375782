# SPDX-License-Identifier: Apache-2.0
"""mpm_itk forks for each connection, closes the listeners, and leaves by exit()."""

import time
from dataclasses import replace
from pathlib import Path

import pytest

from support import faults
from support.client import SCRIPT, request_bytes
from support.itk import ORDERS, TENANT
from support.pressure import assert_makes_room, overfill
from support.process import descriptors, wait_for
from support.setups import CEILING_S, LARGE_BODY, Setup, pinned

PLAIN = Setup("prefork")
TLS = replace(PLAIN, tls=True)
MODULE = [(setup, order) for setup in (PLAIN, TLS) for order in ORDERS]
SHIM = [(replace(setup, host="shim"), "itk_first") for setup in (PLAIN, TLS)]

module = pytest.mark.parametrize(("setup", "order"), MODULE)
both_hosts = pytest.mark.parametrize(("setup", "order"), MODULE + SHIM)


@pytest.fixture
def serve_itk(serve, setup, order):
    def start(**options):
        config = f"AssignUserID #{TENANT} #{TENANT}\nCustomLog pids.log %P"
        return serve(setup, modules=ORDERS[order], config=config, **options)

    return start


def first_tenant_process(server):
    log = server.dir / "pids.log"
    return int(wait_for(lambda: log.read_text().split(), "the log")[0])


def await_workers(server, **expected):
    def are_as_expected():
        state = server.state()
        return all(state[f"workers_{key}"] == n for key, n in expected.items())

    wait_for(are_as_expected, f"workers: {expected}", 10)


@both_hosts
def test_a_browser_on_an_empty_server_keeps_its_connection(serve_itk):
    client = serve_itk().connect()
    assert client.request().headers["keep-alive"] == f"timeout={CEILING_S}"
    time.sleep(2.5)
    assert client.request().status == 200


@module
def test_a_full_pool_makes_room_from_browsers_only(serve_itk):
    server = serve_itk(workers=8)
    script, browser = server.visit(SCRIPT), server.visit()
    time.sleep(1.1)
    overfill(server)
    assert (script.is_open(), browser.is_open()) == (True, False)


@module
def test_the_counts_stay_true(serve_itk):
    server = serve_itk()
    for _ in range(2 * server.workers):
        with server.new_client() as client:
            assert not client.request(headers=SCRIPT).announces_close
        await_workers(server, occupied=0)

    for _ in range(3):
        server.visit()
    await_workers(server, occupied=3, idle=3)
    assert server.state()["connections_total"] == 2 * server.workers + 3


@module
def test_a_killed_connection_is_no_longer_counted(serve_itk):
    # mpm_itk's parent reports it, and exits.
    server = serve_itk(workers=4, logs=["child died with signal 9"])
    server.visit(SCRIPT)
    faults.kill(first_tenant_process(server))
    assert_makes_room(server)

    def is_forgotten():
        """The dead are looked for as requests are answered."""
        server.visit().close()
        time.sleep(0.2)
        return server.state()["workers_occupied"] == 0

    wait_for(is_forgotten, "its worker to be counted as free")


@module
@pytest.mark.parametrize("delay_s", [0, 0.3], ids=["at_once", "later"])
def test_pipelining_after_an_announced_close_loses_nothing(serve_itk, delay_s):
    client = serve_itk(workers=1).connect(slow_reader=True)
    client.send(request_bytes("/large", SCRIPT))
    head = client.read_head()
    assert head.announces_close
    time.sleep(delay_s)
    client.send(request_bytes(headers=SCRIPT))
    time.sleep(0.1)
    assert client.read_body(head) == LARGE_BODY


@both_hosts
def test_a_tenant_s_process_has_no_listener(serve_itk):
    server = serve_itk()
    server.visit()
    time.sleep(1.1)
    tenant = first_tenant_process(server)
    assert f"Uid:\t{TENANT}" in Path(f"/proc/{tenant}/status").read_text()

    listeners = {fd for fd in descriptors(server.pid).values() if "socket" in fd}
    assert listeners
    assert listeners.isdisjoint(descriptors(tenant).values())


@pytest.mark.parametrize(("setup", "order"), SHIM)
def test_the_shim_stays_stock_and_says_why(serve_itk):
    server = serve_itk(policy=pinned("100ms"))
    client = server.visit()
    time.sleep(0.5)
    assert client.is_open()
    state = server.state()
    assert state["activity"] == "inactive"
    assert "itk" in state["reason"]
