# SPDX-License-Identifier: Apache-2.0
"""A held connection outlasts KeepAliveTimeout, and what its header promised is kept."""

import os
import re
import signal
import time

import pytest

from support import access_log, front_proxies, gateway, real_clients
from support.client import CHROME, FIREFOX, PROXIED, SAFARI, SCRIPT, Client
from support.gateway import visit
from support.haproxy import haproxy
from support.parallel import in_parallel
from support.process import wait_for
from support.restarts import EDITION, await_end, processes, restart_as

plain_only = pytest.mark.parametrize("setup", [gateway.PLAIN])

#: They would lose a request that crossed a close.
PROTECTED = [SAFARI, SCRIPT, PROXIED]
RESENDING = [CHROME, FIREFOX]
#: Around a KeepAliveTimeout of 1 s, where stock's close crosses a request.
PAUSES_MS = [0, 990, 1000, 1010, 1600]
MOST_PER_GATEWAY = 1500
FEW_DESCRIPTORS = ["prlimit", "--nofile=128"]


def promise_s(response):
    """0 for a response that announces the close."""
    if response.announces_close:
        return 0
    return int(re.fullmatch(r"timeout=(\d+)", response.headers["keep-alive"])[1])


@plain_only
@pytest.mark.parametrize(("configured", "promised"), [(5, 120), (300, 300)])
def test_by_default_it_starts_at_two_minutes_or_more(site, configured, promised):
    server = site(keepalive_timeout=configured)
    assert promise_s(server.connect().request()) == promised


@pytest.mark.parametrize("maximum", [3, 1], ids=["longer", "as_configured"])
def test_the_header_names_the_timeout_and_it_is_kept(site, maximum):
    server = site(keepalive_timeout=1, maximum=maximum, protect="none")
    clients = {server.connect(): headers for headers in PROTECTED + RESENDING}
    for client, headers in clients.items():
        assert promise_s(client.request(headers=headers)) == maximum
    idle_s = in_parallel(Client.wait_closed, clients)
    assert maximum <= min(idle_s) <= max(idle_s) < maximum + 8


def test_a_form_that_comes_after_keep_alive_timeout_is_served(site):
    client = site(keepalive_timeout=1, maximum=30).visit(SAFARI)
    time.sleep(1.5)
    assert client.request("/echo", SAFARI, body=b"form").body == b"form"


@plain_only
def test_each_virtual_host_has_its_own_limits(site):
    hosts = {
        "inherits": ("", 40),
        "shorter": ("AdaptiveKeepAliveMax 2", 2),
        "longer": ("AdaptiveKeepAliveMax 5min", 300),
        "configured": ("KeepAliveTimeout 50", 50),
        "closes": ("KeepAlive Off", 0),
    }
    config = "".join(
        f"<VirtualHost *:${{PORT}}>\nServerName {name}\n{line}\n</VirtualHost>\n"
        for name, (line, _) in hosts.items()
    )
    server = site(keepalive_timeout=1, maximum=40, config=config, logs=["AKA000"])
    clients = {name: server.connect() for name in hosts}
    for name, client in clients.items():
        response = client.request(headers={**SAFARI, "Host": name})
        assert promise_s(response) == hosts[name][1], name
    assert 2 <= clients["shorter"].wait_closed() < 10
    assert all(clients[name].is_open() for name in ("inherits", "longer"))


def test_keep_alive_off_stays_off(site):
    client = site(config="KeepAlive Off").connect()
    response = client.request()
    assert (response.announces_close, "keep-alive" in response.headers) == (True, False)
    client.wait_closed()


@plain_only
def test_a_direct_connection_keeps_keep_alive_timeout(site):
    config = "<Location /pid.php>\nSetEnv no-adaptive-keepalive\n</Location>"
    server = site(keepalive_timeout=1, modules=["env"], config=config, direct=True)
    client = server.connect()
    assert promise_s(client.request("/pid.php")) == 1
    assert client.wait_closed() < 10


def assert_promises_shrink_and_are_kept(server):
    """Safari's connections are kept until one is told to close.

    KeepAliveTimeout is long, so that none expires however slowly they come.
    """
    promises, most = {}, MOST_PER_GATEWAY * len(server.gateways())
    while 0 not in promises.values():
        assert len(promises) < most, "nothing limits the connections"
        client = server.connect()
        promises[client] = promise_s(client.request(headers=SAFARI))
    kept = {client: seconds for client, seconds in promises.items() if seconds}
    assert next(iter(kept.values())) == 600
    assert server.keepalive_timeout <= min(kept.values()) < 600
    visit(server)
    for client, seconds in kept.items():
        assert client.is_open() or client.since_send_s() >= seconds
        client.close()

    def has_recovered():
        with server.new_client() as client:
            return promise_s(client.request(headers=SAFARI)) > min(kept.values())

    wait_for(has_recovered, "the timeout to grow again")


def test_promises_shrink_as_descriptors_run_out(site):
    server = site(keepalive_timeout=60, maximum=600, prefix=FEW_DESCRIPTORS)
    assert_promises_shrink_and_are_kept(server)


@pytest.mark.parametrize("setup", [gateway.TLS])
def test_promises_shrink_as_memory_runs_out(site):
    server = site(
        keepalive_timeout=60,
        maximum=600,
        memory="48M",
        prefix=["prlimit", "--nofile=8192"],
        logs=["AKA0041"],
    )
    with gateway.descriptors_allowed(MOST_PER_GATEWAY * len(server.gateways()) + 100):
        assert_promises_shrink_and_are_kept(server)


@plain_only
def test_only_browsers_that_resend_make_room_early(site):
    server = site(
        keepalive_timeout=1, maximum=600, protect="none", prefix=FEW_DESCRIPTORS
    )
    protected = [server.visit(headers) for headers in PROTECTED]
    protected.append(server.connect())
    assert protected[-1].request("/echo", CHROME, body=b"form").status == 200
    first = server.visit(CHROME)
    deadline = time.monotonic() + 20
    while first.is_open():
        assert time.monotonic() < deadline, "no browser made room"
        client = server.connect()
        if client.request().announces_close:
            client.close()
            time.sleep(0.1)
    assert first.wait_closed() >= 1
    assert all(client.is_open() for client in protected)


@plain_only
def test_libraries_keep_their_connections(site, backend_url, java_net_http):
    """The soak tests add Go's and Apache's for Java."""
    server = site(keepalive_timeout=1, config=access_log.CONFIG)
    programs = {
        "curl": real_clients.curl(backend_url),
        "requests": real_clients.python_requests(),
        "node": real_clients.node(),
        "fetch": real_clients.node_fetch(),
        "java.net.http": java_net_http,
    }
    real_clients.assert_kept(server, programs, PAUSES_MS)


@plain_only
@pytest.mark.parametrize(
    "proxy", [front_proxies.NGINX_KEEPALIVE.before, haproxy], ids=["nginx", "haproxy"]
)
def test_a_proxy_that_never_retries_is_not_closed_on(site, proxy):
    server = site(keepalive_timeout=1, config=access_log.CONFIG, direct=True)
    with proxy(server) as front:
        for pause_ms in PAUSES_MS:
            time.sleep(pause_ms / 1000)
            with Client(front) as user:
                assert user.request("/echo", SAFARI, body=b"form").body == b"form"
    server.stop()
    log = [e for e in access_log.read(server) if e.agent == SAFARI["User-Agent"]]
    assert access_log.pauses_by_fate(log, PAUSES_MS) == (PAUSES_MS[1:], [])


def test_a_graceful_stop_waits_only_for_keep_alive_timeout(site):
    server = site(keepalive_timeout=2, maximum=600, protect="none")
    clients = [server.visit(headers) for headers in PROTECTED + RESENDING]
    # A response that ends after the signal is followed by a close, as on stock.
    wait_for(lambda: server.state()["requests_total"] == 5, "all to be idle")
    old = processes(server)
    os.kill(server.pid, signal.SIGWINCH)
    assert all(2 <= s < 12 for s in in_parallel(Client.wait_closed, clients))
    for client in clients:
        client.close()
    await_end({*old, server.pid})


def test_a_promise_outlives_graceful_restarts(site):
    server = site(
        keepalive_timeout=2,
        maximum=600,
        protect="none",
        modules=["headers"],
        config=EDITION.format("first"),
    )
    browsers = [server.visit(headers) for headers in RESENDING]
    returning, *staying = (server.visit(headers) for headers in PROTECTED)
    old_children, old_gateways = server.children(), server.gateways()
    restart_as(server, "second")
    await_end(old_children)
    assert all(2 <= s < 12 for s in in_parallel(Client.wait_closed, browsers))
    time.sleep(0.5)
    response = returning.request("/echo", SAFARI, body=b"form")
    assert (response.body, response.headers["x-edition"]) == (b"form", "second")
    assert all(client.is_open() for client in staying)

    restart_as(server, "third")
    for client in staying:
        assert client.request(headers=SAFARI).headers["x-edition"] == "third"
    for client in (*browsers, returning, *staying):
        client.close()
    await_end(old_gateways)


@plain_only
def test_quick_restarts_shorten_new_promises(site):
    server = site(keepalive_timeout=1, maximum=600)
    started = time.monotonic()
    server.graceful()
    assert promise_s(server.connect().request(headers=SAFARI)) == 600
    server.graceful()
    promised_s = promise_s(server.connect().request(headers=SAFARI))
    assert 1 <= promised_s <= max(time.monotonic() - started, 1)
